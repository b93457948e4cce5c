//! The requests that labs share, and their prompts, which `bench/strategies.js` also times.

use std::sync::LazyLock;

use photofinish_client::Interruption;
use photofinish_protocol::News;
use photofinish_protocol::requests::{Check, Forget, Generate, Time};
use photofinish_protocol::{Completion, CompletionRequest, Served, Work};
use serde::Deserialize;

use crate::runner::LaneSet;
use crate::state::findings::answer::LabAnswer;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prompts {
    pub texts: Vec<String>,
    pub questions: Vec<String>,
    /// Prompts whose answer is in the prompt, which is what lookup is for.
    pub copies: Vec<String>,
    pub chat_copies: Vec<String>,
}

pub static PROMPTS: LazyLock<Prompts> =
    LazyLock::new(|| serde_json::from_str(include_str!("prompts.json")).unwrap_or_default());

/// Has the first lane write, from an empty cache, so that no strategy gains from another's reading
/// of the prompt.
pub async fn write(
    lanes: &LaneSet<'_>,
    request: CompletionRequest,
    hear: &dyn Fn(News),
) -> Result<LabAnswer, Interruption> {
    lanes.ask_quietly(0, Check(request.clone())).await?;
    lanes.ask_quietly(0, Forget).await?;
    let answer = lanes.ask_hearing(0, Generate(request), hear).await?;
    let tokens = answer.ids.len();
    Ok(LabAnswer {
        served: Served {
            ids: answer.ids,
            first_ms: answer.timing.ttft_ms,
            last_ms: answer.timing.last_ms(tokens),
        },
        text: answer.text,
        work: answer.work.unwrap_or(Work {
            total_tokens: tokens,
            sequential_tokens: tokens,
            ..Work::default()
        }),
    })
}

/// Has a lane write all the tokens that are asked for, from an empty cache.
pub async fn time(
    lanes: &LaneSet<'_>,
    lane: usize,
    request: CompletionRequest,
) -> Result<Completion, Interruption> {
    lanes.ask_quietly(lane, Time(request)).await
}

/// Its model and its precision.
pub fn name(lanes: &LaneSet<'_>, lane: usize) -> String {
    format!(
        "{} {}",
        lanes.lineup.lanes[lane].source.title,
        lanes.outline(lane).precision
    )
}

/// Tokens per second over several answers, without the first token of each.
pub fn decode_rate<'a>(answers: impl IntoIterator<Item = &'a Served>) -> Option<f64> {
    let mut tokens = 0;
    let mut ms = 0.0;
    for answer in answers {
        tokens += answer.ids.len().saturating_sub(1);
        ms += answer.last_ms - answer.first_ms;
    }
    crate::figures::ratio(1000.0 * tokens as f64, ms)
}

pub fn mean<T>(items: &[T], measure: impl Fn(&T) -> f64) -> f64 {
    items.iter().map(measure).sum::<f64>() / items.len() as f64
}

#[cfg(test)]
pub mod tests {
    use photofinish_protocol::TokenId;

    use super::*;

    pub fn served(tokens: u32, ms: f64) -> Served {
        Served {
            ids: (0..tokens).map(TokenId).collect(),
            first_ms: 5.0,
            last_ms: 5.0 + ms,
        }
    }

    #[test]
    fn a_rate_leaves_out_first_tokens_and_needs_a_second() {
        assert_eq!(
            decode_rate(&[served(11, 100.0), served(1, 0.0), served(21, 200.0)]),
            Some(100.0)
        );
        assert_eq!(
            [
                decode_rate(&[]),
                decode_rate(&[served(1, 0.0)]),
                decode_rate(&[served(3, 0.0)])
            ],
            [None; 3]
        );
        assert_eq!(
            [&PROMPTS.texts, &PROMPTS.questions, &PROMPTS.chat_copies].map(Vec::len),
            [10, 10, 3]
        );
    }
}
