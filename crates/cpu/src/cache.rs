//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use bytemuck::cast_slice_mut;
use photofinish_engine::{Error, KvPrecision, MixerSpec, Sizes, Snapshots, Spec, math};

use crate::kernels::attention::Attention;
use crate::kernels::cached::{Int8Run, Int16Run, KvUnit};
use crate::kernels::product::{Bf16Unit, F16Unit, F32Unit};
use crate::pool::ThreadPool;
use crate::simd::SIMD_WIDTH;

#[derive(Default)]
pub struct Cache {
    pub tokens: usize,
    pub(crate) layers: Vec<LayerCache>,
    /// Of each recurrent layer's states.
    pub(crate) snapshots: Snapshots<Vec<Vec<f32>>>,
}

/// What a layer's mixer keeps.
pub enum LayerCache {
    Attention(Box<dyn AttentionCache>),
    /// `[positions, width]`. A convolution reads only the latest, but with all of them it can be
    /// restored to any.
    Convolution(Vec<f32>),
    /// The state of each head.
    Recurrence(Vec<f32>),
}

impl LayerCache {
    fn empty(mixer: MixerSpec, sizes: Sizes, kv: KvPrecision) -> Result<Self, Error> {
        Ok(match mixer {
            MixerSpec::Attention(_) => Self::Attention(match kv {
                KvPrecision::F16 => KeysAndValues::<F16Unit>::empty(),
                KvPrecision::Bf16 => KeysAndValues::<Bf16Unit>::empty(),
                KvPrecision::F32 => KeysAndValues::<F32Unit>::empty(),
                KvPrecision::Int16 => KeysAndValues::<Int16Run>::empty(),
                KvPrecision::Int8 => KeysAndValues::<Int8Run>::empty(),
            }),
            MixerSpec::Convolution { .. } => Self::Convolution(Vec::new()),
            MixerSpec::Recurrence { .. } => Self::Recurrence(math::zeros(mixer.state_len(sizes))?),
        })
    }

    /// All of its memory.
    fn parts(&mut self) -> Vec<&mut [u8]> {
        match self {
            Self::Attention(cache) => cache.parts(),
            Self::Convolution(values) | Self::Recurrence(values) => vec![cast_slice_mut(values)],
        }
    }

    fn states(&mut self) -> Option<&mut Vec<f32>> {
        match self {
            Self::Recurrence(states) => Some(states),
            _ => None,
        }
    }

    /// In tokens.
    fn capacity(&self, sizes: Sizes) -> usize {
        match self {
            Self::Attention(cache) => cache.capacity(),
            Self::Convolution(inputs) => inputs.len() / sizes.width,
            Self::Recurrence(_) => usize::MAX,
        }
    }

    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Self, Error> {
        Ok(match self {
            Self::Attention(cache) => Self::Attention(cache.copy(sizes, capacity)?),
            Self::Convolution(inputs) => Self::Convolution(copy(inputs, capacity * sizes.width)?),
            Self::Recurrence(states) => Self::Recurrence(copy(states, states.len())?),
        })
    }
}

impl Cache {
    /// Makes room for this many tokens in all. It keeps those that it has, also if it fails.
    /// A new one takes `kv` as the precision of its keys and values.
    pub(crate) fn reserve(
        &mut self,
        spec: &Spec,
        kv: KvPrecision,
        tokens: usize,
    ) -> Result<(), Error> {
        let sizes = spec.sizes;
        if self.layers.is_empty() {
            self.layers = spec
                .layers
                .iter()
                .map(|layer| LayerCache::empty(layer.mixer, sizes, kv))
                .collect::<Result<_, _>>()?;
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
            snapshots: Snapshots::default(),
        })
    }

    /// As `Backend::export`. Each layer has just the room for its tokens.
    pub(crate) fn export(&self, sizes: Sizes) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for layer in &self.layers {
            for part in layer.copy(sizes, self.tokens)?.parts() {
                bytes.extend_from_slice(part);
            }
        }
        Ok(bytes)
    }

    pub(crate) fn import(
        spec: &Spec,
        kv: KvPrecision,
        mut bytes: &[u8],
        tokens: usize,
    ) -> Option<Self> {
        let mut layers = Vec::new();
        for layer in &spec.layers {
            let empty = LayerCache::empty(layer.mixer, spec.sizes, kv).ok()?;
            let mut layer = empty.copy(spec.sizes, tokens).ok()?;
            for part in layer.parts() {
                part.copy_from_slice(bytes.split_off(..part.len())?);
            }
            layers.push(layer);
        }
        bytes.is_empty().then(|| Self {
            tokens,
            layers,
            snapshots: Snapshots::default(),
        })
    }

    /// As `Backend::save`, in a recurrent model.
    pub(crate) fn save(&mut self) -> Result<(), Error> {
        let states = self.layers.iter_mut().filter_map(LayerCache::states);
        let copies = || states.map(|states| copy(states, states.len())).collect();
        self.snapshots.save(self.tokens, copies)
    }

    /// As `Backend::restore`, in a recurrent model.
    pub(crate) fn restore(&mut self, tokens: usize) -> usize {
        let states = self.layers.iter_mut().filter_map(LayerCache::states);
        self.snapshots.restore(self.tokens, tokens, |saved| {
            for (states, saved) in states.zip(saved) {
                states.copy_from_slice(saved);
            }
        })
    }

    /// Those of a recurrent layer, for the tokens after its own.
    pub(crate) fn states(&mut self, layer: usize) -> &mut [f32] {
        let states = self.layers[layer].states().unwrap_or_else(|| mismatch());
        if self.tokens == 0 {
            states.fill(0.0);
        }
        states
    }

    pub(crate) fn keys_and_values(&mut self, layer: usize) -> &mut dyn AttentionCache {
        match &mut self.layers[layer] {
            LayerCache::Attention(cache) => cache.as_mut(),
            _ => mismatch(),
        }
    }

    pub(crate) fn convolution_inputs(&mut self, layer: usize) -> &mut [f32] {
        match &mut self.layers[layer] {
            LayerCache::Convolution(inputs) => inputs,
            _ => mismatch(),
        }
    }
}

