//! The run that a lab shows before it has run here. `scripts/record.js` makes the files.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::browser::saved_race::describe_device;
use crate::state::gist::Gist;
use crate::state::race::Race;
use crate::views::console::Console;

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("recordings/", $name, ".json")))),*]
    };
}

/// An estimate has none, since it has figures from the start. That of the race has only its gist.
pub const FILES: [(&str, &str); 11] = files!(
    "race",
    "speculation",
    "batching",
    "best-of",
    "refine",
    "routing",
    "experts",
    "diffusion",
    "best-file",
    "distill",
    "finetune"
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording<T> {
    device: String,
    /// Such as `2027-01-04`.
    day: String,
    run_with: String,
    pub gist: Gist,
    pub findings: T,
}

impl<T> Recording<T> {
    pub fn of(race: &Race, gist: Gist, findings: T) -> Self {
        let now = String::from(js_sys::Date::new_0().to_iso_string());
        Self {
            device: describe_device(),
            day: now.split('T').take(1).collect(),
            run_with: race.run_with().unwrap_or_default(),
            gist,
            findings,
        }
    }

    pub fn provenance(&self) -> String {
        format!("Made in {} on {}. {}", self.device, self.day, self.run_with)
    }
}

pub fn read<T: DeserializeOwned>(name: &str) -> Option<Recording<T>> {
    let (_, json) = FILES.into_iter().find(|file| file.0 == name)?;
    serde_json::from_str(json).ok()
}

/// Leaves it where the script looks: in a property of the element that the page is drawn in.
pub fn offer<T: Serialize>(console: Console, recording: &Recording<T>) -> Option<()> {
    let json = serde_json::to_string(recording).ok()?;
    let set = js_sys::Reflect::set(&console.root(), &"labRecording".into(), &json.into());
    set.ok().map(drop)
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;
    use crate::labs::result::Telling;
    use crate::labs::{
        batching, best_file, best_of, diffusion, distill, experts, finetune, refine, routing,
        speculation,
    };

    fn check<T: DeserializeOwned>(name: &str, telling: &Telling<T>) {
        let stale = format!("Run `node scripts/record.js {name}`");
        let recording = read::<T>(name).expect(&stale);
        let gist = (telling.gist)(&recording.findings);
        assert_eq!(gist, Some(recording.gist), "{stale}");
    }

    #[test]
    fn each_recording_is_read_and_told_as_a_run_of_today_would_be() {
        check("speculation", &speculation::TELLING);
        check("batching", &batching::TELLING);
        check("best-of", &best_of::TELLING);
        check("refine", &refine::TELLING);
        check("routing", &routing::TELLING);
        check("experts", &experts::TELLING);
        check("diffusion", &diffusion::TELLING);
        check("best-file", &best_file::TELLING);
        check("distill", &distill::TELLING);
        check("finetune", &finetune::TELLING);
        assert!(read::<IgnoredAny>("race").is_some());
    }
}
