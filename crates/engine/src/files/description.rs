//! All of a model but its weights, and the way from there to a lane.

use std::collections::BTreeMap;
use std::rc::Rc;

use photofinish_protocol::{ModelFile, Outline, Precision, Prompt, Quantized, ShardIndex};

use super::loader::{Loader, WriteRows};
use super::prepared::{self, RecordSink, Recorder, Replay};
use super::source::{Files, optional, read_extra, read_whole};
use super::{gguf, safetensors};
use crate::model::config;
use crate::model::families;
use crate::model::family::Family;
use crate::model::names::Names;
use crate::model::tensor::{TensorSpec, Vector};
use crate::plain::{Plain, PlainDevice};
use crate::quant::calibration::{self, Residual};
use crate::quant::plan::Band;
use crate::task;
use crate::text::settings::Settings;
use crate::{
    Backend, Device, Error, Format, Head, HeadSpec, Lane, MatrixId, Plan, Recipe, Renderer, Rows,
    Shape, Sizes, Spec, Template, Tokenizer, sha256,
};

#[derive(Clone)]
pub struct Description {
    /// It says only how files name things.
    pub(super) family: &'static Family,
    pub spec: Spec,
    pub tokenizer: Tokenizer,
    pub(super) gguf: Option<Rc<gguf::Contents>>,
    /// The 16-bit precision that its weights are published in, if any.
    pub published_half: Option<Precision>,
}

impl Description {
    pub async fn read(files: &mut impl Files) -> Result<Self, Error> {
        if let Some(name) = files.gguf() {
            let (family, spec, tokenizer, contents) = gguf::read(files, &name).await?;
            let published_half = contents
                .format
                .precision()
                .filter(|precision| precision.bits() == 16);
            return Ok(Self {
                family,
                spec,
                tokenizer,
                gguf: Some(contents.into()),
                published_half,
            });
        }
        let (family, mut spec, published_half) =
            read_whole(files, ModelFile::Config, families::read_config).await?;
        let more = read_extra(
            files,
            (ModelFile::GenerationConfig, ModelFile::Tokenizer),
            config::read_end_tokens,
        )
        .await?;
        for id in more.into_iter().flatten() {
            spec.end_tokens
                .extend((!spec.end_tokens.contains(&id)).then_some(id));
        }
        // A later chat takes it that a stored model with the settings has this file too, if there
        // is one.
        Template::read_file(files, ModelFile::Tokenizer).await?;
        let tokenizer = read_tokenizer(files, &spec).await?;
        Ok(Self {
            family,
            spec,
            tokenizer,
            gguf: None,
            published_half,
        })
    }

    /// Reads the chat template, if the model has one.
    pub async fn read_template(
        &mut self,
        files: &mut impl Files,
        renderer: Renderer,
    ) -> Result<(), Error> {
        self.tokenizer.renderer = Some(renderer);
        if self.tokenizer.template.is_none() && self.gguf.is_none() {
            self.tokenizer.template = Template::read(files).await?;
        }
        Ok(())
    }

    /// Reads what else the prompt needs, and fails if the model cannot take it.
    pub async fn check(
        &mut self,
        files: &mut impl Files,
        prompt: &Prompt,
        renderer: Renderer,
    ) -> Result<(), Error> {
        if self.spec.task.is_some() && prompt.tools().is_some() {
            return Err(Error::NoTools);
        }
        if self.spec.heads().is_some() {
            let message = task::message_of(prompt)?;
            return self
                .tokenizer
                .read_message(message, self.spec.sizes.context)
                .map(drop);
        }
        if prompt.is_chat() {
            self.spec.check_causal("hold a chat")?;
            self.read_template(files, renderer).await?;
        }
        self.tokenizer
            .encode_prompt(prompt, self.spec.sizes.context)
            .map(drop)
    }

