//! `photofinish compare`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::lens::Comparison;
use photofinish_engine::{Backend, Device, Strategy};
use photofinish_protocol::requests::PlanComparison;
use photofinish_protocol::{Divergence, Estimate};
use photofinish_session::PlannedComparison;

use crate::arguments::Compare;
use crate::limits::Limits;
use crate::reference::{check_limits, warning};
use crate::session::{self, Session};
use crate::{model, progress, terminal, text_file};

pub fn nats(Estimate { value, low, high }: Estimate) -> String {
    format!("{value:.6} nats (95%: {low:.6} to {high:.6})")
}

pub async fn run(options: &Compare, device: impl Device) -> Result<()> {
    let (mut session, planned) = plan(options).await?;
    let (mut lane, precision) =
        session::load(&mut session, &device, options.fast, &options.shared).await?;

    let bar = progress::count("Scoring", planned.tokens(), "tokens");
    let found = planned
        .run(&mut lane, |scored| bar.set_position(scored as u64))
        .await?;
    drop(bar);

    let reported = if options.shared.json {
        writeln!(io::stdout(), "{}", planned.to_json(&found))
    } else {
        let label = session.model.description.label(precision);
        let strategy = options.experts.map_or(Strategy::Plain, Strategy::Experts);
        let name = format!("{label} {}", strategy.label());
        let full_bytes = lane
            .local_partner()
            .map_or(0, |full| full.backend.weight_bytes());
        let bytes = [full_bytes, lane.backend.weight_bytes()];
        terminal::print(&summary(&planned, &found, name.trim(), bytes))
    };
    limits(found.divergence, options).conclude(reported)
}

/// Finds every mistake that can be found before the weights load.
async fn plan(options: &Compare) -> Result<(Session, PlannedComparison)> {
    let request = PlanComparison {
        text: text_file::read(&options.text)?,
        window: options.window,
        unscored: options.unscored,
        experts: options.experts,
    };
    let name = &options.shared.model;
    let model = model::open(name).await?;
    let reference = model::open(options.reference.as_ref().unwrap_or(name)).await?;
    let mut session = Session::comparing(model, reference);
    session.shortcuts.kv = options.cache.kv;
    let planned = session.plan_comparison(options.fast, request).await?;
    let flags = [
        ("--max-kl", options.max_kl.is_some()),
        ("--min-agreement", options.min_agreement.is_some()),
    ];
    check_limits(std::slice::from_ref(&planned.pairing), &flags)?;
    Ok((session, planned))
}

fn limits(found: Divergence, options: &Compare) -> Limits {
    let mut limits = Limits::default();
    limits.at_most(
        "The mean KL",
        found.mean_kl.value,
        "--max-kl",
        options.max_kl,
    );
    limits.at_least(
        "The share of same top tokens",
        found.same_top.value,
        "--min-agreement",
        options.min_agreement,
    );
    limits
}

/// `name` is the fast lane's. `weight_bytes` are the reference's, and then its own.
fn summary(
    planned: &PlannedComparison,
    found: &Comparison,
    name: &str,
    weight_bytes: [u64; 2],
) -> String {
    let Divergence {
        tokens,
        mean_kl,
        median_kl,
        p99_kl,
        same_top,
    } = found.divergence;
    let [low, same, high] =
        [same_top.low, same_top.value, same_top.high].map(|share| share * 100.0);
    let [full_mb, fast_mb] = weight_bytes.map(|bytes| bytes as f64 / 1e6);
    let mut lines = vec![format!(
        "scored tokens    {tokens}, in windows of {}",
        planned.passage.window
    )];
    if planned.pairing.has_same_weights() {
        lines.push(
            "KL, top token    not measured, since both sides hold the same weights".to_owned(),
        );
    } else {
        lines.extend([
            format!("same top token   {same:.2}% (95%: {low:.2} to {high:.2})"),
            format!("mean KL          {}", nats(mean_kl)),
            format!("median KL        {}", nats(median_kl)),
            format!("99th pct. KL     {}", nats(p99_kl)),
        ]);
    }
    lines.extend([
        format!(
            "perplexity       {:.3} in f32, {:.3} in {name}",
            found.perplexity_full, found.perplexity_fast
        ),
        format!("weight memory    {full_mb:.1} MB in f32, {fast_mb:.1} MB in {name}"),
    ]);
    lines.extend(planned.pairing.quantized.as_ref().map(warning));
    lines.join("\n") + "\n"
}
