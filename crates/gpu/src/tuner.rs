//! Times the kernels' variants on a model's own matrices, and takes the fastest for each task.

use photofinish_engine::{Error, MatrixKind, Tuned, VariantTime};

use crate::Later;
use crate::backlog::Clock;
use crate::kernel::{Dispatch, Recording};
use crate::model::{Model, PASS_TOKENS};
use crate::pass::{Pass, Tokens};
use crate::variants::{Task, Tuning};

/// The seconds of one measurement, unless answers are slow to come. There are about 35 to a round.
const SAMPLE: f64 = 0.008;
/// A second round begins only this soon, which keeps the timing to about a second.
const SECOND_ROUND_WITHIN: f64 = 0.55;
/// Beyond this lag in seconds, measurements that are long enough to tell would take several seconds in all.
pub const MAX_LAG: f64 = 0.02;
/// A variant must beat an earlier one by more than the noise.
const MARGIN: f64 = 0.97;
/// Attention is timed early in an answer, and after a long prompt.
const CONTEXTS: [usize; 3] = [48, 200, 800];

struct Trial {
    task: Task,
    variant: usize,
    /// The task for one layer after another, so that its weights come from memory as they do for a token.
    layers: Vec<Vec<Dispatch>>,
    /// The least so far, for one layer.
    seconds: f64,
}

fn dispatches(model: &Model, task: Task) -> Vec<Vec<Dispatch>> {
    let tokens = |count| Tokens { count, outputs_only: false, is_tiled: count > 1 };
    let layers = if matches!(task, Task::Matvec(MatrixKind::Vocabulary) | Task::Attention) { 1 } else { usize::MAX };
    let of_layer = |layer| {
        let mut pass = Pass::new(model);
        match task {
            Task::Matvec(kind) => pass.product(layer, kind, tokens(1)),
            Task::Prefill => [MatrixKind::Qkv, MatrixKind::AttentionOut, MatrixKind::Up, MatrixKind::Down]
                .into_iter()
                .for_each(|kind| pass.product(layer, kind, tokens(PASS_TOKENS))),
            Task::Attention => {
                let cache = model.layer_cache(contexts(model).into_iter().max().unwrap_or(1));
                for (row, reach) in contexts(model).into_iter().enumerate() {
                    pass.attend(tokens(1), row as u32, &cache, reach);
                }
            }
        }
        pass.dispatches
    };
    model.layers.iter().take(layers).map(of_layer).collect()
}

fn contexts(model: &Model) -> [usize; 3] {
    CONTEXTS.map(|tokens| tokens.min(model.decoder.context))
}

/// Every variant that differs from the others for this model. They are compiled when it returns.
async fn trials(model: &mut Model) -> Result<Vec<Trial>, Error> {
    let (chosen, mut trials) = (model.kernels.tuning, Vec::<Trial>::new());
    for task in Task::ALL {
        for variant in 0..task.variants() {
            model.kernels.tuning = chosen.with(task, variant);
            let layers = dispatches(model, task);
            let form = |layers: &[Vec<Dispatch>]| -> Vec<_> {
                layers[0].iter().map(|dispatch| (dispatch.shader.clone(), dispatch.workgroups)).collect()
            };
            if !trials.iter().any(|trial| trial.task == task && form(&trial.layers) == form(&layers)) {
                layers[0].iter().for_each(|dispatch| dispatch.compile(model.client()));
                trials.push(Trial { task, variant, layers, seconds: f64::INFINITY });
            }
        }
    }
    model.kernels.tuning = chosen;
    model.fence().await.map(|_| trials)
}

/// The seconds that `count` layers of a trial take, with the wait for the answer.
async fn time(model: &Model, clock: Clock, trial: &Trial, count: usize) -> Result<f64, Error> {
    /// Layers in one recording. Recording costs the host far more than replaying.
    const RECORDED: usize = 32;
    let layers = trial.layers.iter().cycle().take(count.min(RECORDED));
    let recording = Recording::new(model.client(), layers.flatten().cloned().collect())?;
    let started = clock();
    (0..count.div_ceil(RECORDED)).try_for_each(|_| recording.launch())?;
    model.fence().await.map(|_| clock() - started)
}

pub fn tune(model: &mut Model, clock: Clock, lag: f64) -> Later<'_, (Tuning, Tuned)> {
    Box::pin(time_all(model, clock, lag))
}

async fn time_all(model: &mut Model, clock: Clock, lag: f64) -> Result<(Tuning, Tuned), Error> {
    // Row n of the pass is the last token of the nth context.
    let shifts = contexts(model).into_iter().enumerate().map(|(row, reach)| (reach - 1).wrapping_sub(row) as u32);
    model.set_state(0, PASS_TOKENS, shifts.chain(std::iter::repeat(0)).take(PASS_TOKENS).map(|shift| (0, shift)));
    let mut trials = trials(model).await?;

    let (started, sample, mut counts) = (clock(), SAMPLE.max(2.0 * lag), [1; Task::ALL.len()]);
    for round in 0..2 {
        for (trials, count) in trials.chunk_by_mut(|one, other| one.task == other.task).zip(&mut counts) {
            // This also brings the GPU's clock up to speed. Powers of two are whole recordings.
            while round == 0 && *count < 4096 {
                let seconds = time(model, clock, &trials[0], *count).await? - lag;
                if seconds > 0.7 * sample {
                    break;
                }
                *count *= ((sample / seconds.max(sample / 8.0)) as usize).next_power_of_two().max(2);
            }
            for trial in trials {
                let seconds = (time(model, clock, trial, *count).await? - lag).max(1e-6) / *count as f64;
                trial.seconds = trial.seconds.min(seconds);
            }
        }
        if clock() - started > SECOND_ROUND_WITHIN {
            break;
        }
    }

    let tuning = fastest(trials.iter().map(|trial| (trial.task, trial.variant, trial.seconds)));
    let time = |&Trial { task, variant, seconds, .. }: &Trial| VariantTime {
        task: task.name(),
        variant: task.variant_name(variant),
        microseconds: seconds * 1e6,
        is_chosen: tuning.variant(task) == variant,
    };
    Ok((tuning, Tuned { times: trials.iter().map(time).collect(), seconds: clock() - started, is_adopted: false }))
}

/// Each task's variants come together.
fn fastest(times: impl Iterator<Item = (Task, usize, f64)>) -> Tuning {
    let (mut tuning, mut best) = (Tuning::default(), None);
    for (task, variant, seconds) in times {
        if best.is_none_or(|(earlier, least)| earlier != task || seconds < least * MARGIN) {
            (tuning, best) = (tuning.with(task, variant), Some((task, seconds)));
        }
    }
    tuning
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_takes_its_fastest_variant_unless_that_is_within_the_noise() {
        let qkv = Task::Matvec(MatrixKind::Qkv);
        let times = [(qkv, 0, 5.0), (qkv, 2, 3.0), (qkv, 4, 4.0), (Task::Prefill, 0, 9.0), (Task::Prefill, 1, 8.9)];
        let times = times.into_iter().chain([(Task::Attention, 0, 20.0), (Task::Attention, 2, 10.0)]);
        assert_eq!(fastest(times), Tuning::default().with(qkv, 2).with(Task::Attention, 2));
    }
}
