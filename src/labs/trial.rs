//! Several ways to answer, run on a test set. A prompt counts once all of them have answered it.

use std::cmp::Ordering;

use leptos::prelude::*;
use photofinish_client::Interruption;
use photofinish_protocol::requests::CheckRows;
use photofinish_protocol::{CompletionRequest, Estimate, News, Note, Picker, SetRow, Strategy};
use photofinish_tasks::{Setup, Task, labels};

use super::asking::mean;
use super::asking::write;
use super::experiment::Experiment;
use crate::figures;
use crate::runner::LaneSet;
use crate::state::findings::answer::LabAnswer;
use crate::state::findings::trial::{Graded, Scene, Trial};
use crate::state::gist::{Gist, capitalized};
use crate::state::race::Event;
use crate::views::scatter::{Point, Series, legend, scatter};
use crate::views::table::{table, texts};

/// A routing lane hands over everything at this threshold, without writing, so its strong lane
/// answers alone.
pub const PARTNER_ALONE: Strategy = Strategy::Route {
    threshold: 1.0,
    per_token: false,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    pub right: usize,
    pub all: usize,
    /// For an answer.
    pub ms: f64,
}

impl Scene {
    fn hear(&mut self, news: News) {
        let (samples, notes) = match news {
            News::Tokens(tokens) => {
                let is_strong = self.is_handing_over;
                self.is_handing_over &= !self.is_per_token;
                let pieces = tokens.into_iter().map(|token| (token.text, is_strong));
                return self.answer.extend(pieces);
            }
            News::Noted(Note::HandedOver) => return self.is_handing_over = true,
            News::Noted(Note::Sampled(samples)) => (Some(samples), None),
            News::Noted(Note::Wrote(notes)) => (None, Some(notes)),
            _ => return,
        };
        let earlier = self
            .rounds
            .pop_if(|round| round.1.is_none())
            .unwrap_or_default();
        self.rounds.push((samples.unwrap_or(earlier.0), notes));
    }
}

/// The scene follows the way at `shown`.
pub async fn run(
    lanes: &LaneSet<'_>,
    experiment: &Experiment,
    ways: Vec<(String, Strategy)>,
    shown: usize,
) -> Result<(), Interruption> {
    notify_of_what_is_left_out(lanes, experiment);
    let Experiment { setup, tasks, .. } = experiment;
    let set_labels = labels(tasks, setup.grader);
    let all = ways.clone();
    lanes.sketch(|trial: &mut Trial| trial.ways = all);
    for (index, task) in tasks.iter().enumerate() {
        lanes.emit(Event::Advanced(index, tasks.len()));
        let labels = setup.labels_for(task, &set_labels);
        let mut row = Vec::new();
        for (way, (_, strategy)) in ways.iter().enumerate() {
            let strategy = with_grader(strategy.clone(), setup, task, labels);
            let request = CompletionRequest {
                strategy,
                prompt: setup.prompt(task),
                ..experiment.request(lanes, "")
            };
            let checked = SetRow {
                request: request.clone(),
                has_own_choices: false,
                ..setup.row(task)
            };
            lanes.ask_quietly(0, CheckRows(vec![checked])).await?;
            let answer = if way == shown {
                write_on_stage(lanes, task, request).await?
            } else {
                write(lanes, request, &drop).await?
            };
            let is_right = setup
                .grader
                .grade(&answer.text, task, labels)
                .is_some_and(|grade| grade.is_right);
            row.push(Graded { is_right, answer });
        }
        lanes.find(|trial: &mut Trial| trial.rows.push(row));
    }
    Ok(())
}

fn notify_of_what_is_left_out(lanes: &LaneSet<'_>, experiment: &Experiment) {
    if experiment.ungraded > 0 {
        let prompts = figures::count(experiment.ungraded, "prompt");
        lanes.notify(format!(
            "This leaves out {prompts} without an expected answer."
        ));
    }
    if let Some(sentence) = &experiment.columns {
        lanes.notify(sentence.clone());
    }
    if experiment.copies > 0 {
        lanes.notify(format!(
            "This leaves out {} that only repeat another.",
            figures::count(experiment.copies, "row")
        ));
    }
    if experiment.tasks.iter().any(|task| !task.choices.is_empty()) {
        lanes.notify("A lab writes its answers, so a row’s choices are not scored.".into());
    }
}

