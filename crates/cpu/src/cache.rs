//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use bytemuck::cast_slice_mut;
use photofinish_engine::{Error, MixerSpec, Precision, Sizes, Spec, math};

use crate::kernels::attention::Attention;
use crate::kernels::product::{Bf16Unit, F16Unit, F32Unit, FloatUnit};
use crate::pool::ThreadPool;
use crate::simd::SIMD_WIDTH;

#[derive(Default)]
pub struct Cache {
    pub tokens: usize,
    pub(crate) layers: Vec<LayerCache>,
}

/// What a layer's mixer keeps.
pub enum LayerCache {
    Attention(Box<dyn AttentionCache>),
    /// `[positions, width]`. A convolution reads only the latest, but with all of them it can be
    /// restored to any.
    Convolution(Vec<f32>),
}

impl LayerCache {
    fn empty(mixer: MixerSpec, kv: Precision) -> Self {
        match mixer {
            MixerSpec::Attention(_) => Self::Attention(match kv {
                Precision::F16 => KeysAndValues::<F16Unit>::empty(),
                Precision::Bf16 => KeysAndValues::<Bf16Unit>::empty(),
                _ => KeysAndValues::<F32Unit>::empty(),
            }),
            MixerSpec::Convolution { .. } => Self::Convolution(Vec::new()),
        }
    }

    /// In tokens.
    fn capacity(&self, sizes: Sizes) -> usize {
        match self {
            Self::Attention(cache) => cache.capacity(),
            Self::Convolution(inputs) => inputs.len() / sizes.width,
        }
    }

    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Self, Error> {
        Ok(match self {
            Self::Attention(cache) => Self::Attention(cache.copy(sizes, capacity)?),
            Self::Convolution(inputs) => Self::Convolution(copy(inputs, capacity * sizes.width)?),
        })
    }
}

impl Cache {
    /// Makes room for this many tokens in all. It keeps those that it has, also if it fails.
    /// A new one takes `kv` as the precision of its keys and values.
    pub(crate) fn reserve(
        &mut self,
        spec: &Spec,
        kv: Precision,
        tokens: usize,
    ) -> Result<(), Error> {
        let sizes = spec.sizes;
        if self.layers.is_empty() {
            self.layers = spec
                .layers
                .iter()
                .map(|layer| LayerCache::empty(layer.mixer, kv))
                .collect();
        }
        for layer in &mut self.layers {
            if layer.capacity(sizes) < tokens {
                *layer = layer
                    .copy(sizes, sizes.capacity_for(tokens))
                    .map_err(|_| spec.cache_is_full(tokens))?;
            }
        }
        Ok(())
    }

    pub(crate) fn fork(&self, spec: &Spec) -> Result<Self, Error> {
        let sizes = spec.sizes;
        let capacity = sizes.capacity_for(self.tokens);
        let copy = |layer: &LayerCache| layer.copy(sizes, capacity.min(layer.capacity(sizes)));
        let layers: Result<_, Error> = self.layers.iter().map(copy).collect();
        Ok(Self {
            tokens: self.tokens,
            layers: layers.map_err(|_| spec.cache_is_full(self.tokens))?,
        })
    }

    pub(crate) fn keys_and_values(&mut self, layer: usize) -> &mut dyn AttentionCache {
        match &mut self.layers[layer] {
            LayerCache::Attention(cache) => cache.as_mut(),
            LayerCache::Convolution(_) => {
                unreachable!("the steps and the cache come from one spec")
            }
        }
    }

    pub(crate) fn convolution_inputs(&mut self, layer: usize) -> &mut [f32] {
        match &mut self.layers[layer] {
            LayerCache::Convolution(inputs) => inputs,
            LayerCache::Attention(_) => unreachable!("the steps and the cache come from one spec"),
        }
    }
}

fn copy_start<T: Copy>(to: &mut [T], from: &[T]) {
    let len = to.len().min(from.len());
    to[..len].copy_from_slice(&from[..len]);
}

fn copy(values: &[f32], len: usize) -> Result<Vec<f32>, Error> {
    let mut copy = math::zeros(len)?;
    copy_start(&mut copy, values);
    Ok(copy)
}

