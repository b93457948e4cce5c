//! Which experts each token of a pass goes through, for the backends that decide that on the host.

use crate::{Sizes, math};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    pub expert: usize,
    /// Of a token's result. Its routes' shares add up to 1.
    pub share: f32,
}

/// `active_experts` routes for each row of `inputs`, the best first. `router` has a row for each
/// expert.
pub fn choose(sizes: Sizes, router: &[f32], inputs: &[f32]) -> Vec<Route> {
    let mut routes = Vec::new();
    for input in inputs.chunks(sizes.width) {
        let mut scores: Vec<f32> = router
            .chunks(sizes.width)
            .map(|row| math::dot(row, input))
            .collect();
        let first = routes.len();
        let most = math::max(&scores);
        for _ in 0..sizes.active_experts {
            let expert = math::argmax(&scores);
            let score = std::mem::replace(&mut scores[expert], f32::NEG_INFINITY);
            routes.push(Route {
                expert,
                share: math::exp(score - most),
            });
        }
        let total: f32 = routes[first..].iter().map(|route| route.share).sum();
        for route in &mut routes[first..] {
            route.share /= total;
        }
    }
    routes
}

/// `Sizes::MAX_EXPERTS` fits in a byte.
pub fn experts(routes: &[Route]) -> Vec<u8> {
    routes.iter().map(|route| route.expert as u8).collect()
}

/// Each expert that has any routes, with their indices and their rows of `inputs`, which has one
/// for each route or for each token.
pub fn by_expert<'a>(
    routes: &'a [Route],
    inputs: &'a [f32],
    columns: usize,
) -> impl Iterator<Item = (usize, Vec<usize>, Vec<f32>)> + 'a {
    let experts = routes
        .iter()
        .map(|route| route.expert + 1)
        .max()
        .unwrap_or(0);
    (0..experts).filter_map(move |expert| {
        let own: Vec<usize> = (0..routes.len())
            .filter(|&index| routes[index].expert == expert)
            .collect();
        let routes_per_input = routes.len() / (inputs.len() / columns);
        let rows: Vec<_> = own
            .iter()
            .map(|index| &inputs[index / routes_per_input * columns..][..columns])
            .collect();
        (!own.is_empty()).then(|| (expert, own, rows.concat()))
    })
}

/// `Step::Mix`
pub fn mix(sizes: Sizes, routes: &[Route], results: &[f32], scale: f32, stream: &mut [f32]) {
    for (index, (route, result)) in routes.iter().zip(results.chunks(sizes.width)).enumerate() {
        let sums = &mut stream[index / sizes.active_experts * sizes.width..];
        let factor = route.share * scale;
        for (sum, result) in sums.iter_mut().zip(result) {
            *sum += factor * result;
        }
    }
}
