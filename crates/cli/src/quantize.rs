//! `photofinish quantize`

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Error, gguf};
use photofinish_protocol::Quantized;

use crate::arguments::Quantize;
use crate::location::Location;
use crate::model::Model;

pub async fn run(options: &Quantize) -> Result<()> {
    let (out, shown) = (&options.out, options.out.display());
    if out.exists() && !out.is_file() {
        bail!("{shown} is not a file. Give --out a name such as model.gguf.");
    }
    let mut model = Model::open(&options.model).await?;
    if out.canonicalize().is_ok_and(|out| model.location.root().canonicalize().is_ok_and(|source| source == out)) {
        bail!("{shown} is the model that is being read. Give --out another name.");
    }
    // The file gets its name only once it is whole, so a failure leaves an earlier one as it was.
    let partial = out.with_added_extension("partial");
    let written = write(&mut model, options, &partial).await;
    fs::remove_file(&partial).ok();
    written
}

async fn write(model: &mut Model, options: &Quantize, partial: &Path) -> Result<()> {
    let shown = options.out.display();
    let unwritable = |error: io::Error| {
        Error::Storage(format!("Cannot write {shown} ({error}). Check the folder and its free space."))
    };
    let mut file = File::create(partial).map_err(unwritable)?;
    model.read_template().await?;
    let (lane, precision) = model.load_as(PlainDevice, options.mix.recipe(options.precision)).await?;
    // Only the last part, since a path or a URL can be private.
    let name = Path::new(options.model.split('?').next().unwrap_or_default()).file_name().unwrap_or_default();
    let (name, is_on_hub) = (name.to_string_lossy(), matches!(model.location, Location::Hub(_)));
    let source =
        if is_on_hub && Quantized::is_hub_name(&options.model) { options.model.clone() } else { format!("./{name}") };
    model.description.write_gguf(&lane, &name, Some(source), |bytes| file.write_all(bytes).map_err(unwritable))?;
    let bytes = file.metadata().map_err(unwritable)?.len();
    fs::rename(partial, &options.out).map_err(unwritable)?;
    if !gguf::is_portable(&lane.tokenizer) {
        eprintln!("note: this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does not read");
    }
    eprintln!("Wrote {shown}: {}, {:.1} MB", model.description.label(precision), bytes as f64 / 1e6);
    Ok(())
}
