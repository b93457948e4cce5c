//! What a sequence's earlier tokens leave for the later ones. It grows with them.

use photofinish_engine::{Error, Sizes, Snapshots};

use crate::buffer::{BINDING_BYTES, Buffer};
use crate::memory;
use crate::model::GpuModel;

#[derive(Default)]
pub struct Cache {
    pub(crate) tokens: usize,
    pub(crate) capacity: usize,
    /// Each has a row for each position: its key and then its value, or what a convolution reads.
    /// That of a recurrent layer has its states.
    pub(crate) layers: Vec<Buffer>,
    pub(crate) snapshots: Snapshots<States>,
}

/// Copies of the recurrent layers' buffers, each with its layer.
pub(crate) struct States(Vec<(usize, Buffer)>);

impl States {
    pub(crate) fn of(model: &GpuModel, layers: &[Buffer]) -> Self {
        let copy = |layer: usize| {
            let copy = model.layer_cache(layer, 0);
            memory::copy(&layers[layer], &copy).launch(model.client());
            (layer, copy)
        };
        let is_recurrent = |&layer: &usize| model.spec.layers[layer].is_recurrent();
        Self((0..layers.len()).filter(is_recurrent).map(copy).collect())
    }

    pub(crate) fn put_back(&self, model: &GpuModel, layers: &[Buffer]) {
        for (layer, copy) in &self.0 {
            memory::copy(copy, &layers[*layer]).launch(model.client());
        }
    }
}

impl Cache {
    /// The most tokens in one. A GPU that runs out of memory is lost, so a cache stays within what
    /// any should have.
    pub(crate) fn limit(GpuModel { spec, .. }: &GpuModel) -> usize {
        let widest = (0..spec.layers.len())
            .map(|layer| spec.cache_width(layer))
            .fold(1, usize::max);
        let per_token = (spec.cache_bytes(1) - spec.cache_bytes(0)).max(1);
        (BINDING_BYTES / 4 / widest).min((Sizes::BATCH_BYTES / per_token) as usize)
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
            snapshots: Snapshots::default(),
        })
    }

    /// Makes room for this many tokens in all.
    pub(crate) fn reserve(&mut self, model: &GpuModel, tokens: usize) -> Result<(), Error> {
        if tokens > self.capacity {
            let Self {
                capacity, layers, ..
            } = self.copy(model, tokens)?;
            self.capacity = capacity;
            self.layers = layers;
        }
        Ok(())
    }
}
