//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use photofinish_engine::{Error, MixerSpec, Sizes, Spec, math};

use crate::kernels::product::F32Unit;
use crate::simd::SIMD_WIDTH;

#[derive(Default)]
pub struct Cache {
    pub tokens: usize,
    pub(crate) layers: Vec<LayerCache>,
}

/// What a layer's mixer keeps.
pub enum LayerCache {
    Attention(KeysAndValues),
    /// `[positions, width]`. A convolution reads only the latest, but with all of them it can be
    /// restored to any.
    Convolution(Vec<f32>),
}

impl LayerCache {
    fn empty(mixer: MixerSpec) -> Self {
        match mixer {
            MixerSpec::Attention(_) => Self::Attention(KeysAndValues::default()),
            MixerSpec::Convolution { .. } => Self::Convolution(Vec::new()),
        }
    }

    /// In tokens.
    fn capacity(&self, sizes: Sizes) -> usize {
        match self {
            Self::Attention(cache) => cache.capacity,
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
    pub(crate) fn reserve(&mut self, spec: &Spec, tokens: usize) -> Result<(), Error> {
        let sizes = spec.sizes;
        if self.layers.is_empty() {
            self.layers = spec
                .layers
                .iter()
                .map(|layer| LayerCache::empty(layer.mixer))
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

    pub(crate) fn keys_and_values(&mut self, layer: usize) -> &mut KeysAndValues {
        match &mut self.layers[layer] {
            LayerCache::Attention(cache) => cache,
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

#[derive(Default)]
pub struct KeysAndValues {
    /// A multiple of the panel height.
    pub capacity: usize,
    /// By KV head: a `[capacity, head_width]` matrix.
    keys: Vec<F32Unit>,
    /// By KV head: a `[head_width, capacity]` matrix.
    values: Vec<F32Unit>,
}

impl KeysAndValues {
    fn copy(&self, sizes: Sizes, capacity: usize) -> Result<Self, Error> {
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
        Ok(copy)
    }

    /// The units of one KV head, in `keys` as in `values`.
    fn span(&self, sizes: Sizes, head: usize) -> std::ops::Range<usize> {
        let units = sizes.head_width * self.capacity / SIMD_WIDTH;
        head * units..(head + 1) * units
    }

    /// Its keys and its values.
    #[inline(always)]
    pub fn head(&self, sizes: Sizes, head: usize) -> (&[F32Unit], &[F32Unit]) {
        (
            &self.keys[self.span(sizes, head)],
            &self.values[self.span(sizes, head)],
        )
    }

    /// Takes those of `[tokens, qkv_width]`, from position `start` on.
    pub fn write(&mut self, sizes: Sizes, start: usize, qkv: &[f32]) {
        let Sizes {
            heads,
            kv_heads,
            head_width,
            ..
        } = sizes;
        for head in 0..kv_heads {
            let span = self.span(sizes, head);
            let keys = &mut self.keys[span.clone()];
            let values = &mut self.values[span];
            for (position, qkv) in (start..).zip(qkv.chunks(sizes.qkv_width())) {
                let of_head = |index: usize| &qkv[index * head_width..][..head_width];
                for (unit, &key) in keys[position / SIMD_WIDTH * head_width..]
                    .iter_mut()
                    .zip(of_head(heads + head))
                {
                    unit.0[position % SIMD_WIDTH] = key;
                }
                for (panel, &value) in of_head(heads + kv_heads + head)
                    .as_chunks()
                    .0
                    .iter()
                    .enumerate()
                {
                    values[panel * self.capacity + position] = F32Unit(value);
                }
            }
        }
    }
}
