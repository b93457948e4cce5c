//! The tree of a model's weights, over any kind of matrix `M` and vector `V`.

use std::convert::Infallible;

use photofinish_protocol::lens::{MatrixKind, Part};

use super::steps::{NormId, Product};

#[derive(Clone, Debug)]
pub struct Norm<V = Vec<f32>> {
    pub gain: V,
    pub bias: V,
}

/// `y = matrix · x + bias`
#[derive(Clone, Debug)]
pub struct Linear<M, V = Vec<f32>> {
    /// The matrix, as bands of rows that lie on top of each other. There are several where their
    /// formats differ.
    pub matrices: Vec<M>,
    pub bias: V,
}

#[derive(Clone, Debug)]
pub struct Layer<M, V = Vec<f32>> {
    pub mixer_norm: Norm<V>,
    pub mixer: Mixer<M, V>,
    pub feed_norm: Norm<V>,
    pub feed_forward: FeedForward<M, V>,
    /// After the mixer, and after the feed-forward block.
    pub output_norms: Option<[Norm<V>; 2]>,
}

#[derive(Clone, Debug)]
pub enum Mixer<M, V = Vec<f32>> {
    Attention {
        /// The rows of any gates, then those of the queries, the keys and the values.
        qkv: Linear<M, V>,
        /// Of each head's query, and of its key.
        head_norms: Option<[Norm<V>; 2]>,
        out: Linear<M, V>,
    },
    Convolution {
        /// `[3 × width, width]`
        gates: Linear<M, V>,
        /// `[width, taps]`: its factors, the oldest position's first.
        taps: V,
        out: Linear<M, V>,
    },
    Recurrence {
        /// `[input_width, width]`
        input: Linear<M, V>,
        vectors: RecurrentVectors<V>,
        out: Linear<M, V>,
    },
}

#[derive(Clone, Debug)]
pub struct RecurrentVectors<V = Vec<f32>> {
    /// `[channels, taps]`, the oldest position's first.
    pub taps: V,
    /// By head. A state is multiplied by `exp(rate × softplus(time step + step_bias))`, so a rate
    /// is negative.
    pub rates: V,
    pub step_bias: V,
    /// `[head_width]`, of the norm on what a head has read.
    pub gain: V,
}

#[derive(Clone, Debug)]
pub enum FeedForward<M, V = Vec<f32>> {
    Dense(Mlp<M, V>),
    Experts {
        /// `[experts, width]`. It stays in f32, since a small error in it changes a token's
        /// experts.
        router: V,
        /// Each matrix has those of all experts, one on top of another.
        experts: Mlp<M, V>,
    },
}

#[derive(Clone, Debug)]
pub struct Mlp<M, V = Vec<f32>> {
    pub gate: Option<Linear<M, V>>,
    pub up: Linear<M, V>,
    pub down: Linear<M, V>,
}

/// What `HeadSpec` describes.
#[derive(Clone, Debug)]
pub enum Head<M, V = Vec<f32>> {
    Tied,
    Untied(M),
    Masked {
        /// `[width, width]`, before the final norm.
        transform: Linear<M, V>,
        /// Loading adds it to the backend's own.
        logit_bias: V,
    },
    States,
    Fields(FieldHead<V>),
}

/// It is small, and stays in f32 on the host.
#[derive(Clone, Debug)]
pub struct FieldHead<V = Vec<f32>> {
    /// `[width, width]`, on the first token's state.
    pub pooler: Option<Affine<V>>,
    /// `[rows, width]`
    pub output: Affine<V>,
}

#[derive(Clone, Debug)]
pub struct Affine<V = Vec<f32>> {
    pub weights: V,
    pub bias: V,
}

impl<M, V> Head<M, V> {
    pub fn fields(&self) -> Option<&FieldHead<V>> {
        if let Self::Fields(head) = self {
            Some(head)
        } else {
            None
        }
    }
}

#[derive(Clone, Debug)]
pub struct Weights<M, V = Vec<f32>> {
    /// `[vocabulary, width]`
    pub table: M,
    /// Learned rows, `[context, width]`, which stay in f32 since a token reads only one. With
    /// rotary positions, the divisors of their speeds if GGUF keeps those as a tensor, and
    /// else nothing.
    pub positions: V,
    /// An encoder has one.
    pub embedding_norm: Option<Norm<V>>,
    pub layers: Vec<Layer<M, V>>,
    /// Empty in a model that has no vocabulary projection.
    pub final_norm: Norm<V>,
    pub head: Head<M, V>,
}