/// A checker grades as the set does.
fn with_grader(mut strategy: Strategy, setup: &Setup, task: &Task, labels: &[String]) -> Strategy {
    if let Strategy::BestOf {
        picker: picker @ Picker::Checker(_),
        ..
    } = &mut strategy
    {
        *picker = Picker::Grader {
            name: setup.grader.name().into(),
            expected: task.expected.to_string(),
            labels: labels.to_vec(),
        };
    }
    strategy
}

/// Like `write`, and the scene follows it.
async fn write_on_stage(
    lanes: &LaneSet<'_>,
    task: &Task,
    request: CompletionRequest,
) -> Result<LabAnswer, Interruption> {
    let scene = Scene {
        prompt: task.prompt.clone(),
        expected: task.expected_text(),
        is_per_token: matches!(
            request.strategy,
            Strategy::Route {
                per_token: true,
                ..
            }
        ),
        ..Scene::default()
    };
    lanes.sketch(|trial: &mut Trial| trial.scene = scene);
    write(lanes, request, &|news| {
        lanes.sketch(|trial: &mut Trial| trial.scene.hear(news))
    })
    .await
}

impl Score {
    /// Each row gives whether it is right, and how long it took.
    pub fn of(rows: &[&[Graded]], judge: impl Fn(&[Graded]) -> (bool, f64)) -> Self {
        Self {
            right: rows.iter().filter(|row| judge(row).0).count(),
            all: rows.len(),
            ms: mean(rows, |row| judge(row).1),
        }
    }

    pub fn of_way(rows: &[&[Graded]], way: usize) -> Self {
        Self::of(rows, |row| {
            (row[way].is_right, row[way].answer.served.last_ms)
        })
    }

    /// Its count of right answers, before what it is compared with.
    pub fn beside(self, other: Self) -> String {
        match self.right.abs_diff(other.right) {
            0 => "as many as".to_owned(),
            more if self.right > other.right => format!("{more} more than"),
            fewer => format!("{fewer} fewer than"),
        }
    }

    pub fn point(self, label: &str) -> Point {
        Point {
            x: self.ms,
            y: 100.0 * self.right as f64 / self.all as f64,
            label: label.into(),
            ..Point::default()
        }
    }
}

/// How much of something a way takes beside another, such as "2.1× the time".
pub fn share_of(ours: f64, theirs: f64, what: &str) -> String {
    match figures::ratio(ours, theirs) {
        None if ours != theirs => format!("{} {what}", if ours > theirs { "more" } else { "less" }),
        Some(ratio @ 1.05..) => format!("{ratio:.1}× the {what}"),
        Some(ratio @ ..0.95) => format!("{} of the {what}", figures::percent(ratio)),
        _ => format!("about the same {what}"),
    }
}

impl Trial {
    pub fn all_rows(&self) -> Vec<&[Graded]> {
        self.rows.iter().map(Vec::as_slice).collect()
    }

