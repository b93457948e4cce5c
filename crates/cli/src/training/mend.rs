//! `photofinish mend`

use anyhow::{Result, bail};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Backend, Description, Device, Lane, Precision};
use photofinish_search::Search;
use photofinish_train::{Learns, Start};
use serde_json::json;

use super::Setup;
use crate::arguments::Mend;
use crate::model;
use crate::output::Output;

pub async fn run(options: &Mend, mut setup: Setup<'_, impl Device>) -> Result<()> {
    let mut file = model::open(&options.model).await?;
    let mut teacher = model::open(&options.reference).await?;
    let precision = mendable_precision(&file.description, &options.model)?;
    Search::check(&teacher.description)?;
    file.description.spec.check_causal("be mended")?;
    file.description.check_trainable()?;
    file.description.check_tokenizer(&teacher.description)?;
    file.read_template().await?;
    setup
        .read_text(&mut teacher, options.text.text.as_deref())
        .await?;
    let mut inputs = [
        file.files.inputs("model"),
        teacher.files.inputs("reference"),
    ]
    .concat();
    inputs.extend(options.text.text.clone().map(|path| ("text", path)));
    let create = || Output::create("--out", &options.out, &inputs);
    create()?;
    // The file is written many times, and no other run may come in between.
    let _claim = Output::create("--out", &options.out.with_added_extension("run"), &[])?;

    let Lane {
        backend, tokenizer, ..
    } = file.load(&PlainDevice, precision).await?;
    let spec = backend.spec().clone();
    let logit_bias = backend.logit_bias;
    let vectors = file.description.own_vectors(&spec);
    let start = Start {
        spec: spec.clone(),
        weights: backend.weights,
        logit_bias: logit_bias.clone(),
        learns: Learns::Scales,
        vectors,
    };
    let is_mixed = file.description.label(precision) != precision.name();
    let keep = |weights| {
        let mut lane = Lane::new(
            PlainDevice.assemble(spec.clone(), weights)?,
            tokenizer.clone(),
        );
        lane.backend.set_logit_bias(logit_bias.clone())?;
        Ok(model::write_gguf(&file, &lane, is_mixed, create()?).map(drop)?)
    };
    let state = options.out.with_added_extension("state");
    setup
        .train(&mut teacher, start, &state, json!({}), keep)
        .await?;
    say!("Wrote {}", options.out.display());
    Ok(())
}

fn mendable_precision(file: &Description, name: &str) -> Result<Precision> {
    let Some(precision) = file.stored_precision() else {
        bail!(
            "{name} is not quantized, so it has no scales. Give --model a file that `photofinish \
             quantize` wrote."
        );
    };
    if file.has_read_only_format() {
        bail!(
            "{name} has blocks of 1 to 3 bits, which Photofinish reads but cannot write. Mend a \
             file of 4 bits or more."
        );
    }
    Ok(precision)
}
