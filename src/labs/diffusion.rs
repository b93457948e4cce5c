//! A masked model that fills many places in a pass, beside a model that writes from left to right.

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::News;
use photofinish_protocol::requests::Generate;
use photofinish_protocol::{
    Completion, CompletionRequest, Estimate, Note, Prompt, Strategy, TokenId,
};

use super::asking::{name, time};
use super::experiment::Experiment;
use super::fields::{Field, Kind};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use crate::figures::{self, amount};
use crate::runner::LaneSet;
use crate::runner::scoring::stretches;
use crate::state::findings::diffusion::{Diffusion, Way};
use crate::state::gist::{Gist, capitalized};
use crate::state::race::Event;
use crate::views::scatter::{Line, Point, Series, legend, scatter};
use crate::views::table::{estimate, table};

pub static LAB: Lab = Lab {
    name: "diffusion",
    method: "RoBERTa is a masked language model. It was trained to fill a few gaps, and not for \
             diffusion, so it shows the mechanism and not the best that diffusion can do. The \
             first lane answers up to four prompts in its count of passes, and then in half as \
             many each time. The last lane is the judge, and those between write from left to \
             right. A speed counts the whole answer, with its prompt, and is from one run, with \
             no interval. The KL does not apply, so quality is the judge’s perplexity of the \
             answers. A loop fools that, so beside it stands the share of pairs of tokens that \
             repeat an earlier pair. To fill a gap, put <mask> in a text of your own. The other \
             lanes then see only what stands before it.",
    material: Material::Lanes {
        tokens: 24,
        fewest: 3,
    },
    fields: &[
        Field {
            setting: "passes",
            label: "Passes",
            kind: Kind::Number("8"),
        },
        Field {
            setting: "order",
            label: "Order",
            kind: Kind::Choice(&[("", "Random"), ("confidence", "By confidence")]),
        },
        Field {
            setting: "block",
            label: "Block, tokens",
            kind: Kind::Number("32"),
        },
    ],
    accepts: Strategy::unmasks,
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Diffusion> = Telling {
    gist,
    verdict,
    picture,
};

const ANSWERS: usize = 4;

impl Way {
    fn rate(&self) -> Option<f64> {
        figures::ratio(1000.0 * self.tokens as f64, self.ms)
    }

    fn perplexity(&self) -> Option<Estimate> {
        (!self.logprobs.is_empty()).then(|| Estimate::perplexity(&self.logprobs))
    }

    fn repeated(&self) -> f64 {
        self.repeats as f64 / (self.tokens - self.answers).max(1) as f64
    }

    fn label(&self) -> String {
        self.passes.map_or(self.name.clone(), |passes| {
            format!("{passes} pass{}", if passes == 1 { "" } else { "es" })
        })
    }

    fn quality(&self) -> String {
        let perplexity = amount(self.perplexity().map_or(f64::NAN, |found| found.value));
        format!(
            "a perplexity of {perplexity} and {} repeats",
            figures::percent(self.repeated())
        )
    }
}

/// The pairs of tokens that the answer has had before.
fn repeats(ids: &[TokenId]) -> usize {
    (0..ids.len().saturating_sub(1))
        .filter(|&at| ids[..=at].windows(2).any(|pair| pair == &ids[at..at + 2]))
        .count()
}

/// From `most` down by halves, as far as each block still has a pass.
fn halvings(most: usize, tokens: usize, block: Option<usize>) -> Vec<usize> {
    let fewest = tokens.div_ceil(block.unwrap_or(Strategy::MAX_BLOCK));
    std::iter::successors(Some(most.min(tokens)), |passes| {
        Some(passes / 2).filter(|&half| half >= fewest)
    })
    .collect()
}

/// The logprob of each token of the text.
async fn judge(lanes: &LaneSet<'_>, before: &str, text: &str) -> Result<Vec<f64>, Interruption> {
    let lane = judge_lane(lanes);
    let mut positions = Vec::new();
    let window = lanes
        .cut(lane, Some(before.into()), text)
        .await?
        .swap_remove(0);
    for stretch in stretches(&window) {
        lanes.read(lane, stretch, &mut positions).await?;
    }
    Ok(positions.iter().map(|position| position.logprob).collect())
}

async fn unmask(
    lanes: &LaneSet<'_>,
    request: CompletionRequest,
) -> Result<Completion, Interruption> {
    let hear = |news| {
        if let News::Noted(Note::Unmasked(places)) = news {
            // A token that is only a part of a character shows as a mask until the answer is whole.
            let whole = |text: &String| !text.contains(char::REPLACEMENT_CHARACTER);
            let places = places
                .into_iter()
                .map(|place| place.filter(whole))
                .collect();
            lanes.sketch(|found: &mut Diffusion| found.places = places);
        }
    };
    let answer = lanes.ask_hearing(0, Generate(request), &hear).await?;
    let places = answer.pieces.iter().cloned().map(Some).collect();
    lanes.sketch(|found: &mut Diffusion| found.places = places);
    Ok(answer)
}

/// A lane, and its passes unless it writes from left to right.
type Writer = (usize, Option<usize>);

/// The masked lane in each count of passes, and then the others but the judge.
fn writers(lanes: &LaneSet<'_>, tokens: usize) -> Vec<Writer> {
    let Strategy::Passes { passes, block, .. } = lanes.lineup.lanes[0].strategy else {
        return Vec::new();
    };
    let masked = halvings(passes, tokens, block)
        .into_iter()
        .map(|passes| (0, Some(passes)));
    let plain = (1..judge_lane(lanes)).map(|lane| (lane, None));
    masked.chain(plain).collect()
}

fn judge_lane(lanes: &LaneSet<'_>) -> usize {
    lanes.lanes().end - 1
}

/// `before` is the text up to the prompt's gap.
async fn write(
    lanes: &LaneSet<'_>,
    (lane, count): Writer,
    before: &str,
    mut request: CompletionRequest,
) -> Result<Completion, Interruption> {
    let Some(count) = count else {
        return time(
            lanes,
            lane,
            CompletionRequest::plain(Prompt::from(before), request.max_tokens, request.sampling),
        )
        .await;
    };
    if let Strategy::Passes { passes, .. } = &mut request.strategy {
        *passes = count;
    }
    unmask(lanes, request).await
}

impl Way {
    fn record(&mut self, answer: Completion, logprobs: Vec<f64>) {
        let tokens = answer.ids.len();
        self.answers += 1;
        self.tokens += tokens;
        self.ms += answer.timing.last_ms(tokens);
        self.repeats += repeats(&answer.ids);
        self.logprobs.extend(logprobs);
        self.text = answer.text;
    }
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let prompts = experiment.prompts(ANSWERS);
    let writers = writers(lanes, experiment.start.max_tokens);
    let way = |&(lane, passes): &Writer| Way {
        name: name(lanes, lane),
        passes,
        ..Way::default()
    };
    let start = Diffusion {
        judge: name(lanes, judge_lane(lanes)),
        ways: writers.iter().map(way).collect(),
        ..Diffusion::default()
    };
    lanes.sketch(|found| *found = start);
    for (round, prompt) in prompts.iter().enumerate() {
        let (before, after) = prompt.split_once(Strategy::GAP).unwrap_or((prompt, ""));
        let around = [before.trim_end(), after].map(str::to_owned);
        // A text that begins with its gap still needs something to go on from.
        let before = if around[0].is_empty() {
            "\n"
        } else {
            before.trim_end()
        };
        lanes.sketch(|found: &mut Diffusion| {
            found.around = around;
            found.places.clear();
        });
        let mut request = experiment.request(lanes, prompt);
        request.sampling.seed = request.sampling.seed.wrapping_add(round as u32);
        // The most passes come last, so that the best text is the one that stays in view.
        for (step, index) in (0..writers.len()).rev().enumerate() {
            lanes.emit(Event::Advanced(
                round * writers.len() + step,
                prompts.len() * writers.len(),
            ));
            let answer = write(lanes, writers[index], before, request.clone()).await?;
            let logprobs = judge(lanes, before, &answer.text).await?;
            lanes.find(move |found: &mut Diffusion| found.ways[index].record(answer, logprobs));
        }
    }
    Ok(())
}

/// The ways that have answered.
struct Standings<'a> {
    /// The one that writes word by word.
    rival: &'a Way,
    /// From the most passes to the fewest.
    masked: Vec<&'a Way>,
}

