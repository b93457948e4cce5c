//! `photofinish quantize`

use anyhow::Result;
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{gguf, threads};

use crate::arguments::Quantize;
use crate::model::Model;
use crate::output::Output;
use crate::{search, terminal};

pub async fn run(options: &Quantize) -> Result<()> {
    let mut model = Model::open(&options.model).await?;
    let inputs: Vec<_> = [("model", model.location.root())]
        .into_iter()
        .chain(options.calibration.clone().map(|path| ("calibration text", path)))
        .collect();
    let mut file = Output::create("--out", &options.out, &inputs)?;
    model.read_template().await?;
    threads::set_loading_threads(options.mix.threads());
    let (lane, label, account) = match options.max_mb {
        Some(megabytes) => {
            search::run(&mut model, megabytes, options).await.map(|(lane, account)| (lane, "mixed formats", account))?
        }
        None => {
            let (lane, precision) = model.load_as(PlainDevice, options.mix.recipe(options.precision)).await?;
            (lane, model.description.label(precision), String::new())
        }
    };
    let mut bytes = 0;
    model.write_gguf(&lane, options.max_mb.is_some(), |some| file.write(some).map(|()| bytes += some.len()))?;
    file.finish()?;
    if !gguf::is_portable(&lane.tokenizer) {
        say!("note: this model's tokenizer is embedded as a tokenizer.json, which llama.cpp does not read");
    }
    say!("Wrote {}: {label}, {:.1} MB", options.out.display(), bytes as f64 / 1e6);
    Ok(terminal::print(&account)?)
}