    /// What the user should know of a prompt that has been checked.
    pub fn notice(&self, prompt: &Prompt) -> Option<&'static str> {
        let is_in_vain = matches!(
            prompt,
            Prompt::Chat {
                skips_thinking: true,
                ..
            }
        ) && !self.tokenizer.template.as_ref()?.can_skip_thinking();
        // A task model is always asked not to think, so that is no wish of the user's.
        (is_in_vain && self.spec.task.is_none()).then_some(
            "A model's chat template has no switch for thinking, so that model answers as it \
             always does.",
        )
    }

    /// The precision that runs a quantized GGUF file as it is. For a mix that none is named after,
    /// it is the nearest.
    pub fn stored_precision(&self) -> Option<Precision> {
        let gguf = self
            .gguf
            .as_ref()
            .filter(|gguf| gguf.format.is_quantized() || gguf.provenance.is_planned)?;
        gguf.format.precision().or(Some(match gguf.mix {
            "Q6_K" | "Q5_1" => Precision::Int6,
            mix if mix.contains('5') => Precision::Int5,
            mix if mix.contains('4') => Precision::Int4,
            _ => Precision::Int8,
        }))
    }

    /// Whether the file has a format that nothing is ever rounded to here.
    pub fn has_read_only_format(&self) -> bool {
        let mut formats = self.gguf.iter().flat_map(|gguf| gguf.formats.values());
        formats.any(|format| !format.has_encoder())
    }

    /// The file's own mix of formats, such as `Q4_K_M`, if the lane runs that and no precision is
    /// named after it.
    fn stored_mix(&self, requested: Precision) -> Option<&'static str> {
        let gguf = self
            .gguf
            .as_ref()
            .filter(|_| self.stored_precision() == Some(self.precision(requested)))?;
        Some(gguf.mix).filter(|&mix| mix != Format::of(self.precision(requested)).name())
    }

    /// What a lane is called that asks for this precision.
    pub fn label(&self, requested: Precision) -> &'static str {
        self.stored_mix(requested)
            .unwrap_or(self.precision(requested).name())
    }

    /// What a lane runs in when it asks for `requested`. A planned file, or one under 8 bits, is
    /// not rounded a second time.
    pub fn precision(&self, requested: Precision) -> Precision {
        let is_narrow = self
            .gguf
            .as_ref()
            .is_some_and(|gguf| gguf.format.is_under_8_bits() || gguf.provenance.is_planned);
        self.stored_precision()
            .filter(|_| is_narrow && requested != Precision::F32)
            .unwrap_or(requested)
    }

    /// Whether a lane's weights are the file's own values.
    pub fn keeps_weights(&self, requested: Precision) -> bool {
        let precision = self.precision(requested);
        precision == Precision::F32
            || [self.stored_precision(), self.published_half].contains(&Some(precision))
    }

    /// Whether loading has to quantize, which takes several times as long as a replay.
    pub fn quantizes(&self, requested: Precision) -> bool {
        requested.is_quantized() && !self.keeps_weights(requested)
    }

    /// GGUF has one architecture for all encoders.
    fn gguf_family(&self) -> &'static Family {
        if self.spec.encoder.is_some() {
            &families::bert::FAMILY
        } else {
            self.family
        }
    }

    /// Fails unless GGUF has its family.
    pub fn check_gguf(&self) -> Result<(), Error> {
        let Family {
            title,
            gguf_architecture,
            ..
        } = self.gguf_family();
        if !gguf_architecture.is_empty() {
            return Ok(());
        }
        Err(Error::Unmade(format!(
            "GGUF has no place for {title} yet, so no file can be written. Load the model by its \
             name or its folder, in any precision."
        )))
    }

    fn names(&self) -> &'static Names {
        if self.gguf.is_some() {
            &self.family.gguf_names
        } else {
            &self.family.checkpoint_names
        }
    }

    fn stored_format(&self, tensor: &TensorSpec) -> Option<Format> {
        self.gguf.as_ref()?.formats.get(&tensor.name).copied()
    }

    pub fn plan(&self, recipe: impl Into<Recipe>) -> Result<Plan, Error> {
        let recipe = recipe.into();
        let layout = self.names().layout(&self.spec);
        let recipe = Recipe {
            precision: self.precision(recipe.precision),
            ..recipe
        };
        let is_as_stored = self.stored_precision() == Some(recipe.precision);
        let asked = recipe.formats(&layout);
        let choose = |id, tensor: &TensorSpec| {
            self.stored_format(tensor)
                .filter(|_| is_as_stored)
                .unwrap_or_else(|| asked(id, tensor))
        };
        Plan::new(&layout, &choose, &|tensor| self.stored_format(tensor))
    }

    /// A plan that no precision names.
    pub fn plan_by(&self, choose: impl Fn(MatrixId) -> Format) -> Result<Plan, Error> {
        Plan::new(
            &self.names().layout(&self.spec),
            &|id, _| choose(id),
            &|tensor| self.stored_format(tensor),
        )
    }

    /// What a lane takes beside its weights and the cache of a long text.
    fn working_bytes(&self) -> u64 {
        /// The tensor in transit, the activations and the code, as measured on the catalog's models.
        const FIXED: u64 = 35_000_000;
        /// Of a token: the tokenizer and the screen, and the compiler of schemas and calls.
        const TOKENIZER: u64 = 400;
        const SCHEMAS: u64 = 300;
        let per_token = TOKENIZER
            + if self.spec.encoder.is_none() {
                SCHEMAS
            } else {
                0
            };
        FIXED + per_token * self.spec.sizes.vocabulary as u64 + self.spec.most_cache_bytes(0)
    }

    pub fn outline(&self, requested: Precision) -> Result<Outline, Error> {
        let plan = self.plan(requested)?;
        let precision = self.precision(requested);
        let bytes = |band: &Band, format: Format| {
            band.shape().rows as u64 * format.bytes(band.shape().columns) as u64
        };
        let vector = |vector: &Vector| {
            vector
                .tensors()
                .iter()
                .map(|tensor| 4 * tensor.len() as u64)
                .sum()
        };
        let loaded = plan.0.total(|band| bytes(band, band.loaded_as), vector);
        let residual = if self.quantizes(requested) {
            bytes(plan.0.projection(), Format::Q4_0)
        } else {
            0
        };
        let narrowed = if plan.is_narrowed() { loaded / 4 } else { 0 };
        Ok(Outline {
            precision,
            peak_bytes: loaded + residual + narrowed + self.working_bytes(),
            vocabulary: vocabulary(self.spec.sizes, &self.tokenizer),
            context: self.spec.sizes.context,
            quantized: self.quantized(),
            keeps_weights: self.keeps_weights(requested),
            stored_mix: self.stored_mix(requested).map(str::to_owned),
            published_half: self.published_half,
            task: self.spec.task.as_deref().map(task::Task::outline),
        })
    }

    /// Fails unless the other model's token ids, and rows of logits, mean the same.
    pub fn check_tokenizer(&self, other: &Self) -> Result<(), Error> {
        let [ours, theirs] =
            [self, other].map(|model| vocabulary(model.spec.sizes, &model.tokenizer));
        if ours == theirs {
            Ok(())
        } else {
            Err(Error::OtherTokenizer)
        }
    }

    /// How the file's weights have been rounded, if they have.
    pub fn quantized(&self) -> Option<Quantized> {
        self.gguf.as_ref()?.provenance.quantized()
    }

    /// Gives `out` a GGUF file of a lane of this model, piece by piece. `source` is what the file
    /// says that it was made from, unless these weights are not the original ones. `is_planned`
    /// is whether its formats were chosen by measuring.
    pub fn write_gguf(
        &self,
        lane: &Lane<Plain>,
        name: &str,
        source: Option<String>,
        is_planned: bool,
        mut out: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.check_gguf()?;
        let known = self
            .gguf
            .as_ref()
            .map(|gguf| gguf.provenance.clone())
            .unwrap_or_default();
        let source_model = known
            .source_model
            .or(source.filter(|_| known.rounded_to.is_none()));
        gguf::write(
            self.gguf_family(),
            lane,
            name,
            &gguf::Provenance {
                source_model,
                is_planned: is_planned || known.is_planned,
                ..known
            },
            &mut out,
        )
    }

    /// For writing a model that was trained from this one, and so has weights of its own.
    pub fn without_provenance(&self) -> Self {
        Self {
            gguf: None,
            ..self.clone()
        }
    }

    /// The matrices that a GGUF file has of a lane with this spec. Those of one product follow each
    /// other.
    pub fn gguf_matrices(&self, spec: &Spec) -> Vec<(MatrixId, Shape)> {
        self.gguf_family()
            .gguf_names
            .layout(spec)
            .leaves()
            .0
            .into_iter()
            .map(|(id, tensor)| (*id, tensor.shape()))
            .collect()
    }

    /// Streams the weights onto the device.
    pub async fn load<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        recipe: impl Into<Recipe>,
    ) -> Result<Lane<D::Backend>, Error> {
        let recipe = recipe.into();
        match self
            .load_planned(files, device.clone(), &self.plan(recipe)?, None)
            .await
        {
            Err(Error::HeadNotTied) => self.load_untied(files, device, recipe).await,
            loaded => loaded,
        }
    }

    /// For a file with a head that differs from the table that its config ties it to. transformers
    /// uses that head too.
    pub async fn load_untied<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        recipe: Recipe,
    ) -> Result<Lane<D::Backend>, Error> {
        let untied = self.untied();
        untied
            .load_planned(files, device, &untied.plan(recipe)?, None)
            .await
    }

    /// Like `load`, and the sink gets what `replay` takes.
    pub async fn load_planned<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        plan: &Plan,
        sink: Option<RecordSink<'_>>,
    ) -> Result<Lane<D::Backend>, Error> {
        let device = Recorder {
            device,
            sink,
            matrices: Default::default(),
        };
        for band in plan.bands() {
            device.verify(&self.spec, band.format).await?;
        }
        let stored_bias = self.gguf.as_ref().and_then(|gguf| gguf.logit_bias.clone());
        let (mut backend, mut bias, own_bias) = if plan.is_narrowed() {
            let (mut plain, residual, own_bias) = self.stream(files, PlainDevice, plan).await?;
            let residual = residual.filter(|_| stored_bias.is_none());
            stored_bias
                .map(|bias| plain.set_logit_bias(bias))
                .transpose()?;
            calibration::narrow(&mut plain, residual, plan, &self.tokenizer)?;
            let weights = plain.weights.copy_to(&device)?;
            (
                device.assemble(plain.spec, weights)?,
                plain.logit_bias,
                own_bias,
            )
        } else {
            let (mut backend, residual, own_bias) = self.stream(files, device, plan).await?;
            let bias = match (stored_bias, residual) {
                (Some(bias), _) => bias,
                (None, Some(residual)) => residual.calibrate(&mut backend, &self.tokenizer).await?,
                (None, None) => vec![0.0; self.spec.sizes.vocabulary],
            };
            (backend, bias, own_bias)
        };
        for (bias, own) in bias.iter_mut().zip(own_bias) {
            *bias += own;
        }
        prepared::record_logit_bias(sink, &bias);
        backend.set_logit_bias(bias)?;
        Ok(Lane::new(backend, self.tokenizer.clone()))
    }

    fn as_stored(&self) -> Result<Plan, Error> {
        self.plan(
            self.stored_precision()
                .or(self.published_half)
                .unwrap_or(Precision::F32),
        )
    }

    fn untied(&self) -> Self {
        Self {
            spec: Spec {
                head: HeadSpec::Untied,
                ..self.spec.clone()
            },
            ..self.clone()
        }
    }

    /// Reads all the weights and keeps none, to find whether they are whole and fit the rest of the
    /// model.
    pub async fn check_weights(&self, files: &mut impl Files) -> Result<(), Error> {
        match self
            .read_weights(files, &self.as_stored()?, &mut |_, _, _| Ok(()))
            .await
        {
            Ok(_) | Err(Error::HeadNotTied) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A hash of the weights, whatever their files are called, and in whatever order those have
    /// them.
    pub async fn hash_weights(&self, files: &mut impl Files) -> Result<String, Error> {
        match self.hash_as_stored(files).await {
            Err(Error::HeadNotTied) => self.untied().hash_as_stored(files).await,
            hashed => hashed,
        }
    }

    async fn hash_as_stored(&self, files: &mut impl Files) -> Result<String, Error> {
        let mut batches = BTreeMap::new();
        let mut note = |band, first_row, rows: Rows<'_>| {
            batches.insert((band, first_row), sha256(rows.bytes()));
            Ok(())
        };
        let (vectors, _) = self
            .read_weights(files, &self.as_stored()?, &mut note)
            .await?;
        let vectors = vectors
            .iter()
            .map(|vector| sha256(bytemuck::cast_slice(vector)));
        Ok(sha256(
            batches
                .into_values()
                .chain(vectors)
                .collect::<String>()
                .as_bytes(),
        ))
    }

    pub fn replay<'a, D: Device>(&'a self, device: D, plan: &'a Plan) -> Replay<'a, D> {
        Replay::new(device, &self.spec, plan)
    }

    /// It also returns the model's own bias of the logits, which most models have none of.
    async fn stream<D: Device>(
        &self,
        files: &mut impl Files,
        device: D,
        plan: &Plan,
    ) -> Result<(D::Backend, Option<Residual>, Vec<f32>), Error> {
        let bands = plan.bands();
        let mut matrices: Vec<Option<D::Matrix>> = bands.iter().map(|_| None).collect();
        let mut write = |index: usize, first_row, rows: Rows<'_>| {
            let matrix = match &mut matrices[index] {
                Some(matrix) => matrix,
                empty => {
                    empty.insert(device.allocate(bands[index].shape(), bands[index].loaded_as)?)
                }
            };
            device.write_rows(matrix, first_row, rows);
            Ok(())
        };
        let (vectors, residual) = self.read_weights(files, plan, &mut write).await?;
        let mut matrices = matrices.into_iter();
        let mut vectors = vectors.into_iter();
        let unread = || Error::bad_file("The file of weights", "it was not read to its end");
        let weights = plan.0.try_map(
            |_| matrices.next().flatten().ok_or_else(unread),
            |_| vectors.next().ok_or_else(unread),
        )?;
        let own_bias = match &weights.head {
            Head::Masked { logit_bias, .. } => logit_bias.clone(),
            _ => Vec::new(),
        };
        Ok((
            device.assemble(self.spec.clone(), weights)?,
            residual,
            own_bias,
        ))
    }

    /// It knows no device, so that a worker has its code once.
    async fn read_weights(
        &self,
        files: &mut impl Files,
        plan: &Plan,
        write: WriteRows<'_>,
    ) -> Result<(Vec<Vec<f32>>, Option<Residual>), Error> {
        let mut loader = Loader::new(write, &self.spec, self.names(), plan);
        match &self.gguf {
            Some(gguf) => {
                loader.vectors.clone_from(&gguf.biases);
                loader.check_listing(&gguf.files[0], gguf.formats.keys())?;
                for file in &gguf.files {
                    files
                        .read(file, &mut loader.consumer(file, gguf::parse_tensors))
                        .await?;
                }
            }
            None => read_safetensors(files, &mut loader).await?,
        }
        loader.finish()
    }
}

