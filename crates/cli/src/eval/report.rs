//! The report of `eval`, which the widget shows and can run again.

use photofinish_protocol::{BackendKind, Partner};
use photofinish_tasks::Results;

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
    options.strategy.given().into_iter().map(setting).collect()
}

pub fn of(results: &Results, options: &Eval, fast: &Session, reference: &Session) -> String {
    let strategy = strategy(options, fast);
    let teacher = options
        .reference
        .as_ref()
        .map(|_| reference.model.files.public_name().replace(';', "%3B") + ":");
    let lanes = options
        .fast
        .iter()
        .map(|precision| format!("{precision}{strategy}"))
        .chain([teacher.unwrap_or_default() + "f32"]);
    let lanes = lanes
        .map(|lane| escaped(&lane))
        .collect::<Vec<_>>()
        .join(",");

    let processor = match results.lanes[0].backend {
        BackendKind::Cpu => {
            format!(
                "{} (threads: {})",
                photofinish_cpu::instruction_set(),
                options.shared.threads()
            )
        }
        _ => "a GPU".to_owned(),
    };
    let pure = options
        .shared
        .mix
        .pure
        .then(|| "It was run with --pure, which a browser does not repeat.".to_owned());
    let mut results = results.clone();
    if let Some(name) = &options.reference {
        let lane = &mut results.lanes[results.reference].name;
        *lane = lane.replacen(
            name,
            reference.model.files.public_name().trim_start_matches("./"),
            1,
        );
    }
    let report = results.to_report(
        &chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        &format!("the command, on {processor}"),
        vec![("model", fast.model.files.public_name()), ("lanes", lanes)],
        pure.as_slice(),
    );
    format!("{report:#}\n")
}
