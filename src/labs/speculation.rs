//! Speculative decoding beside plain decoding, prompt by prompt.

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::{CompletionRequest, News, Note, Strategy, TokenId};

use super::asking::PROMPTS;
use super::asking::decode_rate;
use super::asking::write;
use super::bars::{Bar, bars};
use super::experiment::Experiment;
use super::fields::{Field, Kind, OR_LOOKUP};
use super::lab::{Lab, Material};
use super::result::{Telling, measured};
use super::trial::PARTNER_ALONE;
use crate::figures::{self, Lead};
use crate::runner::LaneSet;
use crate::state::findings::answer::LabAnswer;
use crate::state::findings::speculation::Speculation;
use crate::state::gist::{Gist, capitalized};
use crate::state::race::Event;

pub static LAB: Lab = Lab {
    name: "speculation",
    method: "A draft guesses up to seven tokens, and the lane checks them in one pass. It keeps a \
             guess only where it would have picked that token itself. Each prompt runs with and \
             without the draft, in alternating order, and with the next seed if its answer is a \
             loop. Speeds leave out the first token. Lookup gets greedy tasks that copy from the \
             prompt, which is its best case.",
    material: Material::Prompts(40),
    fields: &[Field {
        setting: "draft",
        label: "Draft",
        kind: Kind::Partner(OR_LOOKUP),
    }],
    accepts: |strategy| matches!(strategy, Strategy::Draft | Strategy::Lookup),
    run: |lanes, experiment| Box::pin(run(lanes, experiment)),
    draw: |console, lab| measured(console, lab, &TELLING),
};

pub static TELLING: Telling<Speculation> = Telling {
    gist,
    verdict,
    picture,
};

/// The most that are tried for an answer that is no loop.
const SEEDS: u32 = 5;
/// The prompts that the draft also answers by itself.
const DRAFTS_ALONE: usize = 3;

impl Speculation {
    fn hear(&mut self, news: News) {
        match news {
            News::Noted(Note::Checked { accepted, rejected }) => {
                self.checked = (accepted, rejected)
            }
            News::Tokens(tokens) => {
                let (accepted, rejected) = std::mem::take(&mut self.checked);
                let mut texts = tokens.into_iter().map(|token| token.text);
                self.tape.extend(
                    texts
                        .by_ref()
                        .take(accepted)
                        .map(|text| (text, "accepted".into())),
                );
                self.tape.extend(
                    rejected
                        .into_iter()
                        .map(|text| (text.replace('\n', "↵"), "rejected".into())),
                );
                self.tape.extend(texts.map(|text| (text, "own".into())));
            }
            _ => {}
        }
    }

    fn rates(&self) -> [Option<f64>; 2] {
        [0, 1].map(|side| decode_rate(self.pairs.iter().map(|pair| &pair[side].served)))
    }

    fn lead(&self) -> Option<Lead> {
        let [drafted, plain] = self.rates();
        let rates = |[drafted, plain]: &[LabAnswer; 2]| {
            decode_rate([&drafted.served]).zip(decode_rate([&plain.served]))
        };
        let rounds = figures::mean_ratio(self.pairs.iter().filter_map(rates));
        Some(Lead::of(drafted? / plain?, rounds))
    }

    fn same_answers(&self) -> usize {
        let is_same = |[drafted, plain]: &&[LabAnswer; 2]| drafted.served.ids == plain.served.ids;
        self.pairs.iter().filter(is_same).count()
    }
}

/// Whether over a quarter of its runs of four tokens are repeats. A draft would have that too easy.
fn is_loop(ids: &[TokenId]) -> bool {
    let runs: Vec<_> = ids.windows(4).collect();
    (0..runs.len())
        .filter(|&at| runs[..at].contains(&runs[at]))
        .count()
        * 4
        > runs.len()
}

async fn run(lanes: &LaneSet<'_>, experiment: &Experiment) -> Result<(), Interruption> {
    let form = &experiment.form;
    let name = lanes.outline(0).precision.name();
    let copies = lanes.lineup.lanes[0].strategy == Strategy::Lookup && !form.uses_prompt;
    let prompts: Vec<_> = match copies {
        true => if form.is_chat {
            &PROMPTS.chat_copies
        } else {
            &PROMPTS.copies
        }
        .clone(),
        false => experiment
            .tasks
            .iter()
            .map(|task| task.prompt.clone())
            .collect(),
    };
    for (index, prompt) in prompts.iter().enumerate() {
        lanes.emit(Event::Advanced(index, prompts.len()));
        let mut request = experiment.request(lanes, prompt);
        if copies {
            request.sampling.temperature = 0.0;
        }
        let side = async |is_drafted: bool, request: CompletionRequest| {
            if !is_drafted {
                return write(
                    lanes,
                    CompletionRequest {
                        strategy: Strategy::Plain,
                        ..request
                    },
                    &|_| (),
                )
                .await;
            }
            let prompt = format!("{prompt}{}", if form.is_chat { "\n\n" } else { "" });
            lanes.sketch(move |found: &mut Speculation| {
                found.name = name.into();
                found.prompt = prompt;
                found.tape = Vec::new();
            });
            write(lanes, request, &|news| {
                lanes.sketch(|found: &mut Speculation| found.hear(news))
            })
            .await
        };
        let drafts_first = index % 2 == 0;
        let mut first = side(drafts_first, request.clone()).await?;
        for _ in 1..SEEDS {
            if request.sampling.temperature > 0.0 && is_loop(&first.served.ids) {
                request.sampling.seed = request.sampling.seed.wrapping_add(1);
                first = side(drafts_first, request.clone()).await?;
            }
        }
        let second = side(!drafts_first, request.clone()).await?;
        if request.strategy == Strategy::Draft && index < DRAFTS_ALONE {
            request.strategy = PARTNER_ALONE;
            let alone = write(lanes, request, &drop).await?.served;
            lanes.sketch(|found: &mut Speculation| found.drafts.push(alone));
        }
        lanes.find(move |found: &mut Speculation| {
            found.pairs.push(if drafts_first {
                [first, second]
            } else {
                [second, first]
            })
        });
    }
    Ok(())
}

