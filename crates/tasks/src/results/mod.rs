//! The lanes' answers to a test set, and what they add up to.

mod price;

use std::ops::Range;

use photofinish_protocol::bench::Spread;
use photofinish_protocol::{
    BackendKind, Completion, Estimate, Logprob, Precision, Quantized, ScoredChoice, StopReason,
};
pub use price::{Confusion, Price, Routed};

use crate::{Columns, Grade, Grader, Setup, Task, TestSet, calls, copies};

#[derive(Clone, Debug, PartialEq)]
pub struct GradedAnswer {
    pub text: String,
    pub stop: StopReason,
    /// From the prompt to the last token, unless it was answered in a batch.
    pub ms: Option<f64>,
    pub choices: Vec<ScoredChoice>,
    /// The lane's own probability that it is right, if it gives one.
    pub confidence: Option<f64>,
    /// The tokens that an endpoint has read and written for it, if it says so.
    pub billed: Option<[usize; 2]>,
    pub logprobs: Option<Vec<Logprob>>,
    /// `None` for a task without an expected answer.
    pub grade: Option<Grade>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LaneAnswers {
    pub name: String,
    pub model: String,
    pub precision: Precision,
    /// As a link has it. It is empty for plain decoding.
    pub strategy: String,
    pub backend: BackendKind,
    pub weight_bytes: u64,
    /// Of a GGUF file that it runs as it is.
    pub file_bytes: Option<u64>,
    /// Of an encoder, when many wait.
    pub messages_per_s: Option<f64>,
    pub price: Option<Price>,
    /// Whether it decodes the reference's own quantized weights in the same way, so that its flips
    /// say nothing.
    pub has_same_weights: bool,
    /// One for each task so far.
    pub answers: Vec<GradedAnswer>,
}

impl LaneAnswers {
    /// Of a plain lane that has answered nothing, and has neither a size nor a price.
    pub fn new(name: String, model: String, precision: Precision, backend: BackendKind) -> Self {
        Self {
            name,
            model,
            precision,
            strategy: String::new(),
            backend,
            weight_bytes: 0,
            file_bytes: None,
            messages_per_s: None,
            price: None,
            has_same_weights: false,
            answers: Vec::new(),
        }
    }

    pub fn is_hosted(&self) -> bool {
        self.backend == BackendKind::Remote
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Results {
    pub tasks: Vec<Task>,
    pub columns: Columns,
    pub setup: Setup,
    pub lanes: Vec<LaneAnswers>,
    pub reference: usize,
    pub quantized_reference: Option<Quantized>,
    /// The set's expected answers, if it is one that sorts into classes.
    labels: Vec<String>,
    copies: Vec<bool>,
    /// The bytes of the whole lines that all prompts begin with, and of those that they end with.
    shared: (usize, usize),
}

/// One lane's answers, summed up. The lists hold indices of tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// The answered tasks that have an expected answer. Copies of a task count as one, here and in
    /// the flips.
    pub graded: usize,
    pub right: usize,
    /// Right in the reference, and wrong here.
    pub broken: Vec<usize>,
    /// Wrong in the reference, and right here.
    pub mended: Vec<usize>,
    /// Not the reference's very text.
    pub changed: Vec<usize>,
    /// Ended by the limit on tokens, or by the context.
    pub cut_short: Vec<usize>,
    /// Each field's path, how often it was right, and how often it was expected.
    pub fields: Vec<(String, usize, usize)>,
    pub median_ms: Option<f64>,
}

impl Tally {
    pub fn accuracy(&self) -> Option<Estimate> {
        (self.graded > 0).then(|| Estimate::share(self.right, self.graded))
    }

    /// Its accuracy less the reference's.
    pub(crate) fn difference(&self) -> Option<Estimate> {
        (self.graded > 0)
            .then(|| Estimate::paired(self.mended.len(), self.broken.len(), self.graded))
    }