impl<M, V> Mixer<M, V> {
    /// The matrix that reads the stream, and the one that gives the result.
    pub(super) fn linears(&self) -> [(MatrixKind, &Linear<M, V>); 2] {
        match self {
            Self::Attention { qkv, out, .. } => {
                [(MatrixKind::Qkv, qkv), (MatrixKind::AttentionOut, out)]
            }
            Self::Convolution { gates, out, .. } => [
                (MatrixKind::ConvolutionIn, gates),
                (MatrixKind::ConvolutionOut, out),
            ],
            Self::Recurrence { input, out, .. } => [
                (MatrixKind::RecurrenceIn, input),
                (MatrixKind::RecurrenceOut, out),
            ],
        }
    }

    fn linears_mut(&mut self) -> [(MatrixKind, &mut Linear<M, V>); 2] {
        match self {
            Self::Attention { qkv, out, .. } => {
                [(MatrixKind::Qkv, qkv), (MatrixKind::AttentionOut, out)]
            }
            Self::Convolution { gates, out, .. } => [
                (MatrixKind::ConvolutionIn, gates),
                (MatrixKind::ConvolutionOut, out),
            ],
            Self::Recurrence { input, out, .. } => [
                (MatrixKind::RecurrenceIn, input),
                (MatrixKind::RecurrenceOut, out),
            ],
        }
    }
}

impl<M, V> FeedForward<M, V> {
    pub fn mlp(&self) -> &Mlp<M, V> {
        match self {
            Self::Dense(mlp) | Self::Experts { experts: mlp, .. } => mlp,
        }
    }

    fn mlp_mut(&mut self) -> &mut Mlp<M, V> {
        match self {
            Self::Dense(mlp) | Self::Experts { experts: mlp, .. } => mlp,
        }
    }
}

impl<M, V> Layer<M, V> {
    pub fn linear(&self, kind: MatrixKind) -> Option<&Linear<M, V>> {
        let mlp = self.feed_forward.mlp();
        match kind {
            MatrixKind::Gate => mlp.gate.as_ref(),
            MatrixKind::Up => Some(&mlp.up),
            MatrixKind::Down => Some(&mlp.down),
            _ => self
                .mixer
                .linears()
                .into_iter()
                .find_map(|(own, linear)| (own == kind).then_some(linear)),
        }
    }

    /// In the order of `Weights::leaves`.
    pub fn linears_mut(&mut self) -> impl Iterator<Item = (MatrixKind, &mut Linear<M, V>)> {
        let Mlp { gate, up, down } = self.feed_forward.mlp_mut();
        let gate = gate.as_mut().map(|gate| (MatrixKind::Gate, gate));
        let others = [(MatrixKind::Up, up), (MatrixKind::Down, down)];
        self.mixer
            .linears_mut()
            .into_iter()
            .chain(gate)
            .chain(others)
    }
}

/// For a step that asks for a part which its layer does not have.
fn mismatch() -> ! {
    unreachable!("the steps and the weights come from one spec")
}

fn expected<T>(part: Option<T>) -> T {
    part.unwrap_or_else(|| mismatch())
}

impl<M, V> Weights<M, V> {
    /// The matrix that gives each token of the vocabulary its logit.
    pub fn projection(&self) -> &M {
        match &self.head {
            Head::Untied(matrix) => matrix,
            _ => &self.table,
        }
    }

    pub fn projection_mut(&mut self) -> &mut M {
        match &mut self.head {
            Head::Untied(matrix) => matrix,
            _ => &mut self.table,
        }
    }

    pub fn taps(&self, layer: usize) -> &V {
        let Mixer::Convolution { taps, .. } = &self.layers[layer].mixer else {
            mismatch()
        };
        taps
    }

    pub fn recurrence(&self, layer: usize) -> &RecurrentVectors<V> {
        let Mixer::Recurrence { vectors, .. } = &self.layers[layer].mixer else {
            mismatch()
        };
        vectors
    }

    pub fn router(&self, layer: usize) -> &V {
        let FeedForward::Experts { router, .. } = &self.layers[layer].feed_forward else {
            mismatch()
        };
        router
    }

