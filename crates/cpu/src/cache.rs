//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use photofinish_engine::{Error, Sizes, Spec, math};

use crate::kernels::product::F32Unit;
use crate::simd::SIMD_WIDTH;

#[derive(Default)]
pub struct Cache {
    pub tokens: usize,
    pub(crate) layers: Vec<LayerCache>,
}

/// A layer uses one of the two.
#[derive(Default)]
pub struct LayerCache {
    pub attention: KeysAndValues,
    /// `[positions, width]`. A convolution reads only the latest, but a cache can be cut back to any.
    pub convolved: Vec<f32>,
}

impl Cache {
    /// Makes room for this many tokens in all. It keeps those that it has, also if it fails.
    pub(crate) fn reserve(&mut self, spec: &Spec, tokens: usize) -> Result<(), Error> {
        let (sizes, capacity) = (spec.sizes, spec.sizes.capacity_for(tokens));
        self.layers.resize_with(spec.layers.len(), LayerCache::default);
        for (LayerCache { attention, convolved }, layer) in self.layers.iter_mut().zip(&spec.layers) {
            let is_full = |_| spec.cache_is_full(tokens);
            if layer.convolution_taps.is_none() && attention.capacity < tokens {
                *attention = attention.copy(sizes, capacity).map_err(is_full)?;
            } else if layer.convolution_taps.is_some() && convolved.len() < tokens * sizes.width {
                *convolved = copy(convolved, capacity * sizes.width).map_err(is_full)?;
            }
        }
        Ok(())
    }

    pub(crate) fn fork(&self, spec: &Spec) -> Result<Self, Error> {
        let (sizes, capacity) = (spec.sizes, spec.sizes.capacity_for(self.tokens));
        let layer = |LayerCache { attention, convolved }: &LayerCache| {
            let attention = attention.copy(sizes, capacity.min(attention.capacity))?;
            Ok(LayerCache { attention, convolved: copy(convolved, convolved.len().min(capacity * sizes.width))? })
        };
        let layers: Result<_, Error> = self.layers.iter().map(layer).collect();
        Ok(Self { tokens: self.tokens, layers: layers.map_err(|_| spec.cache_is_full(self.tokens))? })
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
        let mut copy = Self { capacity, keys: math::zeros(units)?, values: math::zeros(units)? };
        let key_units = |capacity: usize| (capacity / SIMD_WIDTH * sizes.head_width).max(1);
        let keys = copy.keys.chunks_mut(key_units(capacity)).zip(self.keys.chunks(key_units(self.capacity)));
        let values = copy.values.chunks_mut(capacity.max(1)).zip(self.values.chunks(self.capacity.max(1)));
        keys.chain(values).for_each(|(to, from)| copy_start(to, from));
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
        (&self.keys[self.span(sizes, head)], &self.values[self.span(sizes, head)])
    }

    /// Takes those of `[tokens, qkv_width]`, from position `start` on.
    pub fn write(&mut self, sizes: Sizes, start: usize, qkv: &[f32]) {
        let Sizes { heads, kv_heads, head_width, .. } = sizes;
        for head in 0..kv_heads {
            let span = self.span(sizes, head);
            let (keys, values) = (&mut self.keys[span.clone()], &mut self.values[span]);
            for (position, qkv) in (start..).zip(qkv.chunks(sizes.qkv_width())) {
                let of_head = |index: usize| &qkv[index * head_width..][..head_width];
                for (unit, &key) in keys[position / SIMD_WIDTH * head_width..].iter_mut().zip(of_head(heads + head)) {
                    unit.0[position % SIMD_WIDTH] = key;
                }
                for (panel, &value) in of_head(heads + kv_heads + head).as_chunks().0.iter().enumerate() {
                    values[panel * self.capacity + position] = F32Unit(value);
                }
            }
        }
    }
}