fn mismatch() -> ! {
    unreachable!("the steps and the cache come from one spec")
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

    /// All of its memory.
    fn parts(&mut self) -> Vec<&mut [u8]>;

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
    /// A multiple of `Self::STEP`.
    pub capacity: usize,
    heads: Vec<KvHead<U>>,
}

pub struct KvHead<U> {
    /// A `[capacity, head_width]` matrix.
    pub keys: Vec<U>,
    /// A `[head_width, capacity]` matrix.
    pub values: Vec<U>,
    /// Of each position's value. Floats have none.
    pub scales: Vec<f32>,
}

impl<U: KvUnit> KeysAndValues<U> {
    /// The positions that are whole panels of keys, and whole units of values.
    pub const STEP: usize = if U::COLUMNS > 1 {
        U::COLUMNS
    } else {
        SIMD_WIDTH
    };

    fn empty() -> Box<dyn AttentionCache> {
        Box::new(Self {
            capacity: 0,
            heads: Vec::new(),
        })
    }

    /// That which a query's head attends to.
    #[inline(always)]
    pub fn head_of(&self, sizes: Sizes, query_head: usize) -> &KvHead<U> {
        &self.heads[query_head / (sizes.heads / sizes.kv_heads)]
    }
}

impl<U: KvUnit> KvHead<U> {
    fn zeros(head_width: usize, capacity: usize) -> Result<Self, Error> {
        let key_units = head_width.div_ceil(U::COLUMNS);
        Ok(Self {
            keys: math::zeros(capacity / SIMD_WIDTH * key_units)?,
            values: math::zeros(head_width / SIMD_WIDTH * (capacity / U::COLUMNS))?,
            scales: math::zeros(if U::COLUMNS > 1 { capacity } else { 0 })?,
        })
    }

    /// Takes as many of the other's positions as it has room for.
    fn fill(&mut self, other: &Self, head_width: usize) {
        let stride = |values: &[U]| (values.len() / (head_width / SIMD_WIDTH)).max(1);
        let ours = stride(&self.values);
        let theirs = other.values.chunks(stride(&other.values));
        for (to, from) in self.values.chunks_mut(ours).zip(theirs) {
            copy_start(to, from);
        }
        copy_start(&mut self.keys, &other.keys);
        copy_start(&mut self.scales, &other.scales);
    }

    fn put(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let panel = position / SIMD_WIDTH * key.len().div_ceil(U::COLUMNS);
        U::put_key(&mut self.keys[panel..], position % SIMD_WIDTH, key);
        let mut inverse = 1.0;
        if let Some(scale) = U::value_scale(value) {
            self.scales[position] = scale;
            inverse /= scale;
        }
        let panels = value.as_chunks::<SIMD_WIDTH>().0;
        let stride = self.values.len() / panels.len();
        for (units, values) in self.values.chunks_mut(stride).zip(panels) {
            let scaled = values.map(|value| value * inverse);
            units[position / U::COLUMNS].put_column(position % U::COLUMNS, scaled);
        }
    }
}

impl<U: KvUnit> AttentionCache for KeysAndValues<U> {
    fn capacity(&self) -> usize {
        self.capacity
    }

    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Box<dyn AttentionCache>, Error> {
        let capacity = capacity.next_multiple_of(Self::STEP);
        let mut heads = (0..sizes.kv_heads)
            .map(|_| KvHead::zeros(sizes.head_width, capacity))
            .collect::<Result<Vec<_>, _>>()?;
        for (to, from) in heads.iter_mut().zip(&self.heads) {
            to.fill(from, sizes.head_width);
        }
        Ok(Box::new(Self { capacity, heads }))
    }

    fn parts(&mut self) -> Vec<&mut [u8]> {
        let mut parts = Vec::new();
        for KvHead {
            keys,
            values,
            scales,
        } in &mut self.heads
        {
            parts.extend([
                cast_slice_mut(keys),
                cast_slice_mut(values),
                cast_slice_mut(scales),
            ]);
        }
        parts
    }

    fn write(&mut self, sizes: Sizes, start: usize, qkv: &[f32]) {
        let width = sizes.head_width;
        for (index, head) in self.heads.iter_mut().enumerate() {
            for (position, qkv) in (start..).zip(qkv.chunks(sizes.qkv_width())) {
                let key = &qkv[sizes.query_width() + index * width..];
                head.put(position, &key[..width], &key[sizes.kv_width()..][..width]);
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
