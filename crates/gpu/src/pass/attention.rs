//! The dispatches of one sequence's attention.

use photofinish_engine::steps::{Attention, Slot};
use photofinish_engine::{KvPrecision, Sizes};

use super::{Pass, Tokens};
use crate::buffer::Buffer;
use crate::kernel::{Shader, Wgsl};
use crate::model::{GpuModel, MAX_SPLITS};
use crate::params::Params;

impl Pass<'_> {
    /// How many workgroups share a head of one token.
    pub fn splits(model: &GpuModel, reach: usize) -> usize {
        reach
            .div_ceil(model.kernels.tuning.attention().span())
            .clamp(1, MAX_SPLITS)
    }

    pub fn attend(
        &mut self,
        attention: Attention,
        tokens: Tokens,
        sequence_row: u32,
        cache: &Buffer,
        reach: usize,
    ) {
        let model = self.model;
        let sizes = model.spec.sizes;
        let quads = sizes.head_width / 4;
        // A prompt has enough tokens to keep the GPU busy.
        let splits = if tokens.is_tiled {
            1
        } else {
            Self::splits(model, reach)
        };
        let params = Params {
            sequence_row,
            splits: splits as u32,
            ..self.attention_params(attention, tokens)
        };
        let qkv = &model.slots[Slot::Qkv];
        let positions = &model.positions();
        let attended = &model.slots[Slot::Attended];

        if tokens.is_tiled {
            let store = on_cache(Wgsl::StoreKeys, quads, model);
            let workgroups = [sizes.kv_heads, tokens.count, 1];
            self.push_light(store, params, [qkv, cache, positions], workgroups);
        }

        let threads = model.kernels.tuning.attention().threads;
        let attend = on_cache(Wgsl::Attention, threads, model);
        let out = if splits == 1 { attended } else { &model.splits };
        let buffers = [qkv, cache, positions, out];
        let workgroups = [sizes.heads, tokens.count, splits];
        let work = attention_work(sizes, reach) * tokens.count as f64;
        self.push(attend, params, buffers, workgroups, work);

        if splits > 1 {
            let merge = shader(&[Wgsl::Merge], quads, sizes);
            let workgroups = [sizes.heads, tokens.count, 1];
            self.push_light(merge, params, [&model.splits, attended], workgroups);
        }
    }

    /// A shader with a thread for each value of a slot, which reads the gates' slot.
    pub(super) fn on_gates(&mut self, file: Wgsl, to: Slot, tokens: Tokens) {
        const THREADS: usize = 64;
        let GpuModel { spec, slots, .. } = self.model;
        let params = Params {
            query_width: spec.sizes.query_width() as u32,
            kv_width: spec.sizes.kv_width() as u32,
            gates: spec.sizes.attention_gates as u32,
            ..self.params(tokens)
        };
        let workgroups = [to.width(spec.sizes).div_ceil(THREADS), tokens.count, 1];
        let buffers = [&slots[Slot::GatedQkv], &slots[to]];
        self.push_light(Shader::new(&[file], THREADS), params, buffers, workgroups);
    }

    fn attention_params(&self, attention: Attention, tokens: Tokens) -> Params {
        let sizes = self.model.spec.sizes;
        Params {
            query_width: sizes.query_width() as u32,
            kv_width: sizes.kv_width() as u32,
            span: self.model.kernels.tuning.attention().span() as u32,
            rotates: attention.rotations.is_some().into(),
            rotation_stride: self.model.rotation_stride() as u32 / 4,
            first_rotation: attention.rotations.unwrap_or(0) as u32 / 4,
            query_scale_bits: attention.score_divisor.recip().to_bits(),
            window: attention.window.try_into().unwrap_or(u32::MAX),
            sees_ahead: (!attention.is_causal).into(),
            is_stored: tokens.is_tiled.into(),
            ..self.params(tokens)
        }
    }
}

fn on_cache(file: Wgsl, threads: usize, model: &GpuModel) -> Shader {
    let with = |cache| shader(&[cache, Wgsl::Keys, file], threads, model.spec.sizes);
    match model.kv {
        KvPrecision::F32 => with(Wgsl::CacheF32),
        half => with(Wgsl::Cache16).with("IS_BFLOAT", (half == KvPrecision::Bf16).into()),
    }
}

fn shader(files: &[Wgsl], threads: usize, sizes: Sizes) -> Shader {
    let files = [&[Wgsl::Softmax], files].concat();
    Shader::new(&files, threads).with("HEAD_WIDTH", sizes.head_width)
}

/// Of one token. A multiply-add takes several times as long there as in a tile.
pub(super) fn attention_work(sizes: Sizes, reach: usize) -> f64 {
    8.0 * reach as f64 * sizes.query_width() as f64
}
