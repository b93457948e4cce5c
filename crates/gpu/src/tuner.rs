//! Times the kernels' variants on a model's own matrices, and takes the fastest for each workload.

use photofinish_engine::{Error, MatrixKind, Tuned, VariantTime};

use crate::BoxedFuture;
use crate::backlog::Clock;
use crate::kernel::{Dispatch, Recording};
use crate::model::GpuModel;
use crate::pass::{Handling, Pass, Tokens};
use crate::stages::{Products, Stage};
use crate::variants::{Tuning, Workload};

/// The seconds of one measurement, unless answers are slow to come. There are about 50 to a round.
const SAMPLE: f64 = 0.005;
/// Each variant counts with its best of up to so many rounds.
const ROUNDS: usize = 3;
/// Another round begins only this soon, which keeps the timing to about a second.
const ANOTHER_ROUND_WITHIN: f64 = 0.65;
/// Beyond this lag in seconds, measurements that are long enough to tell would take several seconds
/// in all.
pub const MAX_LAG: f64 = 0.02;
/// A variant must beat an earlier one by more than the noise.
const MARGIN: f64 = 0.97;
/// Attention is timed early in an answer, and after a long prompt.
const CONTEXTS: [usize; 3] = [48, 200, 800];
/// Prefill is timed on a pass between the shortest and the longest, which would take a slow GPU too
/// long.
const PROMPT_TOKENS: usize = 256;

/// A variant of a workload, and its seconds for one layer.
type Time = (Workload, usize, f64);

struct Trial {
    workload: Workload,
    variant: usize,
    /// The workload for one layer after another, so that its weights come from memory as they do
    /// for a token.
    layers: Vec<Vec<Dispatch>>,
    /// The least so far, for one layer.
    seconds: f64,
}

fn dispatches(model: &GpuModel, workload: Workload) -> Vec<Vec<Dispatch>> {
    let tokens = |count| Tokens {
        count,
        outputs_only: false,
        handling: Handling::of(count, model.kernels.tuning),
    };
    if workload == Workload::Attention {
        let mut pass = Pass::new(model);
        if let Some(&Stage::Attend(attention)) = model
            .stages
            .iter()
            .find(|stage| matches!(stage, Stage::Attend(_)))
        {
            let cache = model.layer_cache(
                attention.layer,
                contexts(model).into_iter().max().unwrap_or(1),
            );
            for (row, reach) in contexts(model).into_iter().enumerate() {
                pass.attend(attention, tokens(1), row as u32, &cache, reach);
            }
        }
        return vec![pass.dispatches];
    }
    let is_timed = |products: &&Products| match workload {
        Workload::Matvec(_) => Workload::of(products.first().kind) == workload,
        _ => products.first().kind != MatrixKind::Vocabulary,
    };
    let of_layer = |layer: &[&Products]| {
        let mut pass = Pass::new(model);
        for products in layer {
            pass.multiply(products, tokens(timed_tokens(model, workload)));
        }
        pass.dispatches
    };
    let timed: Vec<_> = model.products().filter(is_timed).collect();
    timed
        .chunk_by(|one, other| one.first().layer == other.first().layer)
        .map(of_layer)
        .collect()
}

fn timed_tokens(model: &GpuModel, workload: Workload) -> usize {
    let tokens = match workload {
        Workload::Prefill => PROMPT_TOKENS,
        Workload::ShortPrompt(most) => most * 3 / 4,
        _ => 1,
    };
    tokens.min(model.pass_tokens)
}

fn contexts(model: &GpuModel) -> [usize; 3] {
    CONTEXTS.map(|tokens| tokens.min(model.spec.sizes.context))
}

/// Every variant that differs from the others for this model. They are compiled when it returns.
async fn trials(
    model: &mut GpuModel,
    workloads: &[Workload],
    chosen: Tuning,
) -> Result<Vec<Trial>, Error> {
    let own = model.kernels.tuning;
    let mut trials = Vec::<Trial>::new();
    for &workload in workloads {
        for variant in 0..workload.variants() {
            model.kernels.tuning = chosen.with(workload, variant);
            let layers = dispatches(model, workload);
            // An encoder has no vocabulary projection.
            if layers.is_empty() {
                break;
            }
            let form = |layers: &[Vec<Dispatch>]| -> Vec<_> {
                layers[0]
                    .iter()
                    .map(|dispatch| (dispatch.shader.clone(), dispatch.workgroups))
                    .collect()
            };
            if !trials
                .iter()
                .any(|trial| trial.workload == workload && form(&trial.layers) == form(&layers))
            {
                for dispatch in &layers[0] {
                    dispatch.compile(model.client());
                }
                trials.push(Trial {
                    workload,
                    variant,
                    layers,
                    seconds: f64::INFINITY,
                });
            }
        }
    }
    model.kernels.tuning = own;
    model.fence().await.map(|_| trials)
}

