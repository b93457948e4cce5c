//! Chooses the layers of a teacher that a student starts from: those whose absence adds the most
//! KL.

use photofinish_cpu::Cpu;
use photofinish_engine::{Backend, Error, Lane, mixed_passage};

use crate::probes::Probes;

/// A layer matters more once its like is gone, so those that are left are measured again, this
/// often in all.
const ROUNDS: usize = 4;

/// Their indices, in order. `teacher` is in f32, and `on_trial` gets the count of trials that are
/// done, and of all.
pub async fn choose_layers(
    teacher: &mut Lane<Cpu>,
    count: usize,
    mut on_trial: impl FnMut(usize, usize),
) -> Result<Vec<usize>, Error> {
    let model = &mut teacher.backend;
    let passage = &teacher.tokenizer;
    let kinds = model.spec().layers.clone();
    let last = model.stages() - 1;
    let windows = [mixed_passage(passage, model.sizes())?.ok_or(Error::TextTooShort)?];
    let mut probes = Probes::new(model, &windows).await?;
    let mut counts: Vec<usize> = (0..=ROUNDS)
        .map(|round| kinds.len() - (kinds.len() - count) * round / ROUNDS)
        .collect();
    counts.dedup();
    let mut kept = Vec::from_iter(0..kinds.len());
    let mut done = 0;
    let trials = counts.iter().sum::<usize>() - count;
    for &count in &counts[1..] {
        let stages: Vec<_> = [0]
            .into_iter()
            .chain(kept.iter().map(|layer| layer + 1))
            .chain([last])
            .map(|at| at..at + 1)
            .collect();
        let mut costs = Vec::new();
        for place in 0..kept.len() {
            model.run_stages(
                stages[place].clone(),
                &windows[0],
                &mut probes.streams[0],
                &mut |_, _| (),
            )?;
            costs.push(probes.kl(model, &stages[place + 2..])?);
            done += 1;
            on_trial(done, trials);
        }
        // A config can say only that the student's layers are of the kinds of the teacher's first
        // ones.
        let chosen = dearest(&costs, count, |place, own| kinds[kept[place]] == kinds[own]);
        kept = chosen.into_iter().map(|place| kept[place]).collect();
    }
    Ok(kept)
}

/// The rising indices with the highest sum of costs. `fits` says whether an index may take a place
/// among them.
fn dearest(costs: &[f64], count: usize, fits: impl Fn(usize, usize) -> bool) -> Vec<usize> {
    // By length, the best of the indices so far.
    let mut best: Vec<Option<(f64, Vec<usize>)>> = vec![None; count + 1];
    best[0] = Some((0.0, Vec::new()));
    for (index, cost) in costs.iter().enumerate() {
        for place in (0..count).rev().filter(|&place| fits(index, place)) {
            if let Some((sum, indices)) = &best[place]
                && best[place + 1]
                    .as_ref()
                    .is_none_or(|other| sum + cost > other.0)
            {
                best[place + 1] = Some((sum + cost, [indices, &[index][..]].concat()));
            }
        }
    }
    best.pop()
        .flatten()
        .map_or_else(|| (0..count).collect(), |best| best.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_dearest_layers_that_have_the_kinds_of_the_first() {
        let costs = [5.0, 1.0, 2.0, 4.0, 3.0, 0.5];
        let kinds = *b"aabaab";
        assert_eq!(dearest(&costs, 3, |_, _| true), [0, 3, 4]);
        assert_eq!(
            dearest(&costs, 3, |index, place| kinds[index] == kinds[place]),
            [0, 3, 5]
        );
        assert_eq!(
            dearest(&costs, 4, |index, place| kinds[index] == kinds[place]),
            [0, 1, 2, 3]
        );
    }
}
