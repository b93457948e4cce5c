//! The model as a backend of the engine, with the logits read back for each token. It is the
//! backend `burn`, and the GPU's kernels are tested against it.

use burn::tensor::Tensor;
use photofinish_engine::matrix::Matrix;
use photofinish_engine::{
    Backend, Device, Error, FieldHead, Format, MatrixKind, Output, Part, Rows, SequenceInput,
    Shape, Spec, TokenId, Weights,
};

use crate::pass::{Cache, Extras, Pass};
use crate::{BurnDevice, BurnModel};

impl Device for BurnDevice {
    type Matrix = Matrix;
    type Backend = Pass;

    fn allocate(&self, shape: Shape, format: Format) -> Result<Matrix, Error> {
        #[cfg(feature = "gpu")]
        self.check_room(shape)?;
        Matrix::zeros(shape, format)
    }

    fn write_rows(&self, matrix: &mut Matrix, first_row: usize, rows: Rows<'_>) {
        matrix.write_rows(first_row, rows);
    }

    fn assemble(self, spec: Spec, weights: Weights<Matrix>) -> Result<Pass, Error> {
        let mut pass = BurnModel::fixed(&self, &spec, &weights).pass(&self);
        pass.field_head = weights.head.fields().cloned();
        self.check().map(|()| pass)
    }
}

impl Backend for Pass {
    type Cache = Cache;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn weight_bytes(&self) -> u64 {
        let bytes = |table: &Tensor<2>| 4 * table.dims().iter().product::<usize>() as u64;
        self.weights.total(bytes, bytes)
    }

    fn field_head(&self) -> Option<&FieldHead> {
        self.field_head.as_ref()
    }

    fn set_experts(&mut self, count: usize) {
        self.spec.sizes.active_experts = count;
    }

    async fn routes(&mut self, tokens: &[TokenId]) -> Result<Vec<Vec<u8>>, Error> {
        let input = SequenceInput {
            cache: &mut Cache::default(),
            tokens,
            outputs: 0,
        };
        let mut extras = Extras::default();
        self.forward_with(&mut [input], Output::Hidden, &mut extras);
        let mut all = Vec::new();
        for chosen in extras.routes {
            let experts = self.device.read(chosen.float()).await?;
            all.push(experts.into_iter().map(|expert| expert as u8).collect());
        }
        Ok(all)
    }

    async fn run_masked(
        &mut self,
        tokens: &[TokenId],
        positions: &[usize],
        outputs: usize,
    ) -> Result<Vec<f32>, Error> {
        let input = SequenceInput {
            cache: &mut Cache::default(),
            tokens,
            outputs,
        };
        let mut extras = Extras {
            positions: Some(positions),
            ..Extras::default()
        };
        match self.forward_with(&mut [input], Output::Logits, &mut extras) {
            Some(logits) => self.device.read(logits).await,
            None => Ok(Vec::new()),
        }
    }

    fn fork(&mut self, cache: &Cache) -> Result<Cache, Error> {
        Ok(cache.clone())
    }

    fn save(&mut self, cache: &mut Cache) -> Result<(), Error> {
        cache
            .snapshots
            .save(cache.tokens, || Ok(cache.states.clone()))
    }

    fn restore(&mut self, cache: &mut Cache, tokens: usize) -> usize {
        let put = |states: &_| cache.states.clone_from(states);
        cache.tokens = match self.spec.is_recurrent() {
            true => cache.snapshots.restore(cache.tokens, tokens, put),
            false => cache.tokens.min(tokens),
        };
        cache.tokens
    }

    fn set_logit_bias(&mut self, bias: Vec<f32>) -> Result<(), Error> {
        self.logit_bias = bias
            .iter()
            .any(|&value| value != 0.0)
            .then(|| self.device.table(bias, self.spec.sizes.vocabulary));
        Ok(())
    }

    fn swap_part(&mut self, other: &mut Self, part: Part) {
        self.weights.swap_part(&mut other.weights, part);
        if part == Part::Kind(MatrixKind::Vocabulary) {
            std::mem::swap(&mut self.logit_bias, &mut other.logit_bias);
        }
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Cache>],
        output: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        *rows = match self.forward(inputs, output) {
            Some(out) => self.device.read(out).await?,
            None => Vec::new(),
        };
        Ok(())
    }
}
