//! Best of N: several samples in one batch, of which one becomes the answer.

use photofinish_protocol::Picker;
use photofinish_tasks::{Grader, Task, is_right, words};

use crate::generate::answer::AnswerWriter;
use crate::lens::Distribution;
use crate::{Backend, Error, Lane, Listener, TokenId, TokenSink};

impl<B: Backend> Lane<B> {
    /// If no sample passes a checker, the vote decides.
    pub(super) async fn best_of(
        &mut self,
        count: usize,
        picker: &Picker,
        judge: Option<&mut Self>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        judge
            .iter()
            .try_for_each(|judge| answer.tokenized.fit(judge.backend.sizes().context))?;
        let samples = self
            .sample(&answer.tokenized.clone(), 0..count, answer)
            .await?;
        let mut samples: Vec<Vec<TokenId>> = samples.into_iter().map(|sample| sample.ids).collect();
        let texts = &answer.work.samples;
        let chosen = match judge {
            Some(judge) => judge.choose(&samples, answer).await?,
            None => texts
                .iter()
                .position(|text| passes(picker, text))
                .unwrap_or_else(|| vote(texts)),
        };
        answer.accept(&samples.swap_remove(chosen)).await.map(drop)
    }

    /// The sample whose tokens this lane finds likeliest, on average.
    async fn choose(
        &mut self,
        samples: &[Vec<TokenId>],
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<usize, Error> {
        let prompt = &answer.tokenized.prompt_ids;
        let (prefix, backend) = self.resume();
        let mut best = (0, f64::NEG_INFINITY);
        for (index, sample) in samples
            .iter()
            .enumerate()
            .filter(|(index, sample)| !samples[..*index].contains(sample))
        {
            let mut logprob = 0.0;
            let add =
                &mut |id, row: &Distribution| logprob += row.logprob(id) / sample.len() as f64;
            prefix
                .score(
                    backend,
                    &[&prompt[..], sample].concat(),
                    prompt.len(),
                    answer.listener,
                    add,
                )
                .await?;
            if logprob > best.1 {
                best = (index, logprob);
            }
        }
        Ok(best.0)
    }
}

fn passes(picker: &Picker, text: &str) -> bool {
    match picker {
        Picker::Checker(wanted) => is_right(text, wanted),
        Picker::Grader {
            name,
            expected,
            labels,
        } => {
            let task = Task {
                expected: serde_json::from_str(expected).unwrap_or_default(),
                ..Task::default()
            };
            Grader::from_name(name)
                .and_then(|grader| grader.grade(text, &task, labels))
                .is_some_and(|grade| grade.is_right)
        }
        Picker::Vote | Picker::Judge => false,
    }
}

/// Keeps the texts with the commonest first word, then among those the commonest second word, and
/// so on. For answers of one word, that is a plurality vote. A tie goes to the earliest, and a text
/// without words has no vote.
fn vote(texts: &[String]) -> usize {
    let texts: Vec<Vec<String>> = texts.iter().map(|text| words(text)).collect();
    let mut left: Vec<usize> = (0..texts.len())
        .filter(|&text| !texts[text].is_empty())
        .collect();
    for place in 0..texts.iter().map(Vec::len).max().unwrap_or(0) {
        let word = |text: usize| texts[text].get(place);
        let votes = |text: usize| {
            left.iter()
                .filter(|&&other| word(other) == word(text))
                .count()
        };
        let winner = left
            .iter()
            .copied()
            .rev()
            .max_by_key(|&text| votes(text))
            .and_then(word);
        left.retain(|&text| word(text) == winner);
    }
    left.first().copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grader_passes_every_accepted_answer_by_its_own_rule() {
        let picker = Picker::Grader {
            name: "exact".into(),
            expected: r#"["four", "4"]"#.into(),
            labels: Vec::new(),
        };
        assert_eq!(
            [" 4", "four", "4 or 5"].map(|text| passes(&picker, text)),
            [true, true, false]
        );
    }

    #[test]
    fn the_vote_goes_word_by_word() {
        for (texts, winner) in [
            (&[" Rome.", " paris, of course", "Paris!", " Lyon"][..], 1),
            (&["It is 5", "So 4", "It is 4.", "it is 4 now"], 2),
            (&["\n", "\n", "a", "b"], 2),
            (&["", "."], 0),
        ] {
            assert_eq!(
                vote(
                    &texts
                        .iter()
                        .map(|text| text.to_string())
                        .collect::<Vec<_>>()
                ),
                winner,
                "{texts:?}"
            );
        }
    }
}