    /// A sentence after a space, if two ways differ by no more than chance could make them.
    pub fn doubt(&self, way: usize, other: usize) -> &'static str {
        let ahead = |one: usize, other: usize| {
            self.rows
                .iter()
                .filter(|row| row[one].is_right && !row[other].is_right)
                .count()
        };
        let Estimate { value, low, high } =
            Estimate::paired(ahead(way, other), ahead(other, way), self.rows.len());
        if value != 0.0 && (low..=high).contains(&0.0) {
            " The set is too small to tell that from chance."
        } else {
            ""
        }
    }

    /// Answers whether `way` beats `other`. `names` are theirs within a sentence.
    pub fn gist(&self, [way, other]: [usize; 2], [name, other_name]: [&str; 2]) -> Option<Gist> {
        if self.without_evidence().is_some() {
            return None;
        }
        let [ours, theirs] = [way, other].map(|way| Score::of_way(&self.all_rows(), way));
        let (answer, standing) = match ours.right.cmp(&theirs.right) {
            Ordering::Equal => ("No", "as often as"),
            _ if !self.doubt(way, other).is_empty() => ("Not clearly", "about as often as"),
            Ordering::Greater => ("Yes", "more often than"),
            Ordering::Less => ("No", "less often than"),
        };
        let time = share_of(ours.ms, theirs.ms, "time");
        Some(Gist {
            headline: format!("{answer}. {name} was right {standing} {other_name}, in {time}."),
            gain: format!(
                "{} of {} right, against {}",
                ours.right, ours.all, theirs.right
            ),
            cost: capitalized(&format!("{time} of {other_name}")),
        })
    }

    /// What to say in place of a comparison, if there is nothing to compare.
    pub fn without_evidence(&self) -> Option<String> {
        let prompts = figures::count(self.rows.len(), "prompt");
        let has_right = self.rows.iter().flatten().any(|graded| graded.is_right);
        let nothing = format!(
            "On {prompts}, no way got an answer right, so none is ahead. Try a stronger model or \
             an easier set."
        );
        (!has_right).then(|| {
            if self.rows.is_empty() {
                String::new()
            } else {
                nothing
            }
        })
    }

    /// `words` are what the parallel texts and the notes are called.
    pub fn scene(&self, words: [&'static str; 2]) -> AnyView {
        let Scene {
            prompt,
            expected,
            rounds,
            answer,
            ..
        } = &self.scene;
        let mut lines = vec![("Prompt", vec![prompt]), ("Expected", vec![expected])];
        for (samples, notes) in rounds {
            lines.extend([
                (words[0], samples.iter().collect()),
                (words[1], notes.iter().collect()),
            ]);
        }
        let piece = |(text, is_strong): &(String, bool)| {
            view! { <span class:own=*is_strong>{text.replace('\n', "↵")}</span> }
        };
        let has_handed_over = answer.iter().any(|piece| piece.1);
        let legend = has_handed_over.then(|| {
            view! { <p class="hint">"The strong lane wrote "<span class="own">"this"</span>"."</p> }
        });
        let line = |(name, texts): (&'static str, Vec<&String>)| {
            view! {
                <dt>{name}</dt>
                <dd>
                    {texts
                        .into_iter()
                        .map(|text| view! { <bdi>{text.replace('\n', "↵")}" "</bdi> })
                        .collect_view()}
                </dd>
            }
        };
        let lines = lines
            .into_iter()
            .filter(|line| !line.1.is_empty())
            .map(line)
            .collect_view();
        view! {
            <div class="scene" role="group" aria-label="The prompt in hand" tabindex="0">
                <dl>
                    {lines} <dt>"Answer"</dt>
                    <dd>
                        <bdi>{answer.iter().map(piece).collect_view()}" "</bdi>
                        {legend}
                    </dd>
                </dl>
            </div>
        }
        .into_any()
    }
}

pub fn accuracy_plot(series: &[Series]) -> AnyView {
    let plot = scatter(
        ("Milliseconds for an answer", figures::significant),
        ("Right answers, %", figures::significant),
        series,
    );
    view! { <figure>{plot}{legend(series)}</figure> }.into_any()
}

/// Each row has a name, its score, and a cell for each of `more`.
pub fn scoreboard(
    label: &'static str,
    more: &[&str],
    rows: Vec<(String, Score, Vec<String>)>,
) -> AnyView {
    let cells = |(name, Score { right, all, ms }, more): (String, Score, Vec<String>)| {
        let interval = figures::interval(Estimate::share(right, all), figures::percent);
        texts(
            [
                name,
                format!("{right} of {all}"),
                interval,
                figures::duration(ms),
            ]
            .into_iter()
            .chain(more),
        )
    };
    let rows: Vec<_> = rows
        .into_iter()
        .filter(|row| row.1.all > 0)
        .map(cells)
        .collect();
    let headings = [
        &[label, "Right", "95% interval", "Time for an answer"],
        more,
    ]
    .concat();
    (!rows.is_empty())
        .then(|| table(label, &headings, rows))
        .into_any()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Each way has a `1` or a `0` for each prompt, and its milliseconds for an answer.
    pub fn trial(ways: Vec<(String, Strategy)>, outcomes: &[(&str, f64)]) -> Trial {
        let graded = |prompt: usize, &(marks, ms): &(&str, f64)| {
            let mut answer = LabAnswer::default();
            answer.served.first_ms = ms / 2.0;
            answer.served.last_ms = ms;
            answer.work.total_tokens = ms as usize;
            Graded {
                answer,
                is_right: marks.as_bytes()[prompt] == b'1',
            }
        };
        let rows = (0..outcomes[0].0.len())
            .map(|prompt| outcomes.iter().map(|way| graded(prompt, way)).collect());
        Trial {
            ways,
            rows: rows.collect(),
            scene: Scene::default(),
        }
    }

    #[test]
    fn a_share_makes_sense_at_ties_zeros_and_extremes() {
        assert_eq!(
            [
                (2.1, 1.0),
                (1.0, 1.0),
                (0.0, 0.0),
                (1.0, 0.0),
                (1.0, 50.0),
                (1.0, 1e6)
            ]
            .map(|(ours, theirs)| share_of(ours, theirs, "time")),
            [
                "2.1× the time",
                "about the same time",
                "about the same time",
                "more time",
                "2.0% of the time",
                "< 0.1% of the time"
            ]
        );
    }
}
