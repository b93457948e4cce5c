//! The race and each lab are places that share one form. Only a few of its fields belong to a
//! place.

use crate::form::Form;
use crate::form::lanes::LaneForm;

/// A place's own fields. In a lab, an empty one stands for the lab's usual value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// `None` is the race.
    pub lab: Option<String>,
    pub lanes: Vec<LaneForm>,
    pub reference: usize,
    pub max_tokens: String,
    pub temperature: String,
    pub uses_prompt: bool,
    pub fault: Option<String>,
}

impl Form {
    /// Without what the lab suggested, which may not suit the form by the time that the visitor
    /// comes back.
    pub fn place(&self) -> Place {
        fn own<T: Clone + Default + PartialEq>(value: &T, usual: &T) -> T {
            if value == usual {
                T::default()
            } else {
                value.clone()
            }
        }
        Place {
            lab: self.lab.clone(),
            lanes: own(&self.lanes, &self.usual.lanes),
            reference: self.reference,
            max_tokens: own(&self.max_tokens, &self.usual.max_tokens),
            temperature: own(&self.temperature, &self.usual.temperature),
            uses_prompt: self.uses_prompt,
            fault: self.fault.clone(),
        }
    }

    fn enter(&mut self, place: Place) {
        Place {
            lab: self.lab,
            lanes: self.lanes,
            reference: self.reference,
            max_tokens: self.max_tokens,
            temperature: self.temperature,
            uses_prompt: self.uses_prompt,
            fault: self.fault,
        } = place;
    }

    /// Puts this place's fields aside, and takes up the other's.
    pub fn turn_to(&mut self, lab: Option<String>) {
        if lab == self.lab {
            return;
        }
        let earlier = self
            .elsewhere
            .iter()
            .position(|place| place.lab == lab)
            .map(|at| self.elsewhere.remove(at));
        let fresh =
            || Self::from_link(|name| lab.clone().filter(|_| name == "lab"), Vec::new()).place();
        self.elsewhere.push(self.place());
        self.enter(earlier.unwrap_or_else(fresh));
        self.usual = Place::default();
        self.given.clear();
    }

    /// Fills in a lab's usual values, wherever the visitor has not chosen others.
    pub fn suggest(&mut self, usual: Place) {
        let mut place = self.place();
        if place.lanes.is_empty() {
            place.lanes = usual.lanes.clone();
            place.reference = usual.reference;
        }
        for (own, usual) in [
            (&mut place.max_tokens, &usual.max_tokens),
            (&mut place.temperature, &usual.temperature),
        ] {
            if own.is_empty() {
                own.clone_from(usual);
            }
        }
        self.enter(place);
        self.usual = usual;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::form::tests::form;

    #[test]
    fn each_place_keeps_its_lanes_and_all_share_the_rest() {
        let mut shared = form(&[
            ("preset", "ladder"),
            ("max-tokens", "9"),
            ("model", "gpt2"),
            ("set", "a"),
        ]);
        let race = shared.place();
        let usual = |lanes| Place {
            max_tokens: "8".into(),
            ..form(&[("lab", "x"), ("lanes", lanes)]).place()
        };
        shared.turn_to(Some("x".into()));
        shared.suggest(usual("int8"));
        assert_eq!(
            (
                shared.lanes.len(),
                &shared.max_tokens[..],
                &shared.model[..],
                &*shared.set
            ),
            (1, "8", "gpt2", "a")
        );
        shared.max_tokens = "5".into();
        shared.turn_to(None);
        assert_eq!(shared.place(), race);
        shared.turn_to(Some("x".into()));
        shared.suggest(usual("int4"));
        assert_eq!(
            (&shared.lanes, &shared.max_tokens[..]),
            (&usual("int4").lanes, "5")
        );
    }
}
