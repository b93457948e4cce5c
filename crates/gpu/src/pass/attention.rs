//! The dispatches of one sequence's attention.

use photofinish_engine::steps::{Attention, Slot};
use photofinish_engine::{KvPrecision, Sizes};

use super::{Handling, Pass, Tokens};
use crate::buffer::Buffer;
use crate::kernel::{Shader, Wgsl};
use crate::model::{GpuModel, MAX_SPLITS};
use crate::params::Params;

/// Of `attention_tile.wgsl`: a workgroup's threads, and the tokens of each of its teams.
const TILE_THREADS: usize = 64;
const TEAM_TOKENS: usize = 4;

impl Pass<'_> {
    /// How many workgroups share a head of one token.
    pub fn splits(model: &GpuModel, reach: usize) -> usize {
        reach
            .div_ceil(model.kernels.tuning.attention().span)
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
        let params = Params {
            sequence_row,
            ..self.attention_params(attention, tokens)
        };
        let work = attention_work(self.model.spec.sizes, reach) * tokens.count as f64;
        match tokens.handling {
            Handling::Decoded => {
                let splits = Self::splits(self.model, reach);
                self.attend_in_splits(params, tokens.count, cache, splits, work)
            }
            _ => self.attend_in_tiles(params, tokens.count, cache, work),
        }
    }

    fn attend_in_splits(
        &mut self,
        params: Params,
        tokens: usize,
        cache: &Buffer,
        splits: usize,
        work: f64,
    ) {
        let model = self.model;
        let sizes = model.spec.sizes;
        let variant = model.kernels.tuning.attention();
        let params = Params {
            splits: splits as u32,
            span: variant.span as u32,
            ..params
        };
        let attended = &model.slots[Slot::Attended];
        let out = if splits == 1 { attended } else { &model.splits };
        let attend = on_cache(Wgsl::Attention, in_teams(variant.threads, sizes), model);
        let buffers = [&model.slots[Slot::Qkv], cache, &model.positions(), out];
        self.push(attend, params, buffers, [sizes.heads, tokens, splits], work);

        if splits > 1 {
            let merge = shader(&[Wgsl::Merge], sizes.head_width / 4, sizes);
            self.push_light(merge, params, [out, attended], [sizes.heads, tokens, 1]);
        }
    }

    /// A prompt has enough tokens to keep the GPU busy, so no head is split.
    fn attend_in_tiles(&mut self, params: Params, tokens: usize, cache: &Buffer, work: f64) {
        let model = self.model;
        let sizes = model.spec.sizes;
        let quads = sizes.head_width / 4;
        let inputs = [&model.slots[Slot::Qkv], cache, &model.positions()];
        let store = on_cache(Wgsl::StoreKeys, quads, model);
        self.push_light(store, params, inputs, [sizes.kv_heads, tokens, 1]);

        let threads = in_teams(TILE_THREADS, sizes);
        let attend = on_cache(Wgsl::AttentionTile, threads, model);
        let params = Params {
            tokens: tokens as u32,
            ..params
        };
        let buffers = inputs.into_iter().chain([&model.slots[Slot::Attended]]);
        let token_groups = tokens.div_ceil(threads / quads * TEAM_TOKENS);
        self.push(
            attend,
            params,
            buffers,
            [sizes.heads, token_groups, 1],
            work,
        );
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
            rotates: attention.rotations.is_some().into(),
            rotation_stride: self.model.rotation_stride() as u32 / 4,
            first_rotation: attention.rotations.unwrap_or(0) as u32 / 4,
            query_scale_bits: attention.score_divisor.recip().to_bits(),
            window: attention.window.try_into().unwrap_or(u32::MAX),
            sees_ahead: (!attention.is_causal).into(),
            ..self.params(tokens)
        }
    }
}

/// The most threads that make whole teams. A team has one for each quad of a head.
fn in_teams(threads: usize, sizes: Sizes) -> usize {
    threads - threads % (sizes.head_width / 4)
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

/// Of one token. A multiply-add takes twice as long there as in a matrix's tile.
pub(super) fn attention_work(sizes: Sizes, reach: usize) -> f64 {
    4.0 * reach as f64 * sizes.query_width() as f64
}
