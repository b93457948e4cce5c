//! The lanes' answers to a test set, what they add up to, and their export.

use photofinish_protocol::{BackendKind, Estimate, Precision, Quantized};
use serde_json::{Value, json};

use crate::Task;
use crate::grade::is_right;

#[derive(Clone, Debug, PartialEq)]
pub struct LaneAnswers {
    pub name: String,
    pub model: String,
    pub precision: Precision,
    pub backend: BackendKind,
    /// Whether it decodes the reference's own quantized weights in the same way, so that its flips say nothing.
    pub has_same_weights: bool,
    /// One for each task so far.
    pub answers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    pub tasks: Vec<Task>,
    pub lanes: Vec<LaneAnswers>,
    pub reference: usize,
    pub quantized_reference: Option<Quantized>,
}

/// One lane's answers, summed up. The lists hold indices of tasks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// The answered tasks that have an expected answer.
    pub graded: usize,
    pub right: usize,
    /// Right in the reference, and wrong here.
    pub broken: Vec<usize>,
    /// Wrong in the reference, and right here.
    pub mended: Vec<usize>,
    /// Not the reference's very text.
    pub changed: Vec<usize>,
}

impl Tally {
    pub fn accuracy(&self) -> Option<Estimate> {
        (self.graded > 0).then(|| Estimate::share(self.right, self.graded))
    }

    /// Its accuracy less the reference's.
    fn difference(&self) -> Option<Estimate> {
        (self.graded > 0).then(|| Estimate::paired(self.mended.len(), self.broken.len(), self.graded))
    }
}

impl Results {
    const VERSION: u32 = 1;
    /// A difference in accuracy that few would act on.
    const CLOSE: f64 = 0.02;

    /// The tasks that every lane has answered. Only these count.
    pub fn answered(&self) -> usize {
        self.lanes.iter().map(|lane| lane.answers.len()).min().unwrap_or(0)
    }

    /// `None` for a task without an expected answer.
    pub fn is_right(&self, lane: usize, task: usize) -> Option<bool> {
        Some(is_right(&self.lanes[lane].answers[task], self.tasks[task].expected.as_ref()?))
    }

    pub fn tally(&self, lane: usize) -> Tally {
        let mut tally = Tally::default();
        for task in 0..self.answered() {
            let grade = self.is_right(lane, task);
            tally.graded += usize::from(grade.is_some());
            tally.right += usize::from(grade == Some(true));
            if self.lanes[lane].answers[task] != self.lanes[self.reference].answers[task] {
                tally.changed.push(task);
                match self.is_right(self.reference, task).zip(grade) {
                    Some((true, false)) => tally.broken.push(task),
                    Some((false, true)) => tally.mended.push(task),
                    _ => {}
                }
            }
        }
        tally
    }

    pub fn is_compared(&self, lane: usize) -> bool {
        lane != self.reference && !self.lanes[lane].has_same_weights
    }

    /// How a lane's accuracy differs from the reference's, and whether the set is large enough to tell.
    pub fn verdict(&self, lane: usize) -> Option<String> {
        let Estimate { value, low, high } = self.tally(lane).difference().filter(|_| self.is_compared(lane))?;
        let meaning = if high < 0.0 {
            "The set is large enough to tell that it is worse"
        } else if low > 0.0 {
            "The set is large enough to tell that it is better"
        } else if high.max(-low) <= Self::CLOSE {
            "The set is large enough to tell that they are close"
        } else {
            "The set is too small to tell which is better"
        };
        let [value, low, high] = [value, low, high].map(|share| share * 100.0);
        let [name, reference] = [lane, self.reference].map(|lane| &self.lanes[lane].name);
        Some(format!(
            "{name} against {reference}: {value:+.1} points of accuracy (95%: {low:+.1} to {high:+.1}). {meaning}."
        ))
    }

    pub fn to_json(&self) -> Value {
        let lanes = self.lanes.iter().enumerate().map(|(index, lane)| {
            let tally = self.tally(index);
            let difference = tally.difference().filter(|_| self.is_compared(index));
            json!({
                "model": lane.model,
                "precision": lane.precision,
                "backend": lane.backend,
                "graded": tally.graded,
                "right": tally.right,
                "accuracy": tally.accuracy().map(|accuracy| accuracy.value),
                "difference": difference.map(|Estimate { value, low, high }| json!({"value": value, "low": low, "high": high})),
                "right_to_wrong": tally.broken,
                "wrong_to_right": tally.mended,
                "changed": tally.changed,
                "same_weights": lane.has_same_weights,
            })
        });
        let tasks = self.tasks[..self.answered()].iter().enumerate().map(|(index, task)| {
            let answers: Vec<_> = self.lanes.iter().map(|lane| &lane.answers[index]).collect();
            let right: Vec<_> = (0..self.lanes.len()).map(|lane| self.is_right(lane, index)).collect();
            json!({"prompt": task.prompt, "expected": task.expected, "answers": answers, "right": right})
        });
        let (lanes, tasks): (Value, Value) = (lanes.collect(), tasks.collect());
        json!({
            "version": Self::VERSION,
            "reference": self.reference,
            "quantized_reference": self.quantized_reference.as_ref().map(Quantized::to_json),
            "lanes": lanes,
            "tasks": tasks,
        })
    }

