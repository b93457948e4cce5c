//! Finds the GPU, checks it against known answers, takes a model's weights, and fits the kernels to
//! both.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use burn_wgpu::wgpu;
use photofinish_engine::{
    Device, Error, Format, Rows, Shape, Sizes, Spec, Tuned, TuningStore, Weights, self_check,
    sha256,
};

use crate::BoxedFuture;
use crate::backend::{Gpu, clock};
use crate::buffer::BINDING_BYTES;
use crate::connection::Connection;
use crate::kernel::SOURCES;
use crate::matrix::Matrix;
use crate::model::{GpuModel, Kernels};
use crate::tuner;
use crate::variants::{ATTENTIONS, MATVECS, TILES, Tuning, Workload};

#[derive(Clone)]
pub struct GpuDevice {
    pub(crate) connection: Connection,
    segment_bytes: usize,
    kernels: Kernels,
    /// What a browser says of the adapter beyond its name.
    identity: String,
    /// Whether it has failed the self-check with subgroups.
    shuns_subgroups: Arc<AtomicBool>,
    /// The seeded models that it has passed the self-check on.
    passed: Arc<Mutex<Vec<(Spec, Format)>>>,
}

impl GpuDevice {
    /// Opens the system's preferred adapter, once per process.
    pub async fn open() -> Result<Self, Error> {
        let connection = Connection::open().await?;
        let has_subgroups = connection.features.contains(wgpu::Features::SUBGROUP);
        Ok(Self {
            connection,
            segment_bytes: BINDING_BYTES,
            kernels: Kernels {
                has_subgroups,
                ..Kernels::default()
            },
            identity: String::new(),
            shuns_subgroups: Arc::default(),
            passed: Arc::default(),
        })
    }

    /// Fails if the adapter has reported an error.
    pub fn check(&self) -> Result<(), Error> {
        self.connection.check()
    }

    /// For the readback of a tensor that burn's own operations made. It comes promptly, and with
    /// the adapter's errors.
    pub async fn watch<T: 'static>(
        &self,
        reading: impl Future<Output = Result<T, Error>> + 'static,
    ) -> Result<T, Error> {
        self.connection.watch(Box::pin(reading)).await
    }

    pub fn adapter_name(&self) -> &str {
        &self.connection.adapter.name
    }

    /// Whether the adapter is emulated on the CPU, in which case its speed says nothing about a
    /// GPU.
    pub fn is_software(&self) -> bool {
        self.connection.is_software()
    }

    /// The most bytes that one of burn's tensors can have.
    pub fn largest_buffer(&self) -> u64 {
        self.connection.client.properties().memory.max_page_size
    }

    /// Cuts matrices into smaller segments, so that small models can test the cutting.
    #[doc(hidden)]
    pub fn with_segment_bytes(self, segment_bytes: usize) -> Self {
        Self {
            segment_bytes,
            ..self
        }
    }

    /// Models start with these variants, so that tests can force each one.
    #[doc(hidden)]
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        Self {
            kernels: Kernels {
                tuning,
                ..self.kernels
            },
            passed: Arc::default(),
            ..self
        }
    }

    /// Cuts prompts into the shortest passes, as on a slow GPU.
    #[doc(hidden)]
    pub fn with_short_passes(self) -> Self {
        Self {
            kernels: Kernels {
                has_short_passes: true,
                ..self.kernels
            },
            ..self
        }
    }

    /// For a browser, where wgpu does not know of the feature, and for tests.
    pub fn with_subgroups(self, has_subgroups: bool) -> Self {
        Self {
            kernels: Kernels {
                has_subgroups,
                ..self.kernels
            },
            ..self
        }
    }

    /// For a browser, where wgpu knows too little to tell one adapter from another.
    pub fn with_identity(self, identity: String) -> Self {
        Self { identity, ..self }
    }

    /// Seeded models that between them run all the shaders that this model does, on matrices in
    /// this format.
    fn stand_ins(&self, model: &Spec, format: Format) -> Vec<Spec> {
        // It is long enough for tiles, and for attention to be split.
        let long = Sizes {
            context: self.kernels.tuning.attention().span + 20,
            ..self_check::SMALL_GROUPED
        };
        let [small, long] =
            [self_check::SMALL, long].map(|sizes| self_check::fitting(sizes, format));
        [self_check::gpt2(small), self_check::llama(long)]
            .into_iter()
            .chain(self_check::likeness(model, format))
            .collect()
    }

    /// How its answers differ from the plain backend's, if they do. The device stays usable,
    /// whatever it has refused.
    fn find_fault<'a>(
        &'a self,
        specs: &'a [Spec],
        format: Format,
    ) -> BoxedFuture<'a, Option<String>> {
        Box::pin(async move {
            for spec in specs {
                // An error in earlier work is not this trial's to forget.
                self.connection.finish().await?;
                let fault = match self_check::find_fault(self.clone(), spec, &[format]).await {
                    Ok(None) => continue,
                    Ok(Some(fault)) | Err(Error::Gpu(fault)) => fault,
                    Err(Error::NotFinite) => "its results were not finite".to_owned(),
                    Err(other) => return Err(other),
                };
                return self.connection.recover().await.map(|()| Some(fault));
            }
            Ok(None)
        })
    }

    /// Names all that the best tuning depends on: the adapter, this release's kernels, and the
    /// model's shapes.
    fn tuning_key(&self, model: &GpuModel) -> String {
        let matrices: Vec<_> = model
            .matrices()
            .map(|matrix| (matrix.shape, matrix.format))
            .collect();
        let Sizes {
            heads, head_width, ..
        } = model.spec.sizes;
        let release = (
            env!("CARGO_PKG_VERSION"),
            SOURCES,
            MATVECS,
            TILES,
            ATTENTIONS,
            Workload::ALL,
        );
        let device = (
            &self.connection.adapter,
            &self.identity,
            model.kernels.has_subgroups,
        );
        sha256(format!("{release:?} {device:?} {matrices:?} {heads} {head_width}").as_bytes())
    }

    /// Gives the model these variants, if they pass the self-check. It keeps its own otherwise.
    fn adopt<'a>(&'a self, gpu: &'a mut Gpu, tuning: Tuning) -> BoxedFuture<'a, bool> {
        Box::pin(async move {
            let kernels = Kernels {
                tuning,
                least_width: gpu.model.spec.sizes.width,
                ..gpu.model.kernels
            };
            let is_used = |&format: &_| gpu.model.matrices().any(|matrix| matrix.format == format);
            for format in Format::ALL
                .iter()
                .copied()
                .filter(is_used)
                .filter(|_| tuning != gpu.model.kernels.tuning)
            {
                // The seeded models' prompts are short, and must try the tiles.
                let tuned = Self {
                    kernels: Kernels {
                        tuning: tuning.all_tiled(),
                        ..kernels
                    },
                    ..self.clone()
                };
                if tuned
                    .find_fault(&tuned.stand_ins(&gpu.model.spec, format), format)
                    .await?
                    .is_some()
                {
                    return Ok(false);
                }
            }
            gpu.model.kernels = kernels;
            gpu.compile();
            gpu.model.fence().await.map(|_| true)
        })
    }
}