/// Early models of the BERT family have only a list of their tokens.
async fn read_tokenizer(files: &mut impl Files, spec: &Spec) -> Result<Tokenizer, Error> {
    let settings = Settings::read(files, false).await?;
    let [whole, list] = [ModelFile::Tokenizer, ModelFile::WordPieces];
    let is_encoder = spec.encoder.is_some();
    let has_only_list =
        is_encoder && files.holds(list.name()).await && !files.holds(whole.name()).await;
    let from_json = |bytes: &[u8]| {
        let tokenizer = match spec.head {
            HeadSpec::States => Tokenizer::for_retraining(bytes, &settings),
            _ => Tokenizer::with_settings(bytes, &settings),
        };
        tokenizer?.for_model(spec, whole.name())
    };
    let from_list =
        |bytes: &[u8]| Tokenizer::of_list(bytes, &settings)?.for_model(spec, list.name());
    let mut found = None;
    if !has_only_list {
        found = optional(read_whole(files, whole, from_json).await)?;
    }
    if found.is_none() && is_encoder {
        found = optional(read_whole(files, list, from_list).await)?;
    }
    found.ok_or(Error::NoTokenizer)
}

/// Equal for models whose token ids, and rows of logits, mean the same.
pub(crate) fn vocabulary(sizes: Sizes, tokenizer: &Tokenizer) -> String {
    format!("{}/{}", sizes.vocabulary, tokenizer.fingerprint())
}

/// Reads the one file of weights, or else the shards that an index lists.
async fn read_safetensors(files: &mut impl Files, loader: &mut Loader<'_>) -> Result<(), Error> {
    let single = ModelFile::Weights.name();
    let listing = ModelFile::Index.name();
    let mut absence = Error::Missing(listing.to_owned());
    if files.holds(single).await || !files.holds(listing).await {
        match files
            .read(single, &mut loader.consumer(single, safetensors::parse))
            .await
        {
            Err(error) if error.is_missing() => absence = error,
            read => return read,
        }
    }
    let parse = |bytes: &[u8]| {
        ShardIndex::parse(bytes).map_err(|cause| Error::unparsed(listing, bytes, cause))
    };
    let index = optional(read_whole(files, listing, parse).await)?.ok_or(absence)?;
    loader.check_listing(listing, index.weight_map.keys())?;
    for shard in index.shards() {
        files
            .read(shard, &mut loader.consumer(shard, safetensors::parse))
            .await?;
    }
    Ok(())
}