    /// A row for each task. The byte-order mark makes Excel read it as UTF-8.
    pub fn to_csv(&self) -> String {
        let mut header = vec!["prompt".to_owned(), "expected".to_owned()];
        header
            .extend(self.lanes.iter().flat_map(|lane| ["answer", "right"].map(|what| format!("{} {what}", lane.name))));
        let rows = self.tasks[..self.answered()].iter().enumerate().map(|(index, task)| {
            let mut row = vec![task.prompt.clone(), task.expected.clone().unwrap_or_default()];
            for (lane, LaneAnswers { answers, .. }) in self.lanes.iter().enumerate() {
                let grade = self.is_right(lane, index).map_or("", |is_right| if is_right { "yes" } else { "no" });
                row.extend([answers[index].clone(), grade.to_owned()]);
            }
            row
        });
        let line = |row: Vec<String>| row.iter().map(|text| cell(text)).collect::<Vec<_>>().join(",") + "\r\n";
        std::iter::once("\u{feff}".to_owned()).chain(std::iter::once(header).chain(rows).map(line)).collect()
    }
}

/// A quoted cell. An apostrophe keeps a spreadsheet from running it as a formula, also where the spreadsheet
/// splits at semicolons or tabs and so overlooks the quotes.
fn cell(text: &str) -> String {
    let (mut cell, mut may_start) = (String::from('"'), true);
    for character in text.chars() {
        if may_start && "=+-@＝＋－＠".contains(character) {
            cell.push('\'');
        }
        cell.extend(std::iter::repeat_n(character, if character == '"' { 2 } else { 1 }));
        may_start = ";\t\r\n".contains(character) || (may_start && (character.is_whitespace() || character == '"'));
    }
    cell + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results() -> Results {
        let lane = |precision: Precision, answers: &[&str]| LaneAnswers {
            name: precision.to_string(),
            model: "m".into(),
            precision,
            backend: BackendKind::Cpu,
            has_same_weights: false,
            answers: answers.iter().map(|answer| answer.to_string()).collect(),
        };
        Results {
            tasks: crate::parse("", "prompt,expected\na,1\nb,2\nc,3\n=d,\ne,5").unwrap(),
            lanes: vec![
                lane(Precision::Int4, &["0", "2", "3!", " -\"x\";@y", "5"]),
                lane(Precision::F32, &["1", "0", "3", "z"]),
            ],
            reference: 1,
            quantized_reference: None,
        }
    }

    #[test]
    fn flips_are_counted_both_ways_over_what_all_lanes_answered() {
        let known = Tally { graded: 3, right: 2, broken: vec![0], mended: vec![1], changed: vec![0, 1, 2, 3] };
        assert_eq!(results().tally(0), known);
        let json = results().to_json();
        assert_eq!((&json["lanes"][1]["accuracy"], &json["lanes"][1]["changed"]), (&json!(2.0 / 3.0), &json!([])));
        assert_eq!(
            json["tasks"][0],
            json!({"prompt": "a", "expected": "1", "answers": ["0", "1"], "right": [false, true]})
        );
    }

    #[test]
    fn a_difference_has_a_paired_interval_and_a_plain_word() {
        let verdict = |mended: usize, broken: usize, count: usize| {
            let mut results = results();
            results.tasks = vec![results.tasks[0].clone(); count];
            for (lane, wrong) in results.lanes.iter_mut().zip([0..broken, broken..broken + mended]) {
                lane.answers = (0..count).map(|task| u8::from(!wrong.contains(&task)).to_string()).collect();
            }
            assert!(results.verdict(1).is_none() && results.to_json()["lanes"][1]["difference"].is_null());
            results.verdict(0).unwrap()
        };
        // (−8 ± 1.96 √(13 − 64 / 102)) / 102
        assert_eq!(
            verdict(2, 10, 100),
            "int4 against f32: -8.0 points of accuracy (95%: -14.6 to -1.1). The set is large enough to tell that it is worse."
        );
        assert!(verdict(10, 2, 100).ends_with("it is better."));
        assert!(verdict(0, 0, 40).ends_with("(95%: -4.7 to +4.7). The set is too small to tell which is better."));
        assert!(verdict(3, 4, 1000).ends_with("they are close."));
    }

    #[test]
    fn no_exported_cell_is_a_formula() {
        let csv = results().to_csv();
        let lines: Vec<_> = csv.lines().collect();
        assert_eq!(
            lines[0],
            "\u{feff}\"prompt\",\"expected\",\"int4 answer\",\"int4 right\",\"f32 answer\",\"f32 right\""
        );
        assert_eq!(lines[1], r#""a","1","0","no","1","yes""#);
        assert_eq!(lines[4..], [r#""'=d",""," '-""x"";'@y","","z","""#]);
    }
}
