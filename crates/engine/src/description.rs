//! All of a model but its weights, and the way from there to a lane.

use photofinish_protocol::{ModelFile, Outline, Precision, Prompt, ShardIndex};

use crate::calibration::{self, Residual};
use crate::chat::{Renderer, Template};
use crate::files::{optional, read_header, read_whole};
use crate::layout::{Layout, Stack, Vector};
use crate::loader::Loader;
use crate::plain::PlainDevice;
use crate::prepared::{self, Recorder, Replay, Tape};
use crate::{Backend, Decoder, Device, Error, Files, Lane, Tokenizer, blocks, family, gguf, safetensors};

/// How a model is quantized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub precision: Precision,
    /// Whether the token table goes to 4 bits with the rest, also where it would otherwise stay in int8.
    pub is_pure: bool,
}

impl From<Precision> for Recipe {
    fn from(precision: Precision) -> Self {
        Self { precision, is_pure: false }
    }
}

impl Recipe {
    fn for_vocabulary(self) -> Precision {
        if self.precision.is_four_bit() && !self.is_pure { Precision::Int8 } else { self.precision }
    }
}

pub struct Description {
    pub decoder: Decoder,
    pub tokenizer: Tokenizer,
    pub(crate) gguf: Option<gguf::Contents>,
}

impl Description {
    pub async fn read(files: &mut impl Files) -> Result<Self, Error> {
        if let Some(name) = files.gguf() {
            return gguf::describe(&name, read_header(files, &name, gguf::parse).await?);
        }
        let decoder = read_whole(files, ModelFile::Config, Decoder::from_config).await?;
        let parse = |bytes: &[u8]| Tokenizer::from_json(bytes)?.fitting(&decoder, ModelFile::Tokenizer.name());
        let tokenizer = optional(read_whole(files, ModelFile::Tokenizer, parse).await)?.ok_or(Error::NoTokenizer)?;
        Ok(Self { decoder, tokenizer, gguf: None })
    }

    /// Reads the chat template, if the model has one.
    pub async fn read_template(&mut self, files: &mut impl Files, renderer: Renderer) -> Result<(), Error> {
        self.tokenizer.renderer = Some(renderer);
        if self.tokenizer.template.is_none() && self.gguf.is_none() {
            self.tokenizer.template = Template::read(files).await?;
        }
        Ok(())
    }

    /// Reads what else the prompt needs, and fails if the model cannot take it.
    pub async fn check(&mut self, files: &mut impl Files, prompt: &Prompt, renderer: Renderer) -> Result<(), Error> {
        if prompt.is_chat() {
            self.read_template(files, renderer).await?;
        }
        self.tokenizer.encode_prompt(prompt, self.decoder.context).map(drop)
    }

    /// The precision of a quantized GGUF file.
    fn stored_precision(&self) -> Option<Precision> {
        self.gguf.as_ref().map(|gguf| gguf.encoding.precision()).filter(|&precision| precision != Precision::F32)
    }

    /// What a lane runs in when it asks for `wish`. A file under 8 bits is not rounded a second time.
    pub fn precision(&self, wish: Precision) -> Precision {
        match &self.gguf {
            Some(gguf) if wish != Precision::F32 && gguf.is_under_8_bits() => gguf.encoding.precision(),
            _ => wish,
        }
    }

    pub fn outline(&self, wish: Precision) -> Outline {
        /// The tokenizer, the tensor in transit and the activations, as measured on the catalog's models.
        const WORKING_BYTES: u64 = 50_000_000;
        let (layout, precision) = (self.layout(), self.precision(wish));
        let bytes = |stack: &Stack, precision| {
            stack.shape().rows as u64 * blocks::bytes(precision, stack.shape().columns) as u64
        };
        let vector = |vector: &Vector| vector.tensors().iter().map(|needed| 4 * needed.len() as u64).sum();
        let streamed = layout.total(|stack| bytes(stack, self.streamed_precision(stack, precision)), vector);
        let residual = if precision == Precision::F32 { 0 } else { bytes(layout.head(), Precision::Int4) };
        let narrowed = if self.is_narrowed(precision) { streamed / 4 } else { 0 };
        Outline {
            precision,
            peak_bytes: streamed + residual + narrowed + WORKING_BYTES,
            vocabulary: vocabulary(&self.decoder, &self.tokenizer),
            context: self.decoder.context,
            quantized: self.gguf.as_ref().and_then(|gguf| gguf.provenance.quantized()),
            keeps_weights: precision == Precision::F32 || self.stored_precision() == Some(precision),
        }
    }

    /// What a file that is made from this model says of its source. `name` is this model's own, and counts only if its
    /// weights are the original ones.
    pub fn provenance(&self, name: String) -> gguf::Provenance {
        let known = self.gguf.as_ref().map(|gguf| gguf.provenance.clone()).unwrap_or_default();
        let source_model = known.source_model.or(known.rounded_to.is_none().then_some(name));
        gguf::Provenance { source_model, ..known }
    }