/// The seconds that `count` layers of a trial take, with the wait for the answer.
async fn time(model: &GpuModel, clock: Clock, trial: &Trial, count: usize) -> Result<f64, Error> {
    /// Layers in one recording. Recording costs the host far more than replaying.
    const RECORDED: usize = 32;
    let layers = trial.layers.iter().cycle().take(count.min(RECORDED));
    let recording = Recording::new(model.client(), layers.flatten().cloned().collect())?;
    // A browser's GPU process would otherwise still be making its bind groups, which takes longer
    // than most kernels run.
    model.fence().await?;
    let started = clock();
    (0..count.div_ceil(RECORDED)).try_for_each(|_| recording.launch())?;
    model.fence().await.map(|_| clock() - started)
}

pub fn tune(model: &mut GpuModel, clock: Clock, lag: f64) -> BoxedFuture<'_, (Tuning, Tuned)> {
    Box::pin(time_all(model, clock, lag))
}

async fn time_all(model: &mut GpuModel, clock: Clock, lag: f64) -> Result<(Tuning, Tuned), Error> {
    let mut timed = Vec::new();
    let mut seconds = 0.0;
    let (kernels, prompts) = Workload::ALL.split_at(Workload::KERNELS);
    for workloads in [kernels, prompts] {
        set_up_pass(model, Workload::Prefill);
        let mut trials = trials(model, workloads, fastest(&timed)).await?;
        let started = clock();
        time_rounds(model, clock, lag, &mut trials).await?;
        seconds += clock() - started;
        timed.extend(
            trials
                .iter()
                .map(|trial| (trial.workload, trial.variant, trial.seconds)),
        );
    }
    let tuning = fastest(&timed);
    let tuned = Tuned {
        times: timed.iter().map(|&time| shown(time, tuning)).collect(),
        seconds,
        is_adopted: false,
    };
    Ok((tuning, tuned))
}

async fn time_rounds(
    model: &GpuModel,
    clock: Clock,
    lag: f64,
    trials: &mut [Trial],
) -> Result<(), Error> {
    let started = clock();
    let mut counts = [None; Workload::ALL.len()];
    for _round in 0..ROUNDS {
        let workloads = trials.chunk_by_mut(|one, other| one.workload == other.workload);
        for (variants, known_count) in workloads.zip(&mut counts) {
            set_up_pass(model, variants[0].workload);
            let count = match *known_count {
                Some(count) => count,
                None => layers_per_sample(model, clock, lag, &variants[0]).await?,
            };
            *known_count = Some(count);
            for trial in variants {
                let seconds = time(model, clock, trial, count).await? - lag;
                trial.seconds = trial.seconds.min(seconds.max(1e-6) / count as f64);
            }
        }
        if clock() - started > ANOTHER_ROUND_WITHIN {
            break;
        }
    }
    Ok(())
}

/// Row n of the pass is the last token of the nth context.
fn set_up_pass(model: &GpuModel, workload: Workload) {
    let tokens = timed_tokens(model, workload).max(CONTEXTS.len());
    let mut rows = vec![(0, 0); tokens];
    for (row, reach) in contexts(model).into_iter().enumerate() {
        rows[row].1 = (reach - 1).wrapping_sub(row) as u32;
    }
    model.set_state(0, tokens, rows);
    model.spread_routes(tokens);
}

/// How many layers take long enough to be timed. Finding that also brings the GPU's clock up to
/// speed.
async fn layers_per_sample(
    model: &GpuModel,
    clock: Clock,
    lag: f64,
    trial: &Trial,
) -> Result<usize, Error> {
    let sample = SAMPLE.max(2.0 * lag);
    let mut count = 1;
    while count < 4096 {
        let mut seconds = time(model, clock, trial, count).await? - lag;
        if seconds > 0.7 * sample {
            // One late answer would otherwise leave every variant with a sample of mere noise.
            seconds = seconds.min(time(model, clock, trial, count).await? - lag);
        }
        if seconds > 0.7 * sample {
            break;
        }
        let shortfall = (sample / seconds.max(sample / 8.0)) as usize;
        // Powers of two are whole recordings.
        count *= shortfall.next_power_of_two().max(2);
    }
    Ok(count)
}

fn shown((workload, variant, seconds): Time, tuning: Tuning) -> VariantTime {
    VariantTime {
        task: workload.name(),
        variant: workload.variant_name(variant),
        microseconds: seconds * 1e6,
        is_chosen: tuning.variant(workload) == variant,
    }
}

/// Each workload's variants come together.
fn fastest(times: &[Time]) -> Tuning {
    let mut tuning = Tuning::default();
    let mut best = None;
    for &(workload, variant, seconds) in times {
        if best.is_none_or(|(earlier, least)| earlier != workload || seconds < least * MARGIN) {
            tuning = tuning.with(workload, variant);
            best = Some((workload, seconds));
        }
    }
    tuning
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_workload_takes_its_fastest_variant_unless_that_is_within_the_noise() {
        let qkv = Workload::Matvec(MatrixKind::Qkv);
        let times = [
            (qkv, 0, 5.0),
            (qkv, 2, 3.0),
            (qkv, 4, 4.0),
            (Workload::Prefill, 0, 9.0),
            (Workload::Prefill, 1, 8.9),
            (Workload::Attention, 0, 20.0),
            (Workload::Attention, 2, 10.0),
        ];
        assert_eq!(
            fastest(&times),
            Tuning::default().with(qkv, 2).with(Workload::Attention, 2)
        );
    }
}
