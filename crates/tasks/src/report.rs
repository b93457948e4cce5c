//! The report that `<photo-finish report>` shows: stored format version 1. `www/embed/report.js`
//! reads it.
//!
//! Its parameters are those of a link, so that a reader can run the same test on the page's own
//! form.

use photofinish_protocol::{Message, Prompt};
use serde_json::{Value, json};

use crate::export::{confusion, interval};
use crate::{Results, Routed, Task};

const FORMAT: &str = "photofinish-report";
const VERSION: u32 = 1;

fn routed(row: Routed) -> Value {
    json!({
        "threshold": row.threshold,
        "handedOver": row.handed_over,
        "accuracy": row.accuracy,
        "meanMs": row.mean_ms,
        "cost": row.cost,
    })
}

impl Results {
    /// `lanes` are the parameters that name them, and `notes` what else the reader should know.
    pub fn to_report(
        &self,
        recorded_at: &str,
        device: &str,
        lanes: Vec<(&str, String)>,
        notes: &[String],
    ) -> Value {
        let lane = |lane: usize| {
            let own = &self.lanes[lane];
            let tally = self.tally(lane);
            let count = |tasks: &[usize]| self.is_compared(lane).then_some(tasks.len());
            json!({
                "name": own.name,
                "right": tally.right,
                "graded": tally.graded,
                "accuracy": tally.accuracy().map(interval),
                "fields": tally.fields.iter().map(|(name, right, graded)| json!({"name": name, "right": right, "graded": graded})).collect::<Value>(),
                "turnedWrong": count(&tally.broken),
                "turnedRight": count(&tally.mended),
                "weightBytes": own.weight_bytes,
                "medianMs": tally.median_ms,
                "isHosted": own.is_hosted(),
                "fileBytes": own.file_bytes,
                "cost": self.cost(lane),
                "confusions": self.confusions(lane).into_iter().map(confusion).collect::<Value>(),
                "routing": self.routing(lane).into_iter().map(routed).collect::<Value>(),
            })
        };
        let flip = |task: usize| {
            let answer = |lane: usize| json!({"text": self.lanes[lane].answers[task].text, "right": self.is_right(lane, task)});
            let answers: Value = (0..self.lanes.len()).map(answer).collect();
            json!({"prompt": self.own_part(task), "expected": self.tasks[task].expected_text(), "answers": answers})
        };
        let rounded = self
            .quantized_reference
            .as_ref()
            .map(|quantized| quantized.warning());
        json!({
            "format": FORMAT,
            "version": VERSION,
            "recordedAt": recorded_at,
            "device": device,
            "grader": self.setup.grader.name(),
            "verdict": self.verdicts(),
            "notes": ([&[self.grading()], rounded.as_slice(), &self.warnings(), notes].concat()),
            "reference": self.reference,
            "lanes": (0..self.lanes.len()).map(lane).collect::<Value>(),
            "flips": (0..self.answered()).filter(|&task| self.has_flipped(task) && !self.is_copy(task)).map(flip).collect::<Value>(),
            "parameters": ([lanes, self.parameters()].concat()),
        })
    }

    fn parameters(&self) -> Vec<(&'static str, String)> {
        let setup = &self.setup;
        let sampling = self.setup.sampling;
        // Each chat is written whole, since the form has no field for the turns that go before a
        // row.
        let row = |task: &Task| {
            let mut row = json!({"expected": task.expected, "choices": task.choices});
            match setup.prompt(task) {
                Prompt::Chat { messages, .. } => {
                    row["messages"] = messages.iter().map(Message::to_openai).collect()
                }
                _ => row["prompt"] = json!(task.prompt),
            }
            if let Some(tools) = setup.tools_for(task) {
                row["tools"] = tools.definitions().unwrap_or_default().into();
            }
            format!("{row}\n")
        };
        let list = |texts: &[String]| (!texts.is_empty()).then(|| json!(texts).to_string());
        let all = [
            (
                "chat",
                (setup.is_chat || setup.skips_thinking)
                    .then(|| if setup.is_chat { "on" } else { "off" }.into()),
            ),
            ("thinking", setup.skips_thinking.then(|| "off".into())),
            ("stop", list(&setup.constraints.stop)),
            ("choices", list(&setup.constraints.choices)),
            ("schema", setup.constraints.schema.clone()),
            ("grade", Some(setup.grader.name().into())),
            (
                "answer-tokens",
                setup.max_tokens.map(|tokens| tokens.to_string()),
            ),
            ("sampled", Some("on".into())),
            ("temperature", Some(sampling.temperature.to_string())),
            ("top-k", Some(sampling.top_k.to_string())),
            ("top-p", Some(sampling.top_p.to_string())),
            (
                "repetition-penalty",
                Some(sampling.repetition_penalty.to_string()),
            ),
            ("seed", Some(sampling.seed.to_string())),
            ("set", Some(self.tasks.iter().map(row).collect())),
        ];
        all.into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}