    /// Streams the weights onto the device.
    pub async fn load<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        recipe: impl Into<Recipe>,
    ) -> Result<Lane<D::Backend>, Error> {
        self.load_onto_tape(files, device, recipe.into(), None).await
    }

    /// Whether loading has to quantize, which takes several times as long as a replay.
    pub fn is_worth_recording(&self, wish: Precision) -> bool {
        let precision = self.precision(wish);
        precision != Precision::F32 && self.stored_precision() != Some(precision)
    }

    /// Like `load`, and the tape gets what `replay` takes.
    pub async fn load_onto_tape<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        recipe: Recipe,
        tape: Option<Tape<'_>>,
    ) -> Result<Lane<D::Backend>, Error> {
        let device = Recorder { device, tape, matrices: Default::default() };
        let precision = self.precision(recipe.precision);
        let recipe =
            Recipe { precision, is_pure: recipe.is_pure || (precision == Precision::Int4 && self.has_large_table()) };
        let stored_bias = self.gguf.as_ref().and_then(|gguf| gguf.logit_bias.clone());
        let (mut backend, bias) = if self.is_narrowed(precision) {
            device.vouch_for(precision).await?;
            device.vouch_for(recipe.for_vocabulary()).await?;
            let (mut plain, residual) = self.stream(files, PlainDevice, precision).await?;
            let residual = residual.filter(|_| stored_bias.is_none());
            stored_bias.map(|bias| plain.set_logit_bias(bias)).transpose()?;
            calibration::narrow(&mut plain, residual, recipe, &self.tokenizer)?;
            let weights = plain.weights.try_map(|matrix| matrix.copy_to(&device), |vector| Ok(vector.clone()))?;
            (device.assemble(plain.decoder, weights)?, plain.logit_bias)
        } else {
            let (mut backend, residual) = self.stream(files, device, precision).await?;
            let bias = match (stored_bias, residual) {
                (Some(bias), _) => bias,
                (None, Some(residual)) => residual.calibrate(&mut backend, &self.tokenizer).await?,
                (None, None) => vec![0.0; self.decoder.vocabulary],
            };
            (backend, bias)
        };
        prepared::record_logit_bias(tape, &bias);
        backend.set_logit_bias(bias)?;
        Ok(Lane::new(backend, self.tokenizer.clone()))
    }

    pub fn replay<D: Device>(&self, device: D) -> Replay<'_, D> {
        Replay::new(device, &self.decoder, self.layout())
    }

    /// In the catalog's models, a table of up to a quarter of the weights loses more in int4, for its size, than the
    /// layers do. A larger one loses less, and in int8 would undo much of the saving. In MXFP4, any table loses much.
    fn has_large_table(&self) -> bool {
        let (layout, weights) =
            (self.layout(), |stack: &Stack| stack.shape().rows as u64 * stack.shape().columns as u64);
        4 * weights(layout.head()) > layout.total(weights, |_| 0)
    }

    fn layout(&self) -> Layout {
        if self.gguf.is_some() { gguf::layout(&self.decoder) } else { family::layout(&self.decoder) }
    }

    /// Whether the model is first loaded in int8, and measured there, to find its 4-bit weights.
    fn is_narrowed(&self, precision: Precision) -> bool {
        precision.is_four_bit() && self.stored_precision() != Some(precision)
    }

    fn streamed_precision(&self, stack: &Stack, precision: Precision) -> Precision {
        match &self.gguf {
            Some(gguf) if self.stored_precision() == Some(precision) => gguf.precision_of(stack),
            _ if precision == Precision::F32 => Precision::F32,
            _ => Precision::Int8,
        }
    }

    async fn stream<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        precision: Precision,
    ) -> Result<(D::Backend, Option<Residual>), Error> {
        let layout = self.layout();
        for stack in layout.leaves().0 {
            device.vouch_for(self.streamed_precision(stack, precision)).await?;
        }
        let mut loader = Loader::new(device, &self.decoder, layout, |stack| self.streamed_precision(stack, precision));
        match &self.gguf {
            Some(gguf) => files.read(&gguf.file, &mut loader.consumer(&gguf.file, gguf::parse_tensors)).await?,
            None => read_safetensors(files, &mut loader).await?,
        }
        loader.finish()
    }
}

/// Equal for models whose token ids, and rows of logits, mean the same.
pub(crate) fn vocabulary(decoder: &Decoder, tokenizer: &Tokenizer) -> String {
    format!("{}/{}", decoder.vocabulary, tokenizer.fingerprint())
}

/// Reads the one file of weights, or else the shards that an index lists.
async fn read_safetensors<D: Device>(files: &mut impl Files, loader: &mut Loader<'_, D>) -> Result<(), Error> {
    let (single, listing) = (ModelFile::Weights.name(), ModelFile::Index.name());
    let mut absence = Error::Missing(listing.to_owned());
    if files.holds(single).await || !files.holds(listing).await {
        match files.read(single, &mut loader.consumer(single, safetensors::parse)).await {
            Err(error) if error.is_missing() => absence = error,
            read => return read,
        }
    }
    let parse = |bytes: &[u8]| ShardIndex::parse(bytes).map_err(|cause| Error::unparsed(listing, bytes, cause));
    let index = optional(read_whole(files, listing, parse).await)?.ok_or(absence)?;
    loader.check_listing(listing, index.weight_map.keys())?;
    for shard in index.shards() {
        files.read(shard, &mut loader.consumer(shard, safetensors::parse)).await?;
    }
    Ok(())
}
