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
    let mut stages = Vec::new();
    let mut last_norm = None::<&Norm>;
    let logit_bias = vec![0.0; spec.sizes.vocabulary];
    let vectors_of = |id| {
        Buffer::holding(
            client,
            &[&weights.norm(id).gain[..], &weights.norm(id).bias].concat(),
        )
    };
    for step in lower(spec) {
        match step {
            Step::Embed {
                scale,
                adds_positions,
            } => stages.push(Stage::Embed {
                scale,
                adds_positions,
            }),
            Step::AddNormalized(id, norm) => stages.push(Stage::AddNormalized {
                norm,
                vectors: vectors_of(id),
            }),
            Step::NormalizeStream(id, norm) => stages.push(Stage::NormalizeStream {
                norm,
                vectors: vectors_of(id),
            }),
            Step::NormalizeHeads { layer, epsilon } => {
                let gains = [NormId::Query(layer), NormId::Key(layer)]
                    .map(|id| &weights.norm(id).gain[..])
                    .concat();
                stages.push(Stage::NormalizeHeads {
                    epsilon,
                    gains: Buffer::holding(client, &gains),
                });
            }
            Step::Attend(attention) => stages.push(Stage::Attend(attention)),
            Step::Convolve { layer } => {
                let stored = weights.taps(layer);
                let width = spec.sizes.width;
                let of_tap = |tap| {
                    stored
                        .iter()
                        .skip(tap)
                        .step_by(stored.len() / width)
                        .copied()
                };
                let taps: Vec<f32> = (0..stored.len() / width).rev().flat_map(of_tap).collect();
                stages.push(Stage::Convolve {
                    layer,
                    taps: Buffer::holding(client, &taps),
                });
            }
            Step::Route { layer } => {
                let (
                    Some(Stage::Multiply(Products {
                        norm: Some(norm), ..
                    })),
                    Some(Norm { gain, bias }),
                ) = (stages.pop(), last_norm.take())
                else {
                    unreachable!("a router reads a norm")
                };
                let [vectors, router] = [&[&gain[..], bias].concat(), weights.router(layer)]
                    .map(|values| Buffer::holding(client, values));
                stages.push(Stage::Route {
                    norm,
                    vectors,
                    router,
                });
            }
            Step::Mix { scale } => stages.push(Stage::Mix { scale }),
            Step::KeepOutputs => stages.push(Stage::KeepOutputs),
            Step::Normalize(id, norm) => {
                last_norm = Some(weights.norm(id));
                stages.push(Stage::Multiply(Products {
                    norm: Some(norm),
                    linears: Vec::new(),
                }));
            }
            Step::Multiply(product) => {
                let (bands, bias) = weights.operands(product, &logit_bias);
                let norm = last_norm.filter(|_| product.from == Slot::Normed);
                let vectors = norm.map_or_else(
                    || bias.clone(),
                    |norm| [&norm.gain[..], &norm.bias, bias].concat(),
                );
                let linear = Linear {
                    product,
                    bands: bands.to_vec(),
                    vectors: Buffer::holding(client, &vectors),
                };
                match stages.last_mut() {
                    Some(Stage::Multiply(products)) if norm.is_some() => {
                        products.linears.push(linear)
                    }
                    _ => stages.push(Stage::Multiply(Products {
                        norm: None,
                        linears: vec![linear],
                    })),
                }
            }
        }
    }
    stages
}