impl Device for GpuDevice {
    type Matrix = Matrix;
    type Backend = Gpu;

    async fn verify(&self, spec: &Spec, format: Format) -> Result<(), Error> {
        let passed = || self.passed.lock().unwrap_or_else(PoisonError::into_inner);
        let mut specs = self.stand_ins(spec, format);
        specs.retain(|spec| !passed().contains(&(spec.clone(), format)));
        let mut fault = self.find_fault(&specs, format).await?;
        if fault.is_some()
            && self.kernels.has_subgroups
            && !self.shuns_subgroups.swap(true, Ordering::Relaxed)
        {
            fault = self.find_fault(&specs, format).await?;
        }
        if let Some(fault) = fault {
            return Err(Error::Gpu(format!(
                "it did not pass the self-check ({fault})"
            )));
        }
        passed().extend(specs.into_iter().map(|spec| (spec, format)));
        Ok(())
    }

    fn allocate(&self, shape: Shape, format: Format) -> Result<Matrix, Error> {
        let matrix = Matrix::empty(&self.connection.client, shape, format, self.segment_bytes)?;
        self.connection.check().map(|()| matrix)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, spec: Spec, weights: Weights<Matrix>) -> Result<Gpu, Error> {
        let has_subgroups =
            self.kernels.has_subgroups && !self.shuns_subgroups.load(Ordering::Relaxed);
        let gpu = Gpu::new(GpuModel::new(
            &self.connection,
            Kernels {
                has_subgroups,
                ..self.kernels
            },
            spec,
            weights,
        ));
        self.connection.check().map(|()| gpu)
    }

    async fn tune(
        &self,
        gpu: &mut Gpu,
        store: &impl TuningStore,
        is_forced: bool,
    ) -> Result<Option<Tuned>, Error> {
        let lag = gpu.measure_lag().await?;
        let key = self.tuning_key(&gpu.model);
        if !is_forced {
            if let Some(tuning) = store
                .recall(&key)
                .await
                .as_deref()
                .and_then(Tuning::from_digits)
                && self.adopt(gpu, tuning).await?
            {
                return Ok(None);
            }
            if self.is_software() || lag > tuner::MAX_LAG {
                return Ok(None);
            }
        }
        let (tuning, mut tuned) = match tuner::tune(&mut gpu.model, clock, lag).await {
            // A variant that this driver refuses does not spoil those that the model has.
            Err(Error::Gpu(_)) => return self.connection.recover().await.map(|()| None),
            timed => timed?,
        };
        tuned.is_adopted = self.adopt(gpu, tuning).await?;
        store
            .remember(&key, &gpu.model.kernels.tuning.digits())
            .await;
        Ok(Some(tuned))
    }
}
