//! Puts shaders together from their `.wgsl` files, and launches them as burn's custom kernels.
#![allow(unsafe_code)]

use std::fmt::Write;

use burn_wgpu::{CubeDim, KernelSource, SourceKernel, SourceTemplate};
use cubecl::CubeCount;
use cubecl::client::{Client, Graph};
use cubecl::prelude::KernelId;
use cubecl::server::KernelArguments;
use photofinish_engine::Error;

use crate::buffer::Buffer;
use crate::connection::failed;

macro_rules! files {
    ($($name:ident = $file:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Wgsl {
            $($name),*
        }

        /// The text of each `Wgsl`.
        pub const SOURCES: &[&str] = &[$(include_str!(concat!("shaders/", $file))),*];
    };
}

files! {
    Attention = "attention.wgsl",
    AttentionTile = "attention_tile.wgsl",
    Cache16 = "cache_16.wgsl",
    CacheF32 = "cache_f32.wgsl",
    CodesInNibbles = "codes_in_nibbles.wgsl",
    CodesInPlanes = "codes_in_planes.wgsl",
    Convolve = "convolve.wgsl",
    Copy = "copy.wgsl",
    Dense = "dense.wgsl",
    Embed = "embed.wgsl",
    Experts = "experts.wgsl",
    Gate = "gate.wgsl",
    Group = "group.wgsl",
    HalfScales = "half_scales.wgsl",
    Halves = "halves.wgsl",
    HeadNorm = "head_norm.wgsl",
    InputNormed = "input_normed.wgsl",
    InputPlain = "input_plain.wgsl",
    Keys = "keys.wgsl",
    Linear = "linear.wgsl",
    Matmul = "matmul.wgsl",
    Matvec = "matvec.wgsl",
    MatvecBatch = "matvec_batch.wgsl",
    Merge = "merge.wgsl",
    Mix = "mix.wgsl",
    Moments = "moments.wgsl",
    Nibbles = "nibbles.wgsl",
    Norm = "norm.wgsl",
    NormInPlace = "norm_in_place.wgsl",
    Read = "read.wgsl",
    Recur = "recur.wgsl",
    Route = "route.wgsl",
    Routes = "routes.wgsl",
    Sample = "sample.wgsl",
    Sampling = "sampling.wgsl",
    Screen = "screen.wgsl",
    ScreenEstimates = "screen_estimates.wgsl",
    ScreenLevel = "screen_level.wgsl",
    ScreenQuery = "screen_query.wgsl",
    Screened = "screened.wgsl",
    Slices = "slices.wgsl",
    Softmax = "softmax.wgsl",
    State = "state.wgsl",
    StoreKeys = "store_keys.wgsl",
    SubgroupFold = "subgroup_fold.wgsl",
    SubgroupSums = "subgroup_sums.wgsl",
    Survey = "survey.wgsl",
    TileDirect = "tile_direct.wgsl",
    TileStaged = "tile_staged.wgsl",
    Ungate = "ungate.wgsl",
    Unscreened = "unscreened.wgsl",
    Weights16 = "weights_16.wgsl",
    WeightsCoded = "weights_coded.wgsl",
    WeightsF32 = "weights_f32.wgsl",
    WeightsInt4 = "weights_int4.wgsl",
    WeightsInt8 = "weights_int8.wgsl",
    WeightsMxfp4 = "weights_mxfp4.wgsl",
    WorkgroupFold = "workgroup_fold.wgsl",
    WorkgroupSums = "workgroup_sums.wgsl",
}

/// Files that are joined into one module, after a `const NAME: u32` for each constant and for
/// `THREADS`. Each distinct shader is compiled once, which can take a browser most of a second. So
/// there are few constants, and a model's sizes come in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub files: Vec<Wgsl>,
    threads: usize,
    constants: Vec<(&'static str, usize)>,
}

impl Shader {
    pub fn new(files: &[Wgsl], threads: usize) -> Self {
        Self {
            files: files.to_vec(),
            threads,
            constants: Vec::new(),
        }
    }

    pub fn with(mut self, name: &'static str, value: usize) -> Self {
        self.constants.push((name, value));
        self
    }
}

impl KernelSource for Shader {
    fn source(&self) -> SourceTemplate {
        let mut head = String::new();
        let has_subgroups = [Wgsl::SubgroupSums, Wgsl::SubgroupFold]
            .iter()
            .any(|file| self.files.contains(file));
        // Browsers require this line, and the native compiler rejects it.
        if cfg!(target_arch = "wasm32") && has_subgroups {
            head.push_str("enable subgroups;\n");
        }
        for (name, value) in self.constants.iter().chain(&[("THREADS", self.threads)]) {
            let _ = writeln!(head, "const {name}: u32 = {value}u;");
        }
        let texts = self.files.iter().map(|&file| SOURCES[file as usize]);
        texts.fold(SourceTemplate::new(head), SourceTemplate::add_template)
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.clone())
    }

    fn lang(&self) -> &'static str {
        "wgsl"
    }
}

#[derive(Clone)]
pub struct Dispatch {
    pub shader: Shader,
    /// In binding order. The layout is derived from the shader, so it must use every one.
    pub buffers: Vec<Buffer>,
    pub workgroups: [usize; 3],
    /// Roughly how long it takes, in multiply-adds.
    pub work: f64,
}

impl Dispatch {
    /// One that takes next to no time.
    pub fn light(shader: Shader, buffers: impl Into<Vec<Buffer>>, workgroups: usize) -> Self {
        Self {
            shader,
            buffers: buffers.into(),
            workgroups: [workgroups, 1, 1],
            work: 0.0,
        }
    }

    /// Launches one workgroup of it, since some drivers compile a shader only when it first runs.
    /// What that writes is of no use.
    pub fn compile(&self, client: &Client) {
        Self {
            workgroups: [1; 3],
            ..self.clone()
        }
        .launch(client);
    }

    pub fn launch(&self, client: &Client) {
        let bindings = self
            .buffers
            .iter()
            .map(|buffer| buffer.whole().binding())
            .collect();
        let [x, y, z] = self.workgroups.map(|count| count as u32);
        let arguments = KernelArguments::new().with_buffers(bindings);
        let kernel = SourceKernel::new(
            self.shader.clone(),
            CubeDim::new_1d(self.shader.threads as u32),
        );
        client.launch(Box::new(kernel), CubeCount::Static(x, y, z), arguments);
    }
}

/// Dispatches with their bindings resolved, which is most of what launching them costs.
pub struct Recording {
    graph: Graph,
    /// Keeps alive every buffer that the graph binds.
    _dispatches: Vec<Dispatch>,
}

impl Recording {
    pub fn new(client: &Client, dispatches: Vec<Dispatch>) -> Result<Self, Error> {
        client
            .graph_prepare()
            .and_then(|()| client.start_capture())
            .map_err(failed)?;
        for dispatch in &dispatches {
            dispatch.launch(client);
        }
        Ok(Self {
            graph: client.stop_capture().map_err(failed)?,
            _dispatches: dispatches,
        })
    }

    pub fn launch(&self) -> Result<(), Error> {
        // SAFETY: `self` holds every buffer that the kernels bind, and wgpu keeps a buffer until
        // the queued work that uses it is done. A backend is driven from one thread, and so
        // issues everything on one stream.
        unsafe { self.graph.replay() }.map_err(failed)
    }
}