fn gist(found: &Speculation) -> Option<Gist> {
    let Lead {
        ratio,
        pace,
        is_clear,
        ..
    } = found.lead()?;
    let is_same = found.same_answers() == found.pairs.len();
    let answer = match is_same && ratio >= 1.05 && (is_clear || found.pairs.len() == 1) {
        true => "Yes",
        false => "Not here",
    };
    let (text, cost) = match is_same {
        true => ("the very same text", "Nothing: the text is the same"),
        false => ("another text at times", "Another text at times"),
    };
    Some(Gist {
        headline: format!("{answer}. With a draft, it ran {pace} without one, and wrote {text}."),
        gain: capitalized(&format!("{pace} without a draft")),
        cost: cost.into(),
    })
}

fn verdict(found @ Speculation { name, pairs, .. }: &Speculation) -> String {
    if pairs.is_empty() {
        return String::new();
    }
    let speed = match found.lead() {
        Some(Lead { pace, interval, .. }) => format!("decoded {pace} plain {name}{interval}"),
        None => "wrote too little to be timed".to_owned(),
    };
    let accepted: usize = pairs.iter().map(|pair| pair[0].work.accepted).sum();
    let kept = match pairs.iter().map(|pair| pair[0].work.drafted).sum() {
        0 => "found nothing to draft".to_owned(),
        all => format!(
            "kept {} of {}",
            figures::percent(accepted as f64 / all as f64),
            figures::count(all, "drafted token")
        ),
    };
    let same = found.same_answers();
    format!(
        "With the draft, {name} {speed}, {kept}, and wrote the very same tokens on {same} of {}.",
        figures::count(pairs.len(), "prompt")
    )
}

fn mark(text: &str, class: &str) -> AnyView {
    let [text, class] = [text, class].map(str::to_owned);
    if class == "rejected" {
        view! { <del class=class>{text}</del> }.into_any()
    } else {
        view! { <span class=class>{text}</span> }.into_any()
    }
}

fn picture(found: &Speculation) -> AnyView {
    let bar = |(name, rate): (&str, Option<f64>)| {
        let text = format!("{} tokens/s", figures::amount(rate.unwrap_or(f64::NAN)));
        Bar {
            name: name.into(),
            value: rate.unwrap_or(0.0),
            text,
            limit: None,
        }
    };
    let alone = decode_rate(&found.drafts).map(|rate| ("The draft alone", Some(rate)));
    let rates = ["With the draft", "Plain"].into_iter().zip(found.rates());
    view! {
        {bars(rates.chain(alone).map(bar).collect())}
        <div
            class="answer"
            part="answer"
            dir="auto"
            tabindex="0"
            role="group"
            aria-label="What the lane writes"
        >
            <span class="given">{found.prompt.clone()}</span>
            {found.tape.iter().map(|(text, class)| mark(text, class)).collect_view()}
        </div>
        <p class="legend">
            {[("accepted", "accepted"), ("rejected", "rejected"), ("the lane’s own", "own")]
                .map(|(text, class)| mark(text, class))}
        </p>
    }
    .into_any()
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::Work;

    use super::*;
    use crate::labs::asking::tests::served;

    #[test]
    fn the_verdict_makes_sense_at_a_gain_a_tie_an_extreme_and_zero() {
        for (tokens, drafted_ms, accepted, drafted, said) in [
            (
                9,
                50.0,
                63,
                64,
                "decoded 2.0× as fast as plain f32 (in one run), kept 98.4% of 64 drafted tokens",
            ),
            (
                9,
                100.0,
                1,
                1,
                "decoded about as fast as plain f32 (in one run), kept 100% of 1 drafted token",
            ),
            (
                9,
                1e5,
                0,
                8,
                "decoded at 1/1000 of the speed of plain f32 (in one run), kept 0% of 8 drafted \
                 tokens",
            ),
            (
                1,
                0.0,
                0,
                0,
                "wrote too little to be timed, found nothing to draft",
            ),
        ] {
            let answer = |ms| LabAnswer {
                served: served(tokens, ms),
                work: Work {
                    accepted,
                    drafted,
                    ..Work::default()
                },
                ..LabAnswer::default()
            };
            let found = Speculation {
                name: "f32".into(),
                pairs: vec![[drafted_ms, 100.0].map(answer)],
                ..Speculation::default()
            };
            assert_eq!(
                verdict(&found),
                format!(
                    "With the draft, f32 {said}, and wrote the very same tokens on 1 of 1 prompt."
                )
            );
        }
    }

    #[test]
    fn a_loop_is_told_from_a_text() {
        assert_eq!(
            [3, 99]
                .map(|period| is_loop(&(0..20).map(|at| TokenId(at % period)).collect::<Vec<_>>())),
            [true, false]
        );
        assert!(!is_loop(&[]));
    }
}