    fn head_norms(&self, layer: usize) -> &[Norm<V>; 2] {
        let Mixer::Attention {
            head_norms: Some(norms),
            ..
        } = &self.layers[layer].mixer
        else {
            mismatch()
        };
        norms
    }

    pub fn norm(&self, id: NormId) -> &Norm<V> {
        let output_norms = |layer: usize| expected(self.layers[layer].output_norms.as_ref());
        match id {
            NormId::Query(layer) => &self.head_norms(layer)[0],
            NormId::Key(layer) => &self.head_norms(layer)[1],
            NormId::MixerOutput(layer) => &output_norms(layer)[0],
            NormId::FeedOutput(layer) => &output_norms(layer)[1],
            NormId::Mixer(layer) => &self.layers[layer].mixer_norm,
            NormId::Feed(layer) => &self.layers[layer].feed_norm,
            NormId::Embedding => expected(self.embedding_norm.as_ref()),
            NormId::Final => &self.final_norm,
        }
    }

    /// The bands of a product's matrix, and its bias. The vocabulary projection's is the backend's
    /// `logit_bias`.
    pub fn operands<'a>(&'a self, product: Product, logit_bias: &'a V) -> (&'a [M], &'a V) {
        let linear = match (product.kind, &self.head) {
            (MatrixKind::Vocabulary, _) => {
                return (std::slice::from_ref(self.projection()), logit_bias);
            }
            (MatrixKind::HeadTransform, Head::Masked { transform, .. }) => transform,
            (kind, _) => expected(self.layers[product.layer].linear(kind)),
        };
        (&linear.matrices, &linear.bias)
    }

    /// The same tree with every matrix and every vector converted.
    pub fn try_map<'a, N, W, E>(
        &'a self,
        mut matrix: impl FnMut(&'a M) -> Result<N, E>,
        mut vector: impl FnMut(&'a V) -> Result<W, E>,
    ) -> Result<Weights<N, W>, E> {
        Converter {
            matrix: &mut matrix,
            vector: &mut vector,
        }
        .weights(self)
    }

    /// The tree with only the layers of these indices.
    pub fn with_layers(mut self, kept: &[usize]) -> Self {
        self.layers = (0..)
            .zip(self.layers)
            .filter(|(index, _)| kept.contains(index))
            .map(|(_, layer)| layer)
            .collect();
        self
    }

    /// Every matrix and every vector, in an order that is the same for all trees of one shape.
    pub fn leaves(&self) -> (Vec<&M>, Vec<&V>) {
        let mut matrices = Vec::new();
        let mut vectors = Vec::new();
        let Ok(_) = self.try_map::<_, _, Infallible>(
            |leaf| {
                matrices.push(leaf);
                Ok(())
            },
            |leaf| {
                vectors.push(leaf);
                Ok(())
            },
        );
        (matrices, vectors)
    }

    /// The sum of a measure, such as the size in bytes, over all leaves.
    pub fn total(&self, matrix: impl Fn(&M) -> u64, vector: impl Fn(&V) -> u64) -> u64 {
        let (matrices, vectors) = self.leaves();
        matrices
            .into_iter()
            .map(matrix)
            .chain(vectors.into_iter().map(vector))
            .sum()
    }

    /// Swaps the matrices of `part`, and their biases, with another tree's.
    pub fn swap_part(&mut self, other: &mut Self, part: Part) {
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.table, &mut other.table);
            std::mem::swap(&mut self.head, &mut other.head);
        }
        for (index, (ours, theirs)) in self.layers.iter_mut().zip(&mut other.layers).enumerate() {
            let pairs = ours
                .linears_mut()
                .zip(theirs.linears_mut())
                .filter(|((kind, _), _)| part.has(index, *kind));
            for ((_, ours), (_, theirs)) in pairs {
                std::mem::swap(ours, theirs);
            }
        }
    }
}

/// Converts each leaf of a tree. Prepared weights and training states are stored in the order in
/// which it meets them.
struct Converter<'a, 'f, M, V, N, W, E> {
    matrix: &'f mut dyn FnMut(&'a M) -> Result<N, E>,
    vector: &'f mut dyn FnMut(&'a V) -> Result<W, E>,
}

