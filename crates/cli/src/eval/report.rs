//! The report of `eval`, which the widget shows and can run again.

use photofinish_engine::Files;
use photofinish_protocol::Partner;
use photofinish_tasks::Results;

use super::lineup::{Contender, Local};
use crate::arguments::Eval;
use crate::session::Session;

/// A link's lanes are split at these.
fn escaped(text: &str) -> String {
    text.replace(' ', "%20").replace(',', "%2C")
}

/// What follows a fast lane's precision in a link.
pub fn strategy(options: &Eval, fast: &Session) -> String {
    let setting = |(name, value): (&str, &str)| match (Partner::read(value), fast.partner_model()) {
        (Some(Partner::Local { model, precision }), Some(partner))
            if !model.is_empty() && name != "checker" =>
        {
            format!(";{name}={}:{precision}", partner.files.public_name())
        }
        _ => format!(";{name}={value}"),
    };
    let shortcuts = fast
        .shortcuts
        .spelled()
        .into_iter()
        .map(|one| format!(";{one}"));
    options
        .strategy
        .given()
        .into_iter()
        .map(setting)
        .chain(shortcuts)
        .collect()
}

/// As a link has it. `own` is the model that needs no naming.
fn spelled(lane: &Local, own: &str) -> String {
    let model = lane.session.model.files.public_name();
    let prefix = if model == own {
        String::new()
    } else {
        model.replace(';', "%3B") + ":"
    };
    let strategy = if lane.settings.is_empty() { "" } else { ";" };
    escaped(&format!(
        "{prefix}{}{strategy}{}",
        lane.precision, lane.settings
    ))
}

/// The lanes that a reader runs again. Of a task model and its rivals, or of several models, that
/// is only the first, which is the one that ships.
fn parameters(lanes: &[Contender]) -> Vec<(&'static str, String)> {
    let mut local: Vec<&Local> = lanes.iter().filter_map(Contender::local).collect();
    let Some(&first) = local.first() else {
        return Vec::new();
    };
    let own = first.session.model.files.public_name();
    let is_task_file = first.session.model.description.spec.task.is_some()
        && first.session.model.files.gguf().is_some();
    let has_rivals = local[..local.len() - 1].iter().any(|lane| lane.shows_model);
    if local.len() < lanes.len() || has_rivals || is_task_file {
        local.truncate(1);
    }
    let spelled: Vec<_> = local.iter().map(|lane| spelled(lane, &own)).collect();
    vec![("model", own), ("lanes", spelled.join(","))]
}

pub fn of(results: &Results, options: &Eval, lanes: &[Contender]) -> String {
    let processor = match options.shared.is_on_cpu() {
        true => {
            format!(
                "{} (threads: {})",
                photofinish_cpu::instruction_set(),
                options.shared.threads()
            )
        }
        false => "a GPU".to_owned(),
    };
    let pure = options
        .shared
        .mix
        .pure
        .then(|| "It was run with --pure, which a browser does not repeat.".to_owned());
    let mut results = results.clone();
    for (answers, lane) in results.lanes.iter_mut().zip(lanes) {
        if let Some(local) = lane.local().filter(|local| local.shows_model) {
            let files = &local.session.model.files;
            answers.name =
                answers
                    .name
                    .replacen(&files.name, files.public_name().trim_start_matches("./"), 1);
        }
    }
    let report = results.to_report(
        &chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        &format!("the command, on {processor}"),
        parameters(lanes),
        pure.as_slice(),
    );
    format!("{report:#}\n")
}
