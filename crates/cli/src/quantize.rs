//! `photofinish quantize`

use std::path::Path;

use anyhow::Result;
use photofinish_engine::gguf;
use photofinish_engine::plain::PlainDevice;
use photofinish_protocol::Quantized;

use crate::arguments::Quantize;
use crate::location::Location;
use crate::model::Model;
use crate::output::Output;

pub async fn run(options: &Quantize) -> Result<()> {
    let mut model = Model::open(&options.model).await?;
    let mut file = Output::create("--out", &options.out, &[("model", model.location.root())])?;
    model.read_template().await?;
    let (lane, precision) = model.load_as(PlainDevice, options.mix.recipe(options.precision)).await?;
    // Only the last part, since a path or a URL can be private.
    let name = Path::new(options.model.split('?').next().unwrap_or_default()).file_name().unwrap_or_default();
    let (name, is_on_hub) = (name.to_string_lossy(), matches!(model.location, Location::Hub(_)));
    let source =
        if is_on_hub && Quantized::is_hub_name(&options.model) { options.model.clone() } else { format!("./{name}") };
    let mut bytes = 0;
    model.description.write_gguf(&lane, &name, Some(source), |some| file.write(some).map(|()| bytes += some.len()))?;
    file.finish()?;
    if !gguf::is_portable(&lane.tokenizer) {
        say!("note: this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does not read");
    }
    say!("Wrote {}: {}, {:.1} MB", options.out.display(), model.description.label(precision), bytes as f64 / 1e6);
    Ok(())
}
