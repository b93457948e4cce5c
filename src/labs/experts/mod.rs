//! A mixture of experts: what a token wakes, what fewer experts cost, and what a batch and
//! quantizing change.

mod findings;
mod picture;

use findings::{awake, changed};
use photofinish_client::Interruption;
use photofinish_protocol::requests::{Read, Route, Serve};
use photofinish_protocol::{CompletionRequest, Prompt, Queue, Routing, Served, Strategy, TokenId};

use super::asking::{PROMPTS, decode_rate, name, time};
use super::experiment::Experiment;
use super::fields::{Field, Kind};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use crate::runner::LaneSet;
use crate::state::findings::experts::{Batch, Dense, Experts, Layers, Token, Width};
use crate::state::race::Event;

pub static LAB: Lab = Lab {
    name: "experts",
    method: "In each layer, a router sends a token through a few of many small feed-forward \
             blocks, the experts. The first lane answers up to four prompts. It then reads those \
             answers with fewer experts, and the lens holds that against the count that it was \
             trained with, in the same precision. Speeds are medians of three rounds, taken in \
             turns. A batch is that many short requests, and an expert is awake if any of them \
             uses it in a step. A second lane of the same model shows how often quantizing \
             changes the router’s choice, and a lane of another model is a rival.",
    material: Material::Lanes {
        tokens: 24,
        fewest: 1,
    },
    fields: &[Field {
        setting: "experts",
        label: "Experts, at most",
        kind: Kind::Number("4"),
    }],
    accepts: |strategy| strategy.experts().is_some(),
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Experts> = Telling {
    gist: Experts::gist,
    verdict: Experts::verdict,
    picture: picture::picture,
};

const ANSWERS: usize = 4;
/// Of an answer. Their logits pass through the page.
const SCORED_TOKENS: usize = 48;
const ROUNDS: usize = 3;
const TIMED_TOKENS: usize = 12;
const BATCHES: [usize; 5] = [1, 2, 4, 8, 16];

/// A prompt and its answer, and where the answer starts.
type Text = (Vec<TokenId>, usize);

async fn route(lanes: &LaneSet<'_>, lane: usize, ids: &[TokenId]) -> Result<Routing, Interruption> {
    lanes.ask_quietly(lane, Route(ids.to_vec())).await
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let prompts = experiment.prompts(ANSWERS);
    let specs = &lanes.lineup.lanes;
    let (twins, rivals): (Vec<_>, Vec<_>) = lanes
        .lanes()
        .skip(1)
        .partition(|&lane| specs[lane].source.id == specs[0].source.id);
    let mut done = 0;
    let steps = prompts.len() + ROUNDS + BATCHES.len();
    let mut advance = || {
        lanes.emit(Event::Advanced(done, steps));
        done += 1;
    };
    let most = specs[0].strategy.experts().unwrap_or(1);
    let mut trained = most;
    for prompt in &prompts {
        advance();
        let (text, chosen) = answer(lanes, experiment, prompt, most).await?;
        trained = experts_per_token(&chosen);
        score(lanes, &text, most.min(trained - 1)).await?;
        compare_routers(lanes, &twins, &text.0, &chosen).await?;
    }
    let timed = CompletionRequest {
        max_tokens: TIMED_TOKENS,
        ..experiment.request(lanes, prompts[0])
    };
    for _ in 0..ROUNDS {
        advance();
        time_round(lanes, &timed, [most, trained], &rivals).await?;
    }
    batch(lanes, experiment, &rivals, advance).await
}

fn experts_per_token(chosen: &[Layers]) -> usize {
    chosen.iter().flatten().next().map_or(0, Vec::len)
}

/// Has the first lane answer as it was trained. It returns the text, and the experts of each of its
/// tokens.
async fn answer(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    prompt: &str,
    most: usize,
) -> Result<(Text, Vec<Layers>), Interruption> {
    let request = CompletionRequest {
        strategy: Strategy::Plain,
        ..experiment.request(lanes, prompt)
    };
    let answer = time(lanes, 0, request).await?;
    let from = answer.prompt_ids.len();
    let ids: Vec<_> = answer
        .prompt_ids
        .into_iter()
        .chain(answer.ids.into_iter().take(SCORED_TOKENS))
        .collect();
    let Routing { experts, chosen } = route(lanes, 0, &ids).await?;
    let token = |(text, layers): (String, &Layers)| Token {
        text,
        layers: layers.clone(),
    };
    let latest = Experts {
        name: name(lanes, 0),
        prompt: prompt.to_owned(),
        tokens: answer
            .pieces
            .into_iter()
            .zip(&chosen[from..])
            .map(token)
            .collect(),
        experts,
        trained: experts_per_token(&chosen),
        read_bytes: lanes.active_bytes(0),
        held_bytes: lanes.weight_bytes(0),
        ..Experts::default()
    };
    lanes.find(move |found: &mut Experts| {
        let Experts {
            mut widths, twins, ..
        } = std::mem::take(found);
        widths.resize_with(most, Width::default);
        *found = Experts {
            widths,
            twins,
            ..latest
        };
    });
    Ok(((ids, from), chosen))
}

/// Counts where the routers of the model's other precisions choose otherwise.
async fn compare_routers(
    lanes: &LaneSet<'_>,
    twins: &[usize],
    ids: &[TokenId],
    chosen: &[Layers],
) -> Result<(), Interruption> {
    for (index, &twin) in twins.iter().enumerate() {
        let precision = lanes.outline(twin).precision.name();
        let (changes, choices) = changed(chosen, &route(lanes, twin, ids).await?.chosen);
        lanes.find(move |found: &mut Experts| {
            if index == found.twins.len() {
                found.twins.push((precision.into(), 0, 0));
            }
            let (_, all_changes, all_choices) = &mut found.twins[index];
            *all_changes += changes;
            *all_choices += choices;
        });
    }
    Ok(())
}

/// Times each count of experts up to `most` once, the `trained` count, and each rival.
async fn time_round(
    lanes: &LaneSet<'_>,
    request: &CompletionRequest,
    [most, trained]: [usize; 2],
    rivals: &[usize],
) -> Result<(), Interruption> {
    let rate = async |lane, strategy| {
        let answer = time(
            lanes,
            lane,
            CompletionRequest {
                strategy,
                ..request.clone()
            },
        )
        .await;
        answer.map(|answer| answer.timing.decode_tokens_per_s)
    };
    for count in 1..=most {
        let rate = rate(0, Strategy::Experts(count)).await?;
        lanes.find(move |found: &mut Experts| found.widths[count - 1].rates.extend(rate));
    }
    if most < trained {
        let rate = rate(0, Strategy::Plain).await?;
        lanes.find(move |found: &mut Experts| found.trained_rates.extend(rate));
    }
    for (index, &lane) in rivals.iter().enumerate() {
        let rate = rate(lane, Strategy::Plain).await?;
        let dense = Dense {
            name: name(lanes, lane),
            bytes: lanes.weight_bytes(lane),
            rates: Vec::new(),
        };
        lanes.find(move |found: &mut Experts| {
            if index == found.rivals.len() {
                found.rivals.push(dense);
            }
            found.rivals[index].rates.extend(rate);
        });
    }
    Ok(())
}

/// Holds each count of experts up to `most` against the count that the model was trained with.
async fn score(lanes: &LaneSet<'_>, (ids, from): &Text, most: usize) -> Result<(), Interruption> {
    let read = |experts: Option<usize>, reference| Read {
        ids: ids.clone(),
        from: *from,
        to: ids.len(),
        reference,
        wants_logits: experts.is_none(),
        experts,
        ..Read::default()
    };
    let reference = lanes
        .read(0, read(None, Vec::new()), &mut Vec::new())
        .await?;
    for count in 1..=most {
        let mut positions = Vec::new();
        lanes
            .read(0, read(Some(count), reference.clone()), &mut positions)
            .await?;
        let scores = positions.into_iter().filter_map(|position| position.score);
        lanes.find(move |found: &mut Experts| found.widths[count - 1].scores.extend(scores));
    }
    Ok(())
}

/// The prompts are so short that all of a batch's requests start within a pass or two.
async fn batch(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    rivals: &[usize],
    mut advance: impl FnMut(),
) -> Result<(), Interruption> {
    let request = |index: usize| {
        let words: Vec<_> = PROMPTS.texts[index % PROMPTS.texts.len()]
            .split(' ')
            .take(3 - index / PROMPTS.texts.len())
            .collect();
        let mut sampling = experiment.start.sampling;
        sampling.seed = sampling.seed.wrapping_add(index as u32);
        CompletionRequest::plain(Prompt::Text(words.join(" ")), TIMED_TOKENS, sampling)
    };
    let serve = async |lane, width| -> Result<Vec<Served>, Interruption> {
        let queue = Queue {
            requests: (0..width).map(request).collect(),
            width,
            is_continuous: false,
        };
        lanes.ask_quietly(lane, Serve(queue)).await
    };
    // A request has the same tokens in every batch, so its routes are asked for once.
    let mut routes = Vec::new();
    let mut experts = 1;
    for width in BATCHES {
        advance();
        let served = serve(0, width).await?;
        let mut rates = Vec::new();
        let total = |served: &[Served]| decode_rate(served).map(|rate| rate * width as f64);
        for &lane in rivals {
            rates.push(total(&serve(lane, width).await?));
        }
        for (index, answer) in served.iter().enumerate().skip(routes.len()) {
            let given = lanes
                .cut(0, Some(request(index).prompt), "")
                .await?
                .swap_remove(0)
                .ids;
            let mut routing = route(lanes, 0, &[&given[..], &answer.ids].concat()).await?;
            routes.push(routing.chosen.split_off(given.len()));
            experts = routing.experts;
        }
        let batch = Batch {
            width,
            awake: awake(&routes) / experts as f64,
            rate: total(&served),
            rivals: rates,
        };
        lanes.find(|found: &mut Experts| found.batches.push(batch));
    }
    Ok(())
}
