//! Spends a budget of bytes where they lower the cost most.

/// One way to store a matrix.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub bytes: u64,
    /// The KL that it adds. Small errors in different matrices add up.
    pub cost: f64,
}

/// The index of one offer for each matrix, whose first is its smallest. `spare` is the bytes beyond
/// all of those.
///
/// It takes the step with the most gain for a byte, again and again. That is the best there is, but
/// for the last few steps.
pub fn choose(offers: &[Vec<Offer>], mut spare: u64) -> Vec<usize> {
    let mut chosen = vec![0; offers.len()];
    loop {
        let mut best = None::<(f64, usize, usize)>;
        for (matrix, (own, &at)) in offers.iter().zip(&chosen).enumerate() {
            let now: Offer = own[at];
            for (index, offer) in own
                .iter()
                .enumerate()
                .filter(|(_, offer)| offer.bytes >= now.bytes && offer.bytes - now.bytes <= spare)
            {
                let gain = (now.cost - offer.cost) / (offer.bytes - now.bytes).max(1) as f64;
                if gain > best.map_or(0.0, |best| best.0) {
                    best = Some((gain, matrix, index));
                }
            }
        }
        let Some((_, matrix, index)) = best else {
            return chosen;
        };
        spare -= offers[matrix][index].bytes - offers[matrix][chosen[matrix]].bytes;
        chosen[matrix] = index;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_the_budget_and_comes_near_the_best_of_all_plans() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0.0;
        let mut best = 0.0;
        for _ in 0..100 {
            let mut matrix = || {
                let size = random.u64(1..4);
                let weight = 100f64.powf(random.f64());
                [4, 5, 6, 8]
                    .map(|bits| Offer {
                        bytes: size * bits,
                        cost: weight * (1.0 + random.f64()) / 4f64.powi(bits as i32 - 4),
                    })
                    .to_vec()
            };
            let offers = [(); 6].map(|()| matrix());
            let spare = random.u64(..40);
            let total = |plan: &[usize]| {
                offers
                    .iter()
                    .zip(plan)
                    .fold((0, 0.0), |(bytes, cost), (own, &at)| {
                        (bytes + own[at].bytes - own[0].bytes, cost + own[at].cost)
                    })
            };
            let all = (0..1 << 12)
                .map(|plan: usize| total(&[0, 2, 4, 6, 8, 10].map(|shift| plan >> shift & 3)));
            let (bytes, cost) = total(&choose(&offers, spare));
            assert!(bytes <= spare);
            found += cost.ln();
            best += all
                .filter(|plan| plan.0 <= spare)
                .map(|plan| plan.1)
                .fold(f64::MAX, f64::min)
                .ln();
        }
        assert!((found - best) / 100.0 < 0.03, "{}", (found - best) / 100.0);
    }
}
