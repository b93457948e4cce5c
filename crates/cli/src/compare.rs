//! `photofinish compare`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::lens::{self, Passage};
use photofinish_engine::{Backend, Device, Precision, Strategy};
use photofinish_protocol::{Divergence, Estimate};

use crate::arguments::Compare;
use crate::limits::Limits;
use crate::model::Model;
use crate::reference::{Pairing, check_limits, warning};
use crate::{progress, terminal, text_file};

pub fn nats(Estimate { value, low, high }: Estimate) -> String {
    format!("{value:.6} nats (95%: {low:.6} to {high:.6})")
}

pub async fn run(options: &Compare, device: impl Device) -> Result<()> {
    let text = text_file::read(&options.text)?;
    let mut model = Model::open(&options.shared.model).await?;
    let mut reference = Model::open(options.reference.as_ref().unwrap_or(&options.shared.model)).await?;
    let passage = Passage::cut(&model.description, &reference.description, &text, options.window, options.unscored)?;
    drop(text);
    let strategy = options.experts.map_or(Strategy::Plain, Strategy::Experts);
    let mut pairing = Pairing::of(&mut model, options.fast, &mut reference).await?;
    pairing.has_equal_weights &= !model.description.spec.drops_experts(options.experts)?;
    let flags = [("--max-kl", options.max_kl.is_some()), ("--min-agreement", options.min_agreement.is_some())];
    check_limits(std::slice::from_ref(&pairing), &flags)?;
    let (windows, window, unscored) = (passage.windows(), passage.window, options.unscored);
    let (mut full, _) = reference.load(device.clone(), Precision::F32, &options.shared).await?;
    let (mut fast, precision) = model.load(device, options.fast, &options.shared).await?;
    fast.set_experts(options.experts)?;
    let name = [model.description.label(precision), &strategy.label()].join(" ").trim().to_owned();
    let (full, fast) = (&mut full.backend, &mut fast.backend);

    let bar = progress::count("Scoring", windows.len() * (window - 1 - unscored), "tokens");
    let found = lens::compare(full, fast, &windows, unscored, |scored| bar.set_position(scored as u64)).await?;
    drop(bar);

    let Divergence { tokens, mean_kl, median_kl, p99_kl, same_top } = found.divergence;
    let reported = if options.shared.json {
        writeln!(io::stdout(), "{}", found.to_json(pairing.quantized.as_ref(), pairing.has_same_weights()))
    } else {
        let [low, same, high] = [same_top.low, same_top.value, same_top.high].map(|share| share * 100.0);
        let [full_mb, fast_mb] = [full, fast].map(|backend| backend.weight_bytes() as f64 / 1e6);
        let mut lines = vec![format!("scored tokens    {tokens}, in windows of {window}")];
        if pairing.has_same_weights() {
            lines.push("KL, top token    not measured, since both sides hold the same weights".to_owned());
        } else {
            lines.extend([
                format!("same top token   {same:.2}% (95%: {low:.2} to {high:.2})"),
                format!("mean KL          {}", nats(mean_kl)),
                format!("median KL        {}", nats(median_kl)),
                format!("99th pct. KL     {}", nats(p99_kl)),
            ]);
        }
        lines.extend([
            format!("perplexity       {:.3} in f32, {:.3} in {name}", found.perplexity_full, found.perplexity_fast),
            format!("weight memory    {full_mb:.1} MB in f32, {fast_mb:.1} MB in {name}"),
        ]);
        lines.extend(pairing.quantized.as_ref().map(warning));
        terminal::print(&(lines.join("\n") + "\n"))
    };
    let mut limits = Limits::default();
    limits.at_most("The mean KL", mean_kl.value, "--max-kl", options.max_kl);
    limits.at_least("The share of same top tokens", same_top.value, "--min-agreement", options.min_agreement);
    limits.conclude(reported)
}
