//! `photofinish compare`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::{Backend, Description, Device, Precision, lens};

use crate::arguments::Compare;
use crate::model::Model;
use crate::{progress, text_file};

pub async fn run(options: &Compare, device: impl Device + Clone) -> Result<()> {
    let text = text_file::read(&options.text)?;
    let mut model = Model::find(&options.shared.model)?;
    let description = Description::read(&mut model).await?;
    let ids = description.tokenizer.encode(&text)?;
    let windows = lens::windows(&ids, options.window, description.decoder.context)?;
    let mut full = description.clone().load(&mut model, device.clone(), Precision::F32).await?.backend;
    let mut fast = description.load(&mut model, device, options.fast).await?.backend;

    let bar = progress::tokens("Scoring", windows.iter().map(|window| window.len() - 1).sum());
    let found = lens::compare(&mut full, &mut fast, &windows, |scored| bar.set_position(scored as u64)).await?;
    drop(bar);

    let mut out = io::stdout().lock();
    if options.shared.json {
        let json = serde_json::json!({
            "tokens": found.lens.tokens,
            "mean_kl": found.lens.mean_kl,
            "top1_agreement": found.lens.top1_agreement,
            "perplexity_full": found.perplexity_full,
            "perplexity_fast": found.perplexity_fast,
        });
        return Ok(writeln!(out, "{json}")?);
    }
    let name = options.fast;
    let [full_mb, fast_mb] = [&full, &fast].map(|backend| backend.weight_bytes() as f64 / 1e6);
    writeln!(out, "scored tokens    {}, in windows of {}", found.lens.tokens, windows[0].len())?;
    writeln!(out, "same top token   {:.2}%", found.lens.top1_agreement * 100.0)?;
    writeln!(out, "mean KL          {:.6} nats", found.lens.mean_kl)?;
    writeln!(out, "perplexity       {:.3} in f32, {:.3} in {name}", found.perplexity_full, found.perplexity_fast)?;
    Ok(writeln!(out, "weight memory    {full_mb:.1} MB in f32, {fast_mb:.1} MB in {name}")?)
}