impl<'a> Standings<'a> {
    fn of(ways: &'a [Way]) -> Option<Self> {
        let done = ways.iter().filter(|way| way.answers > 0);
        let (masked, plain): (Vec<_>, Vec<_>) = done.partition(|way| way.passes.is_some());
        Some(Self {
            rival: plain.first()?,
            masked,
        })
    }

    fn lead(&self, way: &Way) -> Option<f64> {
        figures::ratio(way.rate()?, self.rival.rate()?)
    }

    fn is_ahead(&self, way: &Way) -> bool {
        self.lead(way) >= Some(1.05)
    }

    /// The first that is faster than the rival, or else the quickest.
    fn challenger(&self) -> Option<&'a Way> {
        let ahead = self.masked.iter().find(|way| self.is_ahead(way));
        ahead.or(self.masked.last()).copied()
    }
}

/// Four short answers leave a perplexity uncertain by a factor of two, so less is not called a loss.
fn gist(Diffusion { ways, .. }: &Diffusion) -> Option<Gist> {
    let standings = Standings::of(ways)?;
    let rival = standings.rival;
    let way = standings.challenger()?;
    let opening = match standings.is_ahead(way) {
        true => "Once it was faster",
        false => "It was never faster. At its quickest",
    };
    let pace = figures::pace(standings.lead(way)?);
    let (wrote, cost) = match way.perplexity()?.value / rival.perplexity()?.value {
        _ if way.repeated() > 0.25 => ("wrote in loops", "A severe loss: loops"),
        ..2.0 => ("wrote about as well", "No loss that so few answers show"),
        ..4.0 => ("wrote clearly worse", "A noticeable loss"),
        _ => ("wrote nonsense", "A severe loss: nonsense"),
    };
    let passes = way.label();
    Some(Gist {
        headline: format!(
            "{opening}, it {wrote}: in {passes}, it ran {pace} a model that writes word by word."
        ),
        gain: capitalized(&format!("{pace} word by word, in {passes}")),
        cost: cost.into(),
    })
}

