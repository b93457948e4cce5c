//! Invented examples that the seeded models can learn, and a task model made from them.

use photofinish_engine::conformance::fixtures;
use serde_json::{Value, json};

use crate::user::User;

pub const LABELS: [&str; 3] = ["calm", "rough", "storm"];
const CUES: [&str; 3] = ["still grey", "wind", "yellow coat"];
const FILLERS: [&str; 8] = ["the", "and", "she", "had", "when", "then", "there", "with"];

pub fn bert() -> String {
    fixtures().join("tiny-bert").display().to_string()
}

/// Each is different, and has the cue of its label.
pub fn message(row: usize) -> String {
    let [first, second, last] = [3, 24, 192].map(|period| FILLERS[row / period % FILLERS.len()]);
    format!("{first} {second} {} {last}", CUES[row % 3])
}

pub fn label_of(message: &str) -> &'static str {
    LABELS[CUES.iter().position(|cue| message.contains(cue)).unwrap()]
}

pub fn table(rows: impl Iterator<Item = usize>) -> String {
    let line = |row| format!("{},{}\n", message(row), LABELS[row % 3]);
    "text,label\n".to_owned() + &rows.map(line).collect::<String>()
}

/// A label, and a number that only every other message has.
pub fn with_fields(rows: impl Iterator<Item = usize>) -> String {
    let line = |row: usize| {
        let hour = row.is_multiple_of(2).then_some(10 + row);
        let sequel = hour.map(|hour| format!(" at {hour}")).unwrap_or_default();
        let expected = json!({"sea": LABELS[row % 3], "hour": hour});
        json!({"prompt": message(row) + &sequel, "expected": expected}).to_string() + "\n"
    };
    rows.map(line).collect()
}

/// Writes `task.gguf`, and 30 other rows as `test.csv`. Returns what the run prints.
pub fn make_task(user: &User) -> Value {
    user.write("set.csv", &table(0..300));
    user.write("test.csv", &table(300..330));
    user.json(
        "finetune --set set.csv --out task.gguf --json --model",
        &bert(),
    )
}
