//! Why a test set's accuracies may not mean what they seem to.

use photofinish_protocol::StopReason;

use crate::grade::is_same;
use crate::{GradedAnswer, Grader, Results, fields};

/// Whether a task is affected, what is then so, and the way out.
type Check = (fn(&Results, usize) -> bool, &'static str, &'static str);

const CHECKS: [Check; 7] = [
    (
        Results::names_several,
        "An answer that names several of the set’s labels passed",
        "Grade by choice to count it as wrong.",
    ),
    (
        Results::lacks_whole_json,
        "An answer ran out of tokens before it had whole JSON",
        "Allow more tokens.",
    ),
    (
        Results::is_wrong_and_cut_short,
        "A wrong answer had been cut short",
        "Allow more tokens, or switch thinking off.",
    ),
    (
        Results::breaks_schema,
        "An answer ended but broke its schema",
        "Say the rule in the prompt.",
    ),
    (
        Results::seeks_object_as_words,
        "An expected object’s values were only looked for as words",
        "Grade by json to check each field.",
    ),
    (
        Results::is_out_of_reach,
        "The expected answer is not among the choices",
        "Spell it as its choice is spelled.",
    ),
    (
        Results::is_copy,
        "An earlier row is repeated",
        "Copies are graded as one row.",
    ),
];

impl Results {
    pub fn warnings(&self) -> Vec<String> {
        let answered = self.answered();
        let warning = |(is_so, what, way_out): Check| {
            let rows: Vec<_> = (0..answered).filter(|&task| is_so(self, task)).collect();
            let line = self.tasks[*rows.first()?].line;
            Some(format!(
                "{what} in {} of {answered} rows, first on line {line}. {way_out}",
                rows.len()
            ))
        };
        let stopped = format!(
            "The run ended after {answered} of {} rows.",
            self.tasks.len()
        );
        (!self.is_complete())
            .then_some(stopped)
            .into_iter()
            .chain(CHECKS.into_iter().filter_map(warning))
            .collect()
    }

    fn in_any(&self, task: usize, is_so: fn(&GradedAnswer) -> bool) -> bool {
        self.lanes.iter().any(|lane| is_so(&lane.answers[task]))
    }

    fn names_several(&self, task: usize) -> bool {
        self.in_any(task, |answer| {
            answer
                .grade
                .as_ref()
                .is_some_and(|grade| grade.names_several)
        })
    }

    fn lacks_whole_json(&self, task: usize) -> bool {
        self.setup.is_json()
            && self.in_any(task, |answer| {
                answer.stop.is_cut_short() && fields::found(&answer.text).is_none()
            })
    }

    /// A model that continues a text seldom ends by itself, so only a chat's answer is expected to.
    fn is_wrong_and_cut_short(&self, task: usize) -> bool {
        let is_chat = self.setup.prompt(&self.tasks[task]).is_chat();
        let is_so = |answer: &GradedAnswer| {
            answer.stop.is_cut_short() && answer.grade.as_ref().is_some_and(|grade| !grade.is_right)
        };
        is_chat && !self.setup.is_json() && self.in_any(task, is_so)
    }

    fn breaks_schema(&self, task: usize) -> bool {
        self.in_any(task, |answer| answer.stop == StopReason::Invalid)
    }

    fn seeks_object_as_words(&self, task: usize) -> bool {
        self.setup.grader == Grader::Contains
            && !self.setup.expects_calls(&self.tasks[task])
            && self.tasks[task]
                .answers()
                .iter()
                .any(|answer| answer.is_object())
    }

    fn is_out_of_reach(&self, task: usize) -> bool {
        let choices = self.setup.choices(&self.tasks[task]);
        let expected = self.tasks[task].answer_texts();
        let is_offered = |expected: &String| choices.iter().any(|choice| is_same(choice, expected));
        !choices.is_empty() && !expected.is_empty() && !expected.iter().any(is_offered)
    }
}