fn verdict(Diffusion { judge, ways, .. }: &Diffusion) -> String {
    let Some(standings) = Standings::of(ways) else {
        return String::new();
    };
    let rival = standings.rival;
    let reference = format!(
        "Under {judge}, {} wrote with {}.",
        rival.name,
        rival.quality()
    );
    let Some(&most) = standings.masked.first() else {
        return reference;
    };
    let told = |way: &Way, subject: &str| {
        let pace = standings
            .lead(way)
            .map_or("too briefly to be timed against".into(), figures::pace);
        format!(
            "In {}, {subject} wrote {pace} {}, with {}.",
            way.label(),
            rival.name,
            way.quality()
        )
    };
    let fewer = standings
        .challenger()
        .filter(|way| way.passes != most.passes)
        .map(|way| told(way, "it"));
    let pass_ms = most.ms / (most.answers * most.passes.unwrap_or(1)) as f64;
    let cost = figures::ratio(pass_ms, rival.ms / rival.tokens as f64).map(|tokens| {
        format!(
            "A pass runs every place of the text, and took as long as {} of that lane’s tokens.",
            figures::significant(tokens)
        )
    });
    [Some(reference), Some(told(most, &most.name)), fewer, cost]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

fn picture(found: &Diffusion) -> AnyView {
    let [before, after] = found.around.clone();
    let place = |text: &Option<String>| {
        let shown = text.clone().unwrap_or(" ▁▁".into());
        view! { <span class:masked=text.is_none()>{shown}</span> }
    };
    let done: Vec<_> = found.ways.iter().filter(|way| way.answers > 0).collect();
    view! {
        <div
            class="answer short"
            part="answer"
            dir="auto"
            tabindex="0"
            role="group"
            aria-label="The text as it takes shape"
        >
            <span class="given">{before}</span>
            {found.places.iter().map(place).collect_view()}
            <span class="given">{after}</span>
        </div>
        {(!done.is_empty()).then(|| comparison(&done))}
    }
    .into_any()
}

fn comparison(ways: &[&Way]) -> AnyView {
    let ways = || ways.iter().copied();
    let points = |is_masked: bool| {
        let own = ways().filter(|way| way.passes.is_some() == is_masked);
        own.filter_map(point).collect()
    };
    let series = [
        Series {
            name: "Masked, by its passes".into(),
            line: Line::Solid,
            points: points(true),
        },
        Series {
            name: "From left to right".into(),
            line: Line::None,
            points: points(false),
        },
    ];
    let plot = scatter(
        ("Tokens/s", figures::significant),
        ("The judge’s perplexity", figures::significant),
        &series,
    );
    let headings = ["Way", "Tokens/s", "Perplexity", "Repeats"];
    view! {
        <div class="pair">
            <figure>{plot}{legend(&series)}</figure>
            <div class="scene" role="group" aria-label="The latest answer of each way" tabindex="0">
                <dl>{ways().map(latest_answer).collect_view()}</dl>
            </div>
        </div>
        {table("Each way to write", &headings, ways().map(row).collect())}
    }
    .into_any()
}

fn point(way: &Way) -> Option<Point> {
    let passes = way.passes.map(|passes| passes.to_string());
    Some(Point {
        x: way.rate()?,
        y: way.perplexity()?.value,
        label: passes.unwrap_or_else(|| way.name.clone()),
        ..Point::default()
    })
}

fn row(way: &Way) -> Vec<AnyView> {
    vec![
        way.label().into_any(),
        amount(way.rate().unwrap_or(f64::NAN)).into_any(),
        estimate(way.perplexity(), amount),
        figures::percent(way.repeated()).into_any(),
    ]
}

fn latest_answer(way: &Way) -> AnyView {
    view! {
        <dt>{way.label()}</dt>
        <dd>
            <bdi>{way.text.replace('\n', "↵")}</bdi>
        </dd>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_mostly_repeats_and_passes_halve_while_they_can() {
        let count = |ids: &[u32]| repeats(&ids.iter().copied().map(TokenId).collect::<Vec<_>>());
        assert_eq!(
            [&[1, 2, 3, 1, 4][..], &[1, 2, 1, 2, 1, 2], &[7; 5], &[]].map(count),
            [0, 3, 3, 0]
        );
        assert_eq!(halvings(24, 24, None), [24, 12, 6, 3, 1]);
        assert_eq!(halvings(99, 24, Some(8)), [24, 12, 6, 3]);
    }

    #[test]
    fn the_verdict_names_the_most_passes_that_are_faster_and_what_they_cost() {
        let way = |passes, ms, perplexity: f64, repeats| Way {
            name: if passes == 0 { "b" } else { "a" }.into(),
            passes: Some(passes).filter(|&passes| passes > 0),
            logprobs: vec![-perplexity.ln(); 11],
            answers: 1,
            tokens: 11,
            ms,
            repeats,
            text: String::new(),
        };
        let ways = vec![
            way(8, 440.0, 40.0, 0),
            way(2, 55.0, 90.0, 2),
            way(1, 30.0, 500.0, 9),
            way(0, 110.0, 20.0, 0),
        ];
        assert_eq!(
            verdict(&Diffusion {
                judge: "c".into(),
                ways,
                ..Diffusion::default()
            }),
            "Under c, b wrote with a perplexity of 20.0 and 0% repeats. In 8 passes, a wrote 75% \
             slower than b, with a perplexity of 40.0 and 0% repeats. In 2 passes, it wrote 2.0× \
             as fast as b, with a perplexity of 90.0 and 20.0% repeats. A pass runs every place \
             of the text, and took as long as 5.5 of that lane’s tokens."
        );
    }
}
