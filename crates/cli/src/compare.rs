//! `photofinish compare`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::{Backend, Device, Error, Precision, lens};
use photofinish_protocol::{Divergence, Estimate, Quantized};

use crate::arguments::Compare;
use crate::limits::Limits;
use crate::model::Model;
use crate::reference::{Pairing, check_limits, warning};
use crate::{progress, terminal, text_file};

pub async fn run(options: &Compare, device: impl Device) -> Result<()> {
    let text = text_file::read(&options.text)?;
    let mut model = Model::open(&options.shared.model).await?;
    let mut reference = Model::open(options.reference.as_ref().unwrap_or(&options.shared.model)).await?;
    let [ours, theirs] = [&model, &reference].map(|model| model.description.outline(Precision::F32));
    let (ours, theirs) = (ours?, theirs?);
    if ours.vocabulary != theirs.vocabulary {
        return Err(Error::OtherTokenizer.into());
    }
    let pairing = Pairing::of(&model, options.fast, &reference);
    let flags = [("--max-kl", options.max_kl.is_some()), ("--min-agreement", options.min_agreement.is_some())];
    check_limits(std::slice::from_ref(&pairing), &flags)?;
    let tokenizer = &reference.description.tokenizer;
    let mut ids = tokenizer.encode_long(&text)?;
    drop(text);
    let windows = lens::windows(&mut ids, tokenizer.start_token()?, options.window, ours.context.min(theirs.context))?;
    let (window, unscored) = (windows[0].len(), options.unscored);
    if unscored >= window - 1 {
        return Err(Error::NothingScored { window, unscored }.into());
    }
    let (mut full, _) = reference.load(device.clone(), Precision::F32, &options.shared).await?;
    let (mut fast, precision) = model.load(device, options.fast, &options.shared).await?;
    let name = model.description.label(precision);
    let (full, fast) = (&mut full.backend, &mut fast.backend);

    let bar = progress::count("Scoring", windows.len() * (window - 1 - unscored), "tokens");
    let found = lens::compare(full, fast, &windows, unscored, |scored| bar.set_position(scored as u64)).await?;
    drop(bar);

    let Divergence { tokens, mean_kl, median_kl, p99_kl, same_top } = found.divergence;
    let reported = if options.shared.json {
        let figure = |figure: Estimate| (!pairing.has_same_weights()).then_some(figure.value);
        let json = serde_json::json!({
            "tokens": tokens,
            "mean_kl": figure(mean_kl),
            "median_kl": figure(median_kl),
            "p99_kl": figure(p99_kl),
            "top1_agreement": figure(same_top),
            "perplexity_full": found.perplexity_full,
            "perplexity_fast": found.perplexity_fast,
            "quantized_reference": pairing.quantized.as_ref().map(Quantized::to_json),
            "same_weights": pairing.has_same_weights(),
        });
        writeln!(io::stdout(), "{json}")
    } else {
        let nats = |Estimate { value, low, high }| format!("{value:.6} nats (95%: {low:.6} to {high:.6})");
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
