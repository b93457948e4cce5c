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
    /// The matrix, as bands of rows that lie on top of each other. There are several where their formats differ.
    pub matrices: Vec<M>,
    pub bias: V,
}

#[derive(Clone, Debug)]
pub struct Layer<M, V = Vec<f32>> {
    pub attention_norm: Norm<V>,
    /// `[qkv_width, width]`: the rows of the queries, then the keys, then the values. Before a convolution, its gates.
    pub qkv: Linear<M, V>,
    /// `[width, taps]`: a convolution's factors, the oldest position's first.
    pub taps: Option<V>,
    /// Of each head's query, and of its key.
    pub head_norms: Option<[Norm<V>; 2]>,
    pub attention_out: Linear<M, V>,
    pub feed_norm: Norm<V>,
    /// `[experts, width]`. It stays in f32, since a small error in it changes a token's experts.
    pub router: Option<V>,
    pub gate: Option<Linear<M, V>>,
    pub up: Linear<M, V>,
    pub down: Linear<M, V>,
    /// After attention, and after the feed-forward block.
    pub output_norms: Option<[Norm<V>; 2]>,
}

impl<M, V> Layer<M, V> {
    pub fn linears_mut(&mut self) -> impl Iterator<Item = (MatrixKind, &mut Linear<M, V>)> {
        let Self { qkv, attention_out, gate, up, down, .. } = self;
        let gate = gate.as_mut().map(|gate| (MatrixKind::Gate, gate));
        let attention = [(MatrixKind::Qkv, qkv), (MatrixKind::AttentionOut, attention_out)];
        attention.into_iter().chain(gate).chain([(MatrixKind::Up, up), (MatrixKind::Down, down)])
    }
}

#[derive(Clone, Debug)]
pub struct Weights<M, V = Vec<f32>> {
    /// `[vocabulary, width]`
    pub table: M,
    /// Learned rows, `[context, width]`, which stay in f32 since a token reads only one. With rotary positions, the
    /// divisors of their speeds if GGUF keeps those as a tensor, and else nothing.
    pub positions: V,
    pub layers: Vec<Layer<M, V>>,
    pub final_norm: Norm<V>,
    pub untied_head: Option<M>,
    pub masked: Option<MaskedParts<M, V>>,
}

/// What only a masked model has.
#[derive(Clone, Debug)]
pub struct MaskedParts<M, V = Vec<f32>> {
    pub embedding_norm: Norm<V>,
    /// `[width, width]`, before the final norm.
    pub transform: Linear<M, V>,
    /// Loading adds it to the backend's own.
    pub logit_bias: V,
}

/// A part that only some layers have, and that a step has asked for.
fn of<T>(part: &Option<T>) -> &T {
    part.as_ref().expect("the steps and the weights come from one spec")
}

/// Converts each leaf of a tree.
struct Leaves<F, G> {
    matrix: F,
    vector: G,
}

