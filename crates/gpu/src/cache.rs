//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use photofinish_engine::{Error, Sizes};

use crate::buffer::{BINDING_BYTES, Buffer};
use crate::memory;
use crate::model::GpuModel;

#[derive(Default)]
pub struct Cache {
    pub(crate) tokens: usize,
    pub(crate) capacity: usize,
    /// Each has a row for each position: its key and then its value, or what a convolution reads.
    pub(crate) layers: Vec<Buffer>,
}

impl Cache {
    /// The most tokens in one. A GPU that runs out of memory is lost, so a cache stays within what
    /// any should have.
    pub(crate) fn limit(GpuModel { spec, .. }: &GpuModel) -> usize {
        let widest = (0..spec.layers.len())
            .map(|layer| spec.cache_width(layer))
            .max()
            .unwrap_or(1);
        (BINDING_BYTES / 4 / widest).min((Sizes::BATCH_BYTES / spec.cache_bytes(1)) as usize)
    }

    /// With room for at least this many tokens.
    pub(crate) fn copy(&self, model: &GpuModel, tokens: usize) -> Result<Self, Error> {
        let capacity = model
            .spec
            .sizes
            .capacity_for(tokens)
            .min(Self::limit(model));
        if capacity < tokens {
            return Err(model.spec.cache_is_full(tokens));
        }
        let layers: Vec<_> = (0..model.spec.layers.len())
            .map(|layer| model.layer_cache(layer, capacity))
            .collect();
        for (from, to) in self.layers.iter().zip(&layers) {
            memory::copy(from, to).launch(model.client());
        }
        model.connection.check().map(|()| Self {
            tokens: self.tokens,
            capacity,
            layers,
        })
    }

    /// Makes room for this many tokens in all.
    pub(crate) fn reserve(&mut self, model: &GpuModel, tokens: usize) -> Result<(), Error> {
        if tokens > self.capacity {
            *self = self.copy(model, tokens)?;
        }
        Ok(())
    }
}
