//! The forward pass, written once: a spec becomes a list of steps.

use photofinish_protocol::lens::MatrixKind;

use super::spec::{
    Activation, AttentionSpec, FeedForwardSpec, HeadSpec, LayerSpec, MixerSpec, MlpSpec, Positions,
    Spec,
};
use super::steps::{Attention, Combine, NormId, Product, Slot, Step};

pub fn lower(spec: &Spec) -> Vec<Step> {
    let mut pass = Lowering {
        spec,
        layer: 0,
        steps: Vec::new(),
    };
    pass.embed();
    for layer in &spec.layers {
        match spec.encoder {
            None => pass.decoder_layer(layer),
            Some(_) => pass.encoder_layer(layer),
        }
        pass.layer += 1;
    }
    if !spec.gives_states() {
        pass.head();
    }
    pass.steps
}

struct Lowering<'a> {
    spec: &'a Spec,
    /// The index of the layer in hand.
    layer: usize,
    steps: Vec<Step>,
}

impl Lowering<'_> {
    fn embed(&mut self) {
        let adds_positions = self.spec.positions == Positions::Learned;
        self.steps.push(Step::Embed {
            scale: self.spec.embedding_scale,
            adds_positions,
        });
        if self.spec.encoder.is_some() {
            self.steps.push(Step::NormalizeStream(
                NormId::Embedding,
                self.spec.final_norm,
            ));
        }
    }

    /// Each block reads a norm of the stream.
    fn decoder_layer(&mut self, layer: &LayerSpec) {
        self.steps
            .push(Step::Normalize(NormId::Mixer(self.layer), layer.mixer_norm));
        self.mixer(layer, Slot::Normed);
        self.steps
            .push(Step::Normalize(NormId::Feed(self.layer), layer.feed_norm));
        self.feed_forward(layer, Slot::Normed);
    }

    /// Each block reads the stream, and its norm follows it.
    fn encoder_layer(&mut self, layer: &LayerSpec) {
        self.mixer(layer, Slot::Stream);
        self.steps.push(Step::NormalizeStream(
            NormId::Mixer(self.layer),
            layer.mixer_norm,
        ));
        self.feed_forward(layer, Slot::Stream);
        // The last norm goes to `Normed` where the head's first result takes the stream's place.
        let normalize = if self.is_last_layer() && self.spec.is_masked() {
            Step::Normalize
        } else {
            Step::NormalizeStream
        };
        self.steps
            .push(normalize(NormId::Feed(self.layer), layer.feed_norm));
    }

    fn mixer(&mut self, layer: &LayerSpec, input: Slot) {
        let result = match layer.mixer {
            MixerSpec::Attention(attention) => self.attention(attention, input),
            MixerSpec::Convolution { .. } => self.convolution(input),
            MixerSpec::Recurrence { epsilon } => self.recurrence(epsilon, input),
        };
        self.add_to_stream(layer, result, NormId::MixerOutput(self.layer));
    }

    /// Returns the product that gives its result.
    fn attention(&mut self, attention: AttentionSpec, input: Slot) -> Product {
        if attention.is_gated {
            self.multiply(self.product(MatrixKind::Qkv, input, Slot::GatedQkv));
            self.steps.push(Step::Ungate);
        } else {
            self.multiply(self.product(MatrixKind::Qkv, input, Slot::Qkv));
        }
        if let Some(epsilon) = attention.head_norm_epsilon {
            self.steps.push(Step::NormalizeHeads {
                layer: self.layer,
                epsilon,
            });
        }
        let bases = self.spec.rotaries();
        let base = bases
            .iter()
            .position(|&base| Some(base) == attention.rotary());
        self.steps.push(Step::Attend(Attention {
            layer: self.layer,
            score_divisor: attention.score_divisor,
            window: attention.window.unwrap_or(usize::MAX),
            is_causal: self.spec.encoder.is_none(),
            rotations: base.map(|base| base * self.spec.sizes.head_width),
            is_last: self.is_last_layer() && !attention.is_gated,
        }));
        self.steps.extend(attention.is_gated.then_some(Step::Gate));
        self.product(MatrixKind::AttentionOut, Slot::Attended, Slot::Normed)
    }

    /// Returns the product that gives its result.
    fn convolution(&mut self, input: Slot) -> Product {
        self.multiply(self.product(MatrixKind::ConvolutionIn, input, Slot::Gates));
        self.steps.push(Step::Convolve { layer: self.layer });
        self.product(MatrixKind::ConvolutionOut, Slot::Convolved, Slot::Normed)
    }

    /// Returns the product that gives its result.
    fn recurrence(&mut self, epsilon: f32, input: Slot) -> Product {
        let layer = self.layer;
        self.multiply(self.product(MatrixKind::RecurrenceIn, input, Slot::RecurrenceInput));
        self.steps.push(Step::Recur { layer, epsilon });
        self.product(MatrixKind::RecurrenceOut, Slot::Recurred, Slot::Normed)
    }

    fn feed_forward(&mut self, layer: &LayerSpec, input: Slot) {
        match layer.feed_forward {
            FeedForwardSpec::Dense(mlp) => {
                self.inner_vector(mlp, input, Slot::Inner);
                let result = self.product(MatrixKind::Down, Slot::Inner, Slot::Normed);
                self.add_to_stream(layer, result, NormId::FeedOutput(self.layer));
            }
            FeedForwardSpec::Experts(mlp) => {
                self.steps.push(Step::Route { layer: self.layer });
                self.inner_vector(mlp, input, Slot::ExpertInner);
                self.multiply(self.product(
                    MatrixKind::Down,
                    Slot::ExpertInner,
                    Slot::ExpertResults,
                ));
                self.steps.push(Step::Mix {
                    scale: layer.result_scale,
                });
            }
        }
    }

    fn inner_vector(&mut self, mlp: MlpSpec, from: Slot, to: Slot) {
        let up = self.product(MatrixKind::Up, from, to);
        let activation = Some(mlp.activation);
        if mlp.is_gated {
            self.multiply(up);
            self.multiply(Product {
                kind: MatrixKind::Gate,
                activation,
                combine: Combine::Multiply,
                ..up
            });
        } else {
            self.multiply(Product { activation, ..up });
        }
    }

    fn add_to_stream(&mut self, layer: &LayerSpec, result: Product, id: NormId) {
        let scaled = Product {
            scale: layer.result_scale,
            ..result
        };
        match layer.output_norm {
            None => self.multiply(Product {
                to: Slot::Stream,
                combine: Combine::Add,
                ..scaled
            }),
            Some(norm) => {
                self.multiply(scaled);
                self.steps.push(Step::AddNormalized(id, norm));
            }
        }
    }

    fn head(&mut self) {
        if self.spec.head == HeadSpec::Masked {
            let transform = self.product(MatrixKind::HeadTransform, Slot::Normed, Slot::Stream);
            self.multiply(Product {
                activation: Some(Activation::ExactGelu),
                ..transform
            });
        }
        self.steps.push(Step::KeepOutputs);
        self.steps
            .push(Step::Normalize(NormId::Final, self.spec.final_norm));
        let projection = self.product(MatrixKind::Vocabulary, Slot::Normed, Slot::Logits);
        self.multiply(Product {
            scale: self.spec.logit_divisor.recip(),
            ..projection
        });
    }

    fn is_last_layer(&self) -> bool {
        self.layer + 1 == self.spec.layers.len()
    }

    /// With no activation and no scale.
    fn product(&self, kind: MatrixKind, from: Slot, to: Slot) -> Product {
        Product {
            layer: self.layer,
            kind,
            from,
            to,
            activation: None,
            scale: 1.0,
            combine: Combine::Replace,
        }
    }

    fn multiply(&mut self, product: Product) {
        self.steps.push(Step::Multiply(product));
    }
}
