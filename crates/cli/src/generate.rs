//! `photofinish generate`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::{Completion, CompletionRequest, Device, Error, Listener, Silent};
use photofinish_protocol::{ScoredChoice, StopReason, StreamedToken, ToolCall};
use photofinish_tasks::Task;

use crate::arguments::Generate;
use crate::session;
use crate::terminal::{escaped, print};

const USUAL_TOKENS: usize = 64;
/// A call that is cut short is of no use.
const TOKENS_WITH_TOOLS: usize = 512;

pub async fn run(options: &Generate, device: impl Device, processor: &str) -> Result<()> {
    let mut setup = options.asking.setup(options.max_tokens)?;
    let task = match options.prompt.clone() {
        Some(prompt) => Task {
            prompt,
            ..Task::default()
        },
        None => Task {
            messages: std::mem::take(&mut setup.opening),
            ..Task::default()
        },
    };
    let (mut session, strategy) = session::open(&options.shared.model, &options.strategy).await?;
    session.shortcuts = options.shortcuts.read();
    let own_task = session
        .model
        .description
        .spec
        .task
        .as_deref()
        .map(|task| task.outline());
    setup
        .max_tokens
        .get_or_insert(own_task.and_then(|task| task.max_tokens).unwrap_or(
            if options.asking.has_tools() {
                TOKENS_WITH_TOOLS
            } else {
                USUAL_TOKENS
            },
        ));
    let request = CompletionRequest {
        strategy,
        logprobs: options.asking.logprobs,
        ..setup.request(&task)
    };
    session.check(&request).await?;
    let (mut lane, precision) =
        session::load(&mut session, &device, options.precision, &options.shared).await?;
    photofinish_session::warm_up(&mut lane).await?;

    if options.shared.json {
        let answer = lane.complete(&request, &mut Silent).await?;
        return Ok(writeln!(io::stdout(), "{}", to_json(answer))?);
    }
    let mut printer = Printer(print(if request.prompt.is_chat() || own_task.is_some() {
        ""
    } else {
        &task.prompt
    }));
    let answer = lane.complete(&request, &mut printer).await;
    printer.0?;
    print(&ending(answer.as_ref().ok()))?;
    let label = session.model.description.label(precision);
    let screening = if lane.is_screened() {
        ", screened,"
    } else {
        ""
    };
    describe(
        &answer?,
        &request,
        &format!("{label}{screening} on {processor}"),
    );
    Ok(())
}

/// What follows the text: a line of JSON for each call.
fn ending(answer: Option<&Completion>) -> String {
    let calls = answer.map_or(&[][..], |answer| &answer.tool_calls);
    let has_text = calls.is_empty() || answer.is_some_and(|answer| !answer.text.is_empty());
    let lines = calls.iter().map(|call| format!("{}\n", call.to_json()));
    has_text
        .then(|| "\n".to_owned())
        .into_iter()
        .chain(lines)
        .collect()
}

fn to_json(answer: Completion) -> serde_json::Value {
    let mut json = serde_json::json!({
        "prompt_ids": answer.prompt_ids,
        "ids": answer.ids,
        "text": answer.text,
        "stop": answer.stop,
        "ttft_ms": answer.timing.ttft_ms,
        "decode_tokens_per_s": answer.timing.decode_tokens_per_s,
    });
    if let Some(work) = answer.work {
        json["work"] = serde_json::json!({
            "total_tokens": work.total_tokens,
            "sequential_tokens": work.sequential_tokens,
            "drafted": work.drafted,
            "accepted": work.accepted,
            "handed_over": work.handed_over,
            "confidence": work.confidence,
            "samples": work.samples,
            "notes": work.notes,
        });
    }
    if !answer.tool_calls.is_empty() {
        json["tool_calls"] = answer.tool_calls.iter().map(ToolCall::to_json).collect();
    }
    if !answer.reasoning.is_empty() {
        json["reasoning"] = answer.reasoning.into();
    }
    if !answer.choices.is_empty() {
        json["choices"] = serde_json::json!(answer.choices);
    }
    if let Some(confidence) = answer.confidence {
        json["confidence"] = confidence.into();
    }
    if !answer.fields.is_empty() {
        json["fields"] = answer
            .fields
            .into_iter()
            .map(|field| (field.text, field.probability))
            .collect();
    }
    if let Some(fault) = answer.fault {
        json["fault"] = fault.into();
    }
    if let Some(logprobs) = answer.logprobs {
        json["logprobs"] = serde_json::json!(logprobs);
    }
    json
}

/// Says on stderr how the answer came about.
fn describe(answer: &Completion, request: &CompletionRequest, lane: &str) {
    let rate = answer
        .timing
        .decode_tokens_per_s
        .map_or(String::new(), |rate| format!(", then {rate:.1} tokens/s"));
    say!(
        "{lane}: first token in {:.0} ms{rate} (tokens: {}, stop: {})",
        answer.timing.ttft_ms,
        answer.ids.len(),
        answer.stop.name()
    );
    let choices = match request.constraints.choices[..] {
        [] => ScoredChoice::likeliest(&answer.choices),
        _ => answer.choices.clone(),
    };
    for ScoredChoice { text, probability } in choices.iter().chain(&answer.fields) {
        say!("{:5.1}%  {}", probability * 100.0, escaped(text));
    }
    if let Some(fault) = &answer.fault {
        say!("note: {}", escaped(fault));
    } else if request.constraints.schema.is_some() && answer.stop != StopReason::End {
        say!(
            "note: the answer was cut short, so it may not fit the schema. Allow more tokens, or \
             remove a stop text."
        );
    }
    if answer.text.is_empty()
        && answer.tool_calls.is_empty()
        && answer.stop.is_cut_short()
        && request.prompt.is_chat()
    {
        say!("note: the tokens ran out before the answer began. Raise --max-tokens.");
    }
    if let Some(work) = &answer.work {
        say!("{}", work.sentence(&request.strategy, answer.ids.len()));
    }
}

/// Reasoning goes to stderr.
fn show(token: &StreamedToken) -> io::Result<()> {
    let Some(spoken) = &token.spoken else {
        return print(&token.text);
    };
    _ = write!(
        io::stderr(),
        "{}",
        spoken
            .reasoning
            .split('\n')
            .map(escaped)
            .collect::<Vec<_>>()
            .join("\n")
    );
    print(&spoken.text)
}

/// Streams text to stdout, and stops the lane once that fails.
struct Printer(io::Result<()>);

impl Listener for Printer {
    async fn on_tokens(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error> {
        if self.0.is_ok() {
            self.0 = tokens.iter().try_for_each(show);
        }
        if self.0.is_ok() {
            Ok(())
        } else {
            Err(Error::Stopped)
        }
    }
}
