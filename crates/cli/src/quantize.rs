//! `photofinish quantize`

use anyhow::Result;
use photofinish_engine::gguf;
use photofinish_engine::plain::PlainDevice;

use crate::arguments::Quantize;
use crate::model::Model;
use crate::output::Output;

pub async fn run(options: &Quantize) -> Result<()> {
    let mut model = Model::open(&options.model).await?;
    let mut file = Output::create("--out", &options.out, &[("model", model.location.root())])?;
    model.read_template().await?;
    photofinish_engine::set_loading_threads(options.mix.threads());
    let (lane, precision) = model.load_as(PlainDevice, options.mix.recipe(options.precision)).await?;
    let (name, source) = (model.file_name(), model.public_name());
    let mut bytes = 0;
    model.description.write_gguf(&lane, &name, Some(source), |some| file.write(some).map(|()| bytes += some.len()))?;
    file.finish()?;
    if !gguf::is_portable(&lane.tokenizer) {
        say!("note: this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does not read");
    }
    say!("Wrote {}: {}, {:.1} MB", options.out.display(), model.description.label(precision), bytes as f64 / 1e6);
    Ok(())
}
