//! The benchmark of one device, as the page and the command both run it: its cases, and their
//! table.

use serde::{Deserialize, Serialize};

use crate::{CompletionRequest, Prompt, Sampling, Timing, TokenId};

const PROMPT_TOKENS: [usize; 2] = [16, 512];
const NEW_TOKENS: usize = 128;
pub const ROUNDS: usize = 3;

pub const HEADINGS: [&str; 8] = [
    "Lane",
    "Threads",
    "Prompt + new tokens",
    "First token, ms",
    "Tokens/s",
    "Read limit, tokens/s",
    "Share of limit",
    "Prefill limit, ms",
];
pub const METHOD: &str = "Each figure is a median, with its range. The read limit is how many \
                          times a second the same threads, or the GPU, read the lane's weights \
                          with no arithmetic. A lane that screens its vocabulary reads fewer, and \
                          can pass it. The prefill limit is how long those threads take to make \
                          the multiplications of the prompt's matrices, with the same instruction \
                          and no memory. Both are measured before each run.";

/// The pace of decoding if all it did was read the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limit {
    pub bytes: u64,
    pub tokens_per_s: f64,
    /// That a token takes, on a GPU.
    pub dispatches: Option<usize>,
    /// The pace of a prompt on a CPU, if all it did was multiply.
    #[serde(default)]
    pub prompt_tokens_per_s: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_unstable_by(f64::total_cmp);
        let median = (values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0;
        Some(Self {
            median,
            low: values[0],
            high: values[values.len() - 1],
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The index of its lane.
    pub lane: usize,
    /// `None` on a GPU.
    pub threads: Option<usize>,
    pub prompt_tokens: usize,
    pub new_tokens: usize,
    pub runs: Vec<(Timing, Option<Limit>)>,
}

impl Case {
    /// A lane on one thread and on all that it has. A short context gets shorter texts.
    pub fn all(lane: usize, threads: Option<usize>, context: usize) -> Vec<Self> {
        let new_tokens = NEW_TOKENS.min(context / 2).max(1);
        let mut cases = Vec::new();
        for threads in [threads.map(|_| 1), threads] {
            for prompt_tokens in PROMPT_TOKENS.map(|tokens| tokens.min(context - new_tokens)) {
                let case = Self {
                    lane,
                    threads,
                    prompt_tokens,
                    new_tokens,
                    runs: Vec::new(),
                };
                cases.extend((!cases.contains(&case)).then_some(case));
            }
        }
        cases
    }

    /// Which tokens it has makes little difference to the speed.
    pub fn request(&self) -> CompletionRequest {
        CompletionRequest::plain(
            Prompt::Tokens(vec![TokenId(0); self.prompt_tokens]),
            self.new_tokens,
            Sampling::GREEDY,
        )
    }

    pub fn ttft_ms(&self) -> Option<Spread> {
        Spread::of(self.runs.iter().map(|run| run.0.ttft_ms))
    }

    pub fn tokens_per_s(&self) -> Option<Spread> {
        Spread::of(self.runs.iter().filter_map(|run| run.0.decode_tokens_per_s))
    }

    pub fn limit(&self) -> Option<Spread> {
        Spread::of(self.runs.iter().filter_map(|run| Some(run.1?.tokens_per_s)))
    }

    pub fn limit_ttft_ms(&self) -> Option<Spread> {
        Spread::of(self.runs.iter().filter_map(|run| {
            Some(1000.0 * self.prompt_tokens as f64 / run.1?.prompt_tokens_per_s?)
        }))
    }

    /// What stands under each of `HEADINGS`.
    pub fn cells(&self, lane_name: &str) -> [String; 8] {
        let cell = |spread: Option<Spread>, unit: &str| {
            spread.map_or("–".to_owned(), |Spread { median, low, high }| {
                let decimals = usize::from(median < 100.0 && unit.is_empty());
                format!("{median:.decimals$}{unit} ({low:.decimals$} to {high:.decimals$})")
            })
        };
        let shares = self
            .runs
            .iter()
            .filter_map(|run| Some(100.0 * run.0.decode_tokens_per_s? / run.1?.tokens_per_s));
        [
            lane_name.to_owned(),
            self.threads
                .map_or("GPU".to_owned(), |threads| threads.to_string()),
            format!("{} + {}", self.prompt_tokens, self.new_tokens),
            cell(self.ttft_ms(), ""),
            cell(self.tokens_per_s(), ""),
            cell(self.limit(), ""),
            cell(Spread::of(shares), "%"),
            cell(self.limit_ttft_ms(), ""),
        ]
    }
}

/// `about` says what was measured, and on what.
pub fn markdown(about: &str, cases: &[Case], lane_names: &[String]) -> String {
    let line =
        |cells: [String; 8]| format!("| {} |\n", cells.map(|cell| escaped(&cell)).join(" | "));
    let rows: String = cases
        .iter()
        .map(|case| line(case.cells(&lane_names[case.lane])))
        .collect();
    let about = escaped(about);
    let headings = line(HEADINGS.map(str::to_owned));
    format!("{about}\n\n{headings}|---|--:|--:|--:|--:|--:|--:|--:|\n{rows}\n{METHOD}\n")
}

/// A model's name comes from the visitor or a link.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        escaped.extend("\\|<>[]*_`~&@#$".contains(letter).then_some('\\'));
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_fit_the_context_and_do_not_repeat() {
        let sizes = |threads, context| -> Vec<_> {
            Case::all(0, threads, context)
                .iter()
                .map(|case| (case.threads, case.prompt_tokens, case.new_tokens))
                .collect()
        };
        assert_eq!(
            sizes(Some(4), 1024),
            [(1, 16), (1, 512), (4, 16), (4, 512)].map(|(n, prompt)| (Some(n), prompt, 128))
        );
        assert_eq!(sizes(Some(1), 64), [(Some(1), 16, 32), (Some(1), 32, 32)]);
        assert_eq!(sizes(None, 16), [(None, 8, 8)]);
    }

    #[test]
    fn the_table_has_medians_and_keeps_a_name_as_text() {
        let run = |ttft_ms, rate| {
            (
                Timing {
                    ttft_ms,
                    decode_tokens_per_s: Some(rate),
                },
                Some(Limit {
                    bytes: 1,
                    tokens_per_s: 200.0,
                    dispatches: None,
                    prompt_tokens_per_s: Some(2000.0),
                }),
            )
        };
        let runs = vec![run(9.0, 180.0), run(30.0, 100.0), run(12.0, 150.0)];
        let case = Case {
            runs,
            ..Case::all(0, Some(1), 1024).remove(0)
        };
        let text = markdown("Here", &[case], &["a|<b>\n[c]".into()]);
        let row = r"| a\|\<b\> \[c\] | 1 | 16 + 128 | 12.0 (9.0 to 30.0) | 150 (100 to 180) | 200 (200 to 200) | 75% (50 to 90) | 8.0 (8.0 to 8.0) |";
        assert_eq!(text.lines().nth(4), Some(row));
    }
}
