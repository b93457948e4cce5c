//! The job in hand, and each panel's last finished result, which stays until the next one exists.

use super::race::Race;
use crate::form::Form;
use crate::form::panel::Panel;

#[derive(Default)]
pub struct Outcomes {
    /// The one that runs, or that ended last.
    pub job: Race,
    /// For each panel, at most one that finished and a later one that did not.
    kept: Vec<Race>,
    /// The panel in which the visitor has asked for the latter.
    pub shows_halted: Option<Panel>,
    /// The form's lanes, for a board that has no race yet.
    pub preview: Race,
    /// Whether a race has begun, and not finished, since the last that did.
    is_behind: bool,
}

impl Outcomes {
    pub fn begin(&mut self, job: Race) {
        self.is_behind = self.has_unfinished_race();
        self.shows_halted = self.shows_halted.filter(|_| job.lanes.is_empty());
        let earlier = std::mem::replace(&mut self.job, job);
        if earlier.has_result() {
            self.kept.retain(|kept| {
                kept.panel != earlier.panel || (kept.is_finished && !earlier.is_finished)
            });
            self.kept.push(earlier);
        }
    }

    /// Ends the message of a job that failed or was stopped, once the form has other inputs for it.
    pub fn follow(&mut self, form: &Form) {
        let has_changed = |earlier| !form.changes(earlier, self.job.panel).is_empty();
        if self.job.has_halted() && self.job.typed().is_some_and(has_changed) {
            self.begin(Race::default());
        }
    }

    /// From the oldest.
    fn results(&self, panel: Panel) -> impl DoubleEndedIterator<Item = &Race> {
        self.kept
            .iter()
            .chain([&self.job])
            .filter(move |race| race.panel == panel && race.has_result())
    }

    /// The last finished result, if a run that did not finish has left one since.
    fn overtaken(&self, panel: Panel) -> Option<&Race> {
        self.results(panel)
            .next_back()
            .filter(|latest| latest.has_halted())?;
        self.results(panel).rfind(|race| race.is_finished)
    }

    pub fn has_two(&self, panel: Panel) -> bool {
        self.overtaken(panel).is_some()
    }

    pub fn shown(&self, panel: Panel) -> Option<&Race> {
        let begun = Some(&self.job).filter(|job| job.panel == panel && !job.lanes.is_empty());
        let finished = self
            .overtaken(panel)
            .filter(|_| self.shows_halted != Some(panel));
        finished.or(self.results(panel).next_back()).or(begun)
    }

    /// What the board shows.
    pub fn race(&self) -> &Race {
        self.shown(Panel::Race).unwrap_or(&self.preview)
    }

    pub fn has_unfinished_race(&self) -> bool {
        let is_race = self.job.panel == Panel::Race && self.job.form.is_some();
        if is_race {
            !self.job.is_finished
        } else {
            self.is_behind
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::state::race::tests::form;
    use crate::state::race::tests::{FAST, PAIR, finish, lined, write};
    use crate::state::race::{Event, Phase};

    fn begun(outcomes: &mut Outcomes, seed: &str) {
        outcomes.begin(Race {
            form: Some(Arc::new(form(&[("seed", seed)]))),
            ..lined(&PAIR)
        });
    }

    fn seed_on_show(outcomes: &Outcomes) -> &str {
        &outcomes.race().form.as_ref().unwrap().seed
    }

    #[test]
    fn a_stopped_run_takes_no_finished_result_away_and_can_be_asked_for() {
        let mut outcomes = Outcomes::default();
        for seed in ["1", "2", "3"] {
            begun(&mut outcomes, seed);
            write(&mut outcomes.job, FAST, &[(1, "a", 1.0)]);
            match seed {
                "1" => finish(&mut outcomes.job, &[true]),
                _ => outcomes.job.apply(Event::Entered(Phase::Stopped)),
            }
            assert_eq!(seed_on_show(&outcomes), "1");
        }
        outcomes.shows_halted = Some(Panel::Race);
        outcomes.follow(&form(&[("seed", "4")]));
        assert_eq!(seed_on_show(&outcomes), "3");
    }

    #[test]
    fn a_result_stays_until_its_replacement_exists_and_outlasts_a_failed_one() {
        let mut outcomes = Outcomes::default();
        begun(&mut outcomes, "1");
        write(&mut outcomes.job, FAST, &[(1, "a", 1.0)]);
        finish(&mut outcomes.job, &[true]);
        assert!(!outcomes.has_unfinished_race());
        begun(&mut outcomes, "2");
        assert_eq!(seed_on_show(&outcomes), "1");
        write(&mut outcomes.job, FAST, &[(1, "a", 1.0)]);
        assert_eq!(seed_on_show(&outcomes), "2");
        outcomes
            .job
            .apply(Event::Entered(Phase::Failed("lost".into())));
        assert_eq!(seed_on_show(&outcomes), "1");

        outcomes.follow(&form(&[("seed", "2"), ("set", "no input of a race")]));
        assert_eq!(outcomes.job.phase, Phase::Failed("lost".into()));
        outcomes.follow(&form(&[("seed", "3")]));
        assert_eq!(
            (&outcomes.job.phase, seed_on_show(&outcomes)),
            (&Phase::Idle, "1")
        );
        assert!(outcomes.has_unfinished_race());
    }
}
