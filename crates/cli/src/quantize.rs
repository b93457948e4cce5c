//! `photofinish quantize`

use anyhow::{Result, bail};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{gguf, threads};

use crate::arguments::Quantize;
use crate::model;
use crate::output::Output;
use crate::search;

pub async fn run(options: &Quantize) -> Result<()> {
    let mut model = model::open(&options.model).await?;
    let spec = &model.description.spec;
    if !spec.gives_states() {
        spec.check_causal("be written as a GGUF file")?;
    }
    model.description.check_gguf()?;
    let mut inputs = model.files.inputs("model");
    inputs.extend(
        options
            .calibration
            .clone()
            .map(|path| ("calibration text", path)),
    );
    let mut files: Vec<Output> = Vec::new();
    for name in &options.out {
        if files.iter().any(|other| other.is_at(name)) {
            bail!(
                "Two sizes would go to {}. Give each --out a name of its own.",
                name.display()
            );
        }
        files.push(Output::create("--out", name, &inputs)?);
    }
    model.read_template().await?;
    if !gguf::is_portable(&model.description.tokenizer) {
        say!(
            "note: this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does \
             not read"
        );
    }
    threads::set_loading_threads(options.threads.count());
    if !options.max_mb.is_empty() {
        return search::run(&mut model, options, files).await;
    }
    let precision = model::running_precision(&model, options.precision);
    let lane = model
        .load(&PlainDevice, options.mix.recipe(options.precision))
        .await?;
    let bytes = model::write_gguf(&model, &lane, false, files.remove(0))?;
    say!(
        "Wrote {}: {}, {:.1} MB",
        options.out[0].display(),
        model.description.label(precision),
        bytes as f64 / 1e6
    );
    Ok(())
}