impl<'a, M, V, N, W, E> Converter<'a, '_, M, V, N, W, E> {
    fn weights(&mut self, weights: &'a Weights<M, V>) -> Result<Weights<N, W>, E> {
        Ok(Weights {
            layers: weights
                .layers
                .iter()
                .map(|layer| self.layer(layer))
                .collect::<Result<_, E>>()?,
            table: (self.matrix)(&weights.table)?,
            positions: (self.vector)(&weights.positions)?,
            final_norm: self.norm(&weights.final_norm)?,
            embedding_norm: weights
                .embedding_norm
                .as_ref()
                .map(|norm| self.norm(norm))
                .transpose()?,
            head: self.head(&weights.head)?,
        })
    }

    /// What every layer has comes first, and then what only its kinds have.
    fn layer(&mut self, layer: &'a Layer<M, V>) -> Result<Layer<N, W>, E> {
        let [(_, input), (_, out)] = layer.mixer.linears();
        let mixer_norm = self.norm(&layer.mixer_norm)?;
        let input = self.linear(input)?;
        let out = self.linear(out)?;
        let feed_norm = self.norm(&layer.feed_norm)?;
        let mlp = self.mlp(layer.feed_forward.mlp())?;
        let mixer = match &layer.mixer {
            Mixer::Attention { head_norms, .. } => Mixer::Attention {
                qkv: input,
                head_norms: self.norms(head_norms)?,
                out,
            },
            Mixer::Convolution { taps, .. } => Mixer::Convolution {
                gates: input,
                taps: (self.vector)(taps)?,
                out,
            },
            Mixer::Recurrence { vectors, .. } => Mixer::Recurrence {
                input,
                vectors: RecurrentVectors {
                    taps: (self.vector)(&vectors.taps)?,
                    rates: (self.vector)(&vectors.rates)?,
                    step_bias: (self.vector)(&vectors.step_bias)?,
                    gain: (self.vector)(&vectors.gain)?,
                },
                out,
            },
        };
        let output_norms = self.norms(&layer.output_norms)?;
        let feed_forward = match &layer.feed_forward {
            FeedForward::Dense(_) => FeedForward::Dense(mlp),
            FeedForward::Experts { router, .. } => FeedForward::Experts {
                router: (self.vector)(router)?,
                experts: mlp,
            },
        };
        Ok(Layer {
            mixer_norm,
            mixer,
            feed_norm,
            feed_forward,
            output_norms,
        })
    }

    fn mlp(&mut self, mlp: &'a Mlp<M, V>) -> Result<Mlp<N, W>, E> {
        Ok(Mlp {
            gate: mlp
                .gate
                .as_ref()
                .map(|gate| self.linear(gate))
                .transpose()?,
            up: self.linear(&mlp.up)?,
            down: self.linear(&mlp.down)?,
        })
    }

    fn head(&mut self, head: &'a Head<M, V>) -> Result<Head<N, W>, E> {
        Ok(match head {
            Head::Tied => Head::Tied,
            Head::Untied(matrix) => Head::Untied((self.matrix)(matrix)?),
            Head::Masked {
                transform,
                logit_bias,
            } => Head::Masked {
                transform: self.linear(transform)?,
                logit_bias: (self.vector)(logit_bias)?,
            },
            Head::States => Head::States,
            Head::Fields(FieldHead { pooler, output }) => Head::Fields(FieldHead {
                pooler: pooler
                    .as_ref()
                    .map(|pooler| self.affine(pooler))
                    .transpose()?,
                output: self.affine(output)?,
            }),
        })
    }

    fn affine(&mut self, affine: &'a Affine<V>) -> Result<Affine<W>, E> {
        Ok(Affine {
            weights: (self.vector)(&affine.weights)?,
            bias: (self.vector)(&affine.bias)?,
        })
    }

    fn linear(&mut self, linear: &'a Linear<M, V>) -> Result<Linear<N, W>, E> {
        Ok(Linear {
            matrices: linear
                .matrices
                .iter()
                .map(&mut self.matrix)
                .collect::<Result<_, E>>()?,
            bias: (self.vector)(&linear.bias)?,
        })
    }

    fn norm(&mut self, norm: &'a Norm<V>) -> Result<Norm<W>, E> {
        Ok(Norm {
            gain: (self.vector)(&norm.gain)?,
            bias: (self.vector)(&norm.bias)?,
        })
    }

    fn norms(&mut self, norms: &'a Option<[Norm<V>; 2]>) -> Result<Option<[Norm<W>; 2]>, E> {
        let Some([first, second]) = norms else {
            return Ok(None);
        };
        Ok(Some([self.norm(first)?, self.norm(second)?]))
    }
}