    /// Such as `category 13 of 20, order 19 of 20`.
    pub fn field_scores(&self) -> String {
        self.fields
            .iter()
            .map(|(path, right, graded)| format!("{path} {right} of {graded}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Many different answers, each expected about once, are no labels. Only the choice grader takes
/// them so anyway.
pub fn labels(tasks: &[Task], grader: Grader) -> Vec<String> {
    const FEW: usize = 32;
    const MANY: usize = 200;
    let mut labels: Vec<_> = tasks
        .iter()
        .flat_map(Task::answers)
        .filter_map(|answer| Some(answer.as_str()?.to_owned()))
        .collect();
    labels.sort_unstable();
    labels.dedup();
    let are_labels = labels.len() <= (tasks.len() / 2).clamp(FEW, MANY) || grader == Grader::Choice;
    if are_labels { labels } else { Vec::new() }
}

/// The rows that a lane is given at once. Only one that is alone is timed, so those are the first
/// few, and one between each two batches.
pub fn batches(rows: usize) -> impl Iterator<Item = Range<usize>> {
    const FIRST_ALONE: usize = 8;
    const BATCH: usize = 31;
    let alone = std::iter::repeat_n(1, FIRST_ALONE);
    let mut end = 0;
    alone
        .chain([BATCH, 1].into_iter().cycle())
        .map_while(move |count| {
            let start = end;
            end = rows.min(start + count);
            (start < end).then_some(start..end)
        })
}

fn shared(tasks: &[Task]) -> (usize, usize) {
    /// Less is quicker to read than to wonder about.
    const LEAST_BYTES: usize = 40;
    let [first, others @ ..] = tasks else {
        return (0, 0);
    };
    let lines = |task: &'_ Task| {
        task.prompt
            .split_inclusive('\n')
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let own = lines(first);
    let fewest = tasks
        .iter()
        .map(|task| task.prompt.split_inclusive('\n').count())
        .min()
        .unwrap_or(0);
    let mut start = fewest.saturating_sub(1);
    let mut end = fewest.saturating_sub(1);
    for other in others.iter().map(lines) {
        start = start.min(
            own.iter()
                .zip(&other)
                .take_while(|(one, other)| one == other)
                .count(),
        );
        end = end.min(
            own.iter()
                .rev()
                .zip(other.iter().rev())
                .take_while(|(one, other)| one == other)
                .count(),
        );
    }
    let bytes = |lines: &[String]| {
        Some(lines.concat().len())
            .filter(|&bytes| bytes >= LEAST_BYTES && !others.is_empty())
            .unwrap_or(0)
    };
    (
        bytes(&own[..start]),
        bytes(&own[own.len() - end.min(fewest.saturating_sub(start + 1))..]),
    )
}

impl Results {
    /// A difference in accuracy that few would act on.
    const CLOSE: f64 = 0.02;
    /// Nor is a lane close that may lose more than this share of the reference's right answers.
    const CLOSE_SHARE: f64 = 0.1;

    pub fn new(
        set: TestSet,
        setup: Setup,
        reference: usize,
        quantized_reference: Option<Quantized>,
    ) -> Self {
        let TestSet { tasks, columns } = set;
        Self {
            labels: labels(&tasks, setup.grader),
            copies: copies(&tasks),
            shared: shared(&tasks),
            lanes: Vec::new(),
            tasks,
            columns,
            setup,
            reference,
            quantized_reference,
        }
    }

    /// Grades the lane's answer to its next task.
    pub fn record(&mut self, lane: usize, answer: Completion) {
        let task = &self.tasks[self.lanes[lane].answers.len()];
        let likeliest = answer
            .choices
            .iter()
            .map(|choice| choice.probability)
            .reduce(f64::max);
        let graded = GradedAnswer {
            grade: self.setup.grade(&answer, task, &self.labels),
            ms: (!answer.is_batched).then(|| answer.timing.last_ms(answer.ids.len())),
            confidence: answer.confidence.or(likeliest),
            billed: answer
                .billed_prompt
                .zip(answer.billed_answer)
                .map(Into::into),
            text: calls::shown(&answer),
            stop: answer.stop,
            choices: answer.choices,
            logprobs: answer.logprobs,
        };
        self.lanes[lane].answers.push(graded);
    }

    /// The tasks that every lane has answered. Only these count.
    pub fn answered(&self) -> usize {
        self.lanes
            .iter()
            .map(|lane| lane.answers.len())
            .min()
            .unwrap_or(0)
    }

    pub fn is_complete(&self) -> bool {
        self.answered() == self.tasks.len()
    }

    pub fn is_copy(&self, task: usize) -> bool {
        self.copies[task]
    }

    /// `None` for a task without an expected answer.
    pub fn is_right(&self, lane: usize, task: usize) -> Option<bool> {
        Some(self.lanes[lane].answers[task].grade.as_ref()?.is_right)
    }

    /// Whether a lane that is compared has another grade than the reference.
    pub fn has_flipped(&self, task: usize) -> bool {
        (0..self.lanes.len()).any(|lane| {
            self.is_compared(lane)
                && self.is_right(lane, task) != self.is_right(self.reference, task)
        })
    }

    /// A prompt without the lines that all have, such as a few-shot prompt's examples.
    pub fn own_part(&self, task: usize) -> String {
        let prompt = &self.tasks[task].prompt;
        let (start, end) = self.shared;
        let gap = |bytes| if bytes > 0 { "…" } else { "" };
        [gap(start), &prompt[start..prompt.len() - end], gap(end)].concat()
    }

    pub fn tally(&self, lane: usize) -> Tally {
        let answers = &self.lanes[lane].answers[..self.answered()];
        let median_ms =
            Spread::of(answers.iter().filter_map(|answer| answer.ms)).map(|spread| spread.median);
        let mut tally = Tally {
            median_ms,
            ..Tally::default()
        };
        for (task, answer) in answers.iter().enumerate() {
            tally.changed.extend(
                (answer.text != self.lanes[self.reference].answers[task].text).then_some(task),
            );
            tally
                .cut_short
                .extend(answer.stop.is_cut_short().then_some(task));
            if self.is_copy(task) {
                continue;
            }
            let grade = self.is_right(lane, task);
            tally.graded += usize::from(grade.is_some());
            tally.right += usize::from(grade == Some(true));
            match self.is_right(self.reference, task).zip(grade) {
                Some((true, false)) => tally.broken.push(task),
                Some((false, true)) => tally.mended.push(task),
                _ => {}
            }
            for (path, is_right) in answer.grade.iter().flat_map(|grade| &grade.fields) {
                let at = tally.fields.partition_point(|field| field.0 < *path);
                if tally.fields.get(at).is_none_or(|field| field.0 != *path) {
                    tally.fields.insert(at, (path.clone(), 0, 0));
                }
                tally.fields[at].1 += usize::from(*is_right);
                tally.fields[at].2 += 1;
            }
        }
        tally
    }

    /// Of the rows that are graded by their calls: how many a lane had right, and how many there
    /// are. `None` if there are none.
    pub fn right_calls(&self, lane: usize) -> Option<(usize, usize)> {
        let rows = (0..self.answered()).filter(|&task| !self.is_copy(task));
        let rows: Vec<_> = rows
            .filter(|&task| self.setup.expects_calls(&self.tasks[task]))
            .collect();
        let right = rows
            .iter()
            .filter(|&&task| self.is_right(lane, task) == Some(true));
        (!rows.is_empty()).then(|| (right.count(), rows.len()))
    }

    /// How its answers were graded.
    pub fn grading(&self) -> String {
        const CALLS: &str = "Graded by calls: an answer is right if it calls the expected tools with \
                             the expected arguments, in any order.";
        let graded = || self.tasks.iter().filter(|task| task.is_graded());
        match graded()
            .filter(|task| self.setup.expects_calls(task))
            .count()
        {
            0 => self.setup.grader.sentence(),
            count if count == graded().count() => CALLS.into(),
            _ => format!("{CALLS} {}", self.setup.grader.sentence()),
        }
    }

    pub fn is_compared(&self, lane: usize) -> bool {
        lane != self.reference && !self.lanes[lane].has_same_weights
    }

    /// How a lane's accuracy differs from the reference's, and whether the set is large enough to
    /// tell.
    pub fn verdict(&self, lane: usize) -> Option<String> {
        let Estimate { value, low, high } = self
            .tally(lane)
            .difference()
            .filter(|_| self.is_compared(lane))?;
        let known = self.tally(self.reference).accuracy()?.value;
        let meaning = if high < 0.0 {
            "The set is large enough to tell that it is worse"
        } else if low > 0.0 {
            "The set is large enough to tell that it is better"
        } else if -low > known * Self::CLOSE_SHARE && known * Self::CLOSE_SHARE < Self::CLOSE {
            "The reference has too few answers right to tell anything"
        } else if high.max(-low) <= Self::CLOSE {
            "The set is large enough to tell that they are close"
        } else {
            "The set is too small to tell which is better"
        };
        let [value, low, high] = [value, low, high].map(|share| share * 100.0);
        let [name, reference] = [lane, self.reference].map(|lane| &self.lanes[lane].name);
        Some(format!(
            "{name} against {reference}: {value:+.1} points of accuracy (95%: {low:+.1} to \
             {high:+.1}). {meaning}."
        ))
    }

    pub fn verdicts(&self) -> Vec<String> {
        (0..self.lanes.len())
            .filter_map(|lane| self.verdict(lane))
            .collect()
    }
}

#[cfg(test)]
pub mod tests;