/// One layer's keys and values, in any precision.
pub trait AttentionCache: Send + Sync {
    /// In tokens.
    fn capacity(&self) -> usize;

    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Box<dyn AttentionCache>, Error>;

    /// Takes those of `[tokens, qkv_width]`, from position `start` on.
    fn write(&mut self, sizes: Sizes, start: usize, qkv: &[f32]);

    /// As `Attention::mix`.
    fn attend(
        &self,
        attention: Attention,
        pool: &ThreadPool,
        out: &mut [f32],
        shares: &mut Vec<f32>,
    );
}

pub struct KeysAndValues<U> {
    /// A multiple of the panel height.
    pub capacity: usize,
    /// By KV head: a `[capacity, head_width]` matrix.
    keys: Vec<U>,
    /// By KV head: a `[head_width, capacity]` matrix.
    values: Vec<U>,
}

impl<U: FloatUnit> KeysAndValues<U> {
    fn empty() -> Box<dyn AttentionCache> {
        Box::new(Self {
            capacity: 0,
            keys: Vec::new(),
            values: Vec::new(),
        })
    }

    /// The units of one KV head, in `keys` as in `values`.
    fn span(&self, sizes: Sizes, head: usize) -> std::ops::Range<usize> {
        let units = sizes.head_width * self.capacity / SIMD_WIDTH;
        head * units..(head + 1) * units
    }

    /// Its keys and its values.
    #[inline(always)]
    pub fn head(&self, sizes: Sizes, head: usize) -> (&[U], &[U]) {
        (
            &self.keys[self.span(sizes, head)],
            &self.values[self.span(sizes, head)],
        )
    }
}

impl<U: FloatUnit> AttentionCache for KeysAndValues<U> {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Box<dyn AttentionCache>, Error> {
        let capacity = capacity.next_multiple_of(SIMD_WIDTH);
        let units = sizes.kv_width().saturating_mul(capacity / SIMD_WIDTH);
        let mut copy = Self {
            capacity,
            keys: math::zeros(units)?,
            values: math::zeros(units)?,
        };
        let key_units = |capacity: usize| (capacity / SIMD_WIDTH * sizes.head_width).max(1);
        let keys = copy
            .keys
            .chunks_mut(key_units(capacity))
            .zip(self.keys.chunks(key_units(self.capacity)));
        let values = copy
            .values
            .chunks_mut(capacity.max(1))
            .zip(self.values.chunks(self.capacity.max(1)));
        for (to, from) in keys.chain(values) {
            copy_start(to, from);
        }
        Ok(Box::new(copy))
    }

    fn write(&mut self, sizes: Sizes, start: usize, qkv: &[f32]) {
        let head_width = sizes.head_width;
        for head in 0..sizes.kv_heads {
            let span = self.span(sizes, head);
            let keys: &mut [[U::Value; SIMD_WIDTH]] = cast_slice_mut(&mut self.keys[span.clone()]);
            let values: &mut [[U::Value; SIMD_WIDTH]] = cast_slice_mut(&mut self.values[span]);
            for (position, qkv) in (start..).zip(qkv.chunks(sizes.qkv_width())) {
                let key = &qkv[sizes.query_width() + head * head_width..];
                let value = &key[sizes.kv_width()..][..head_width];
                let units = &mut keys[position / SIMD_WIDTH * head_width..][..head_width];
                for (unit, &key) in units.iter_mut().zip(key) {
                    unit[position % SIMD_WIDTH] = U::round(key);
                }
                for (panel, value) in value.chunks_exact(SIMD_WIDTH).enumerate() {
                    let unit = &mut values[panel * self.capacity + position];
                    for (stored, &value) in unit.iter_mut().zip(value) {
                        *stored = U::round(value);
                    }
                }
            }
        }
    }

    fn attend(
        &self,
        attention: Attention,
        pool: &ThreadPool,
        out: &mut [f32],
        shares: &mut Vec<f32>,
    ) {
        attention.mix(self, pool, out, shares);
    }
}
