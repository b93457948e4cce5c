//! A model's steps with their weights on the GPU, where a norm goes together with the products that
//! read it.

use cubecl::client::Client;
use photofinish_engine::lower;
use photofinish_engine::steps::{Attention, NormId, Product, Slot, Step};
use photofinish_engine::{Norm, NormSpec, Spec, Weights};

use crate::buffer::Buffer;
use crate::matrix::Matrix;

pub enum Stage {
    Embed {
        scale: f32,
        adds_positions: bool,
    },
    /// `vectors` has the gain, then the bias.
    AddNormalized {
        norm: NormSpec,
        vectors: Buffer,
    },
    NormalizeStream {
        norm: NormSpec,
        vectors: Buffer,
    },
    /// `gains` has the queries', then the keys'.
    NormalizeHeads {
        epsilon: f32,
        gains: Buffer,
    },
    Multiply(Products),
    Attend(Attention),
    /// `taps` is as `convolve.wgsl` reads it.
    Convolve {
        layer: usize,
        taps: Buffer,
    },
    Ungate,
    Gate,
    /// `vectors` is as `recur.wgsl` reads it.
    Recur {
        layer: usize,
        epsilon: f32,
        vectors: Buffer,
    },
    /// The norm before experts has a dispatch of its own, since the router reads it too.
    Route {
        norm: NormSpec,
        vectors: Buffer,
        router: Buffer,
    },
    Mix {
        scale: f32,
    },
    KeepOutputs,
}

/// A norm and the products that read it, or one product that reads something else.
#[derive(Default)]
pub struct Products {
    pub norm: Option<NormSpec>,
    pub linears: Vec<Linear>,
}

impl Products {
    pub fn first(&self) -> Product {
        self.linears[0].product
    }
}

pub struct Linear {
    pub product: Product,
    pub bands: Vec<Matrix>,
    /// The gain and the bias of the norm before it, if there is one, then its own bias.
    pub vectors: Buffer,
}

pub fn build(client: &Client, spec: &Spec, weights: &Weights<Matrix>) -> Vec<Stage> {
    let mut builder = Builder {
        client,
        weights,
        width: spec.sizes.width,
        logit_bias: vec![0.0; spec.sizes.vocabulary],
        last_norm: None,
        stages: Vec::new(),
    };
    for step in lower(spec) {
        let stage = builder.stage(step);
        builder.stages.push(stage);
    }
    builder.stages
}

struct Builder<'a> {
    client: &'a Client,
    weights: &'a Weights<Matrix>,
    width: usize,
    logit_bias: Vec<f32>,
    /// The norm whose result is in `Slot::Normed`.
    last_norm: Option<NormId>,
    stages: Vec<Stage>,
}

impl Builder<'_> {
    /// A step that goes together with the stage before it takes that back.
    fn stage(&mut self, step: Step) -> Stage {
        match step {
            Step::Embed {
                scale,
                adds_positions,
            } => Stage::Embed {
                scale,
                adds_positions,
            },
            Step::Normalize(id, norm) => {
                self.last_norm = Some(id);
                Stage::Multiply(Products {
                    norm: Some(norm),
                    linears: Vec::new(),
                })
            }
            Step::AddNormalized(id, norm) => Stage::AddNormalized {
                norm,
                vectors: self.norm_vectors(id, &[]),
            },
            Step::NormalizeStream(id, norm) => Stage::NormalizeStream {
                norm,
                vectors: self.norm_vectors(id, &[]),
            },
            Step::NormalizeHeads { layer, epsilon } => Stage::NormalizeHeads {
                epsilon,
                gains: self.head_gains(layer),
            },
            Step::Multiply(product) => self.multiply(product),
            Step::Attend(attention) => Stage::Attend(attention),
            Step::Convolve { layer } => Stage::Convolve {
                layer,
                taps: self.taps(layer),
            },
            Step::Ungate => Stage::Ungate,
            Step::Gate => Stage::Gate,
            Step::Recur { layer, epsilon } => Stage::Recur {
                layer,
                epsilon,
                vectors: self.recurrent_vectors(layer),
            },
            Step::Route { layer } => self.route(layer),
            Step::Mix { scale } => Stage::Mix { scale },
            Step::KeepOutputs => Stage::KeepOutputs,
        }
    }

    fn multiply(&mut self, product: Product) -> Stage {
        let (bands, bias) = self.weights.operands(product, &self.logit_bias);
        let norm = self.last_norm.filter(|_| product.from == Slot::Normed);
        let vectors = match norm {
            Some(id) => self.norm_vectors(id, bias),
            None => Buffer::holding(self.client, bias),
        };
        let linear = Linear {
            product,
            bands: bands.to_vec(),
            vectors,
        };
        let shared = norm.and_then(|_| self.take_products());
        let mut products = shared.unwrap_or_default();
        products.linears.push(linear);
        Stage::Multiply(products)
    }

    fn route(&mut self, layer: usize) -> Stage {
        let norm = self.take_products().and_then(|products| products.norm);
        let (norm, id) = norm
            .zip(self.last_norm.take())
            .expect("a router reads a norm");
        Stage::Route {
            norm,
            vectors: self.norm_vectors(id, &[]),
            router: Buffer::holding(self.client, self.weights.router(layer)),
        }
    }

    /// Takes the last stage back, if it is one of products.
    fn take_products(&mut self) -> Option<Products> {
        match self.stages.pop()? {
            Stage::Multiply(products) => Some(products),
            other => {
                self.stages.push(other);
                None
            }
        }
    }

    /// The norm's gain and bias, and then `more`.
    fn norm_vectors(&self, id: NormId, more: &[f32]) -> Buffer {
        let Norm { gain, bias } = self.weights.norm(id);
        Buffer::holding(self.client, &[gain, bias, more].concat())
    }

    fn head_gains(&self, layer: usize) -> Buffer {
        let query = &self.weights.norm(NormId::Query(layer)).gain[..];
        let key = &self.weights.norm(NormId::Key(layer)).gain[..];
        Buffer::holding(self.client, &[query, key].concat())
    }

    fn recurrent_vectors(&self, layer: usize) -> Buffer {
        let own = self.weights.recurrence(layer);
        let all = [&own.gain[..], &own.rates, &own.step_bias, &own.taps];
        Buffer::holding(self.client, &all.concat())
    }

    /// A file has them by channel. The shader reads them by tap, the latest position's first.
    fn taps(&self, layer: usize) -> Buffer {
        let stored = self.weights.taps(layer);
        let count = stored.len() / self.width;
        let mut taps = Vec::<f32>::new();
        for tap in (0..count).rev() {
            taps.extend(stored.chunks(count).map(|channel| channel[tap]));
        }
        Buffer::holding(self.client, &taps)
    }
}