// Inlined at each use, these and `leaves` would make the workers larger.
impl<F, G> Leaves<F, G> {
    #[inline(never)]
    fn norm<'a, V, W, E>(&mut self, norm: &'a Norm<V>) -> Result<Norm<W>, E>
    where
        G: FnMut(&'a V) -> Result<W, E>,
    {
        Ok(Norm { gain: (self.vector)(&norm.gain)?, bias: (self.vector)(&norm.bias)? })
    }

    #[inline(never)]
    fn norms<'a, V, W, E>(&mut self, norms: &'a Option<[Norm<V>; 2]>) -> Result<Option<[Norm<W>; 2]>, E>
    where
        G: FnMut(&'a V) -> Result<W, E>,
    {
        norms.as_ref().map(|[first, second]| Ok([self.norm(first)?, self.norm(second)?])).transpose()
    }

    #[inline(never)]
    fn linear<'a, M, N, V, W, E>(&mut self, linear: &'a Linear<M, V>) -> Result<Linear<N, W>, E>
    where
        F: FnMut(&'a M) -> Result<N, E>,
        G: FnMut(&'a V) -> Result<W, E>,
    {
        let mut matrices = Vec::with_capacity(linear.matrices.len());
        for matrix in &linear.matrices {
            matrices.push((self.matrix)(matrix)?);
        }
        Ok(Linear { matrices, bias: (self.vector)(&linear.bias)? })
    }
}

impl<M, V> Weights<M, V> {
    /// The vocabulary projection.
    pub fn head(&self) -> &M {
        self.untied_head.as_ref().unwrap_or(&self.table)
    }

    pub fn taps(&self, layer: usize) -> &V {
        of(&self.layers[layer].taps)
    }

    pub fn router(&self, layer: usize) -> &V {
        of(&self.layers[layer].router)
    }

    pub fn norm(&self, id: NormId) -> &Norm<V> {
        match id {
            NormId::Query(layer) => &of(&self.layers[layer].head_norms)[0],
            NormId::Key(layer) => &of(&self.layers[layer].head_norms)[1],
            NormId::AttentionOutput(layer) => &of(&self.layers[layer].output_norms)[0],
            NormId::FeedOutput(layer) => &of(&self.layers[layer].output_norms)[1],
            NormId::Attention(layer) => &self.layers[layer].attention_norm,
            NormId::Feed(layer) => &self.layers[layer].feed_norm,
            NormId::Embedding => &of(&self.masked).embedding_norm,
            NormId::Final => &self.final_norm,
        }
    }

    /// The bands of a product's matrix, and its bias. The vocabulary projection's is the backend's `logit_bias`.
    pub fn operands<'a>(&'a self, product: Product, logit_bias: &'a V) -> (&'a [M], &'a V) {
        let layer = || &self.layers[product.layer];
        let linear = match product.kind {
            MatrixKind::Vocabulary => return (std::slice::from_ref(self.head()), logit_bias),
            _ if product.layer == self.layers.len() => &of(&self.masked).transform,
            MatrixKind::Qkv => &layer().qkv,
            MatrixKind::AttentionOut => &layer().attention_out,
            MatrixKind::Gate => of(&layer().gate),
            MatrixKind::Up => &layer().up,
            MatrixKind::Down => &layer().down,
        };
        (&linear.matrices, &linear.bias)
    }

    /// The same tree with every matrix and every vector converted.
    pub fn try_map<'a, N, W, E>(
        &'a self,
        matrix: impl FnMut(&'a M) -> Result<N, E>,
        vector: impl FnMut(&'a V) -> Result<W, E>,
    ) -> Result<Weights<N, W>, E> {
        let mut leaves = Leaves { matrix, vector };
        let mut layers = Vec::with_capacity(self.layers.len());
        for layer in &self.layers {
            layers.push(Layer {
                attention_norm: leaves.norm(&layer.attention_norm)?,
                qkv: leaves.linear(&layer.qkv)?,
                attention_out: leaves.linear(&layer.attention_out)?,
                feed_norm: leaves.norm(&layer.feed_norm)?,
                gate: layer.gate.as_ref().map(|gate| leaves.linear(gate)).transpose()?,
                up: leaves.linear(&layer.up)?,
                down: leaves.linear(&layer.down)?,
                head_norms: leaves.norms(&layer.head_norms)?,
                output_norms: leaves.norms(&layer.output_norms)?,
                taps: layer.taps.as_ref().map(&mut leaves.vector).transpose()?,
                router: layer.router.as_ref().map(&mut leaves.vector).transpose()?,
            });
        }
        Ok(Weights {
            layers,
            table: (leaves.matrix)(&self.table)?,
            positions: (leaves.vector)(&self.positions)?,
            final_norm: leaves.norm(&self.final_norm)?,
            untied_head: self.untied_head.as_ref().map(&mut leaves.matrix).transpose()?,
            masked: match &self.masked {
                Some(parts) => Some(MaskedParts {
                    embedding_norm: leaves.norm(&parts.embedding_norm)?,
                    transform: leaves.linear(&parts.transform)?,
                    logit_bias: (leaves.vector)(&parts.logit_bias)?,
                }),
                None => None,
            },
        })
    }

    /// The tree with only the layers of these indices.
    pub fn with_layers(mut self, kept: &[usize]) -> Self {
        self.layers =
            (0..).zip(self.layers).filter(|(index, _)| kept.contains(index)).map(|(_, layer)| layer).collect();
        self
    }

    /// Every matrix and every vector, in an order that is the same for all trees of one shape.
    #[inline(never)]
    pub fn leaves(&self) -> (Vec<&M>, Vec<&V>) {
        let (mut matrices, mut vectors) = (Vec::new(), Vec::new());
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
        matrices.into_iter().map(matrix).chain(vectors.into_iter().map(vector)).sum()
    }

    /// Swaps the matrices of `part`, and their biases, with another tree's.
    pub fn swap_part(&mut self, other: &mut Self, part: Part) {
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.table, &mut other.table);
            std::mem::swap(&mut self.untied_head, &mut other.untied_head);
        }
        for (index, (ours, theirs)) in self.layers.iter_mut().zip(&mut other.layers).enumerate() {
            let pairs = ours.linears_mut().zip(theirs.linears_mut()).filter(|((kind, _), _)| part.has(index, *kind));
            pairs.for_each(|((_, ours), (_, theirs))| std::mem::swap(ours, theirs));
        }
    }
}
