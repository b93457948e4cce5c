//! How the error of one column is made up for in the columns after it (GPTQ, arXiv 2210.17323).
//!
//! An error `e` in a row costs `e·H·eᵀ`, where `H` holds the second moments of the inputs. With `H
//! = T·D·Tᵀ` and `T` upper triangular, that is `Σ Dₖ·ηₖ²` for `η = e·T`. Rounding the columns in
//! order, each after taking off its share `T⁻¹` of the earlier `η`, leaves only its own rounding in
//! `ηₖ`.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};
use photofinish_engine::threads::each_run;

/// What is added to each moment of the diagonal, as a share of their median and of itself. The
/// first stands for text that the calibration lacks. The second keeps a few huge channels from
/// swamping the precision of f32.
const DAMPING: [f32; 2] = [0.1, 1e-3];

pub fn view(values: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / columns, columns), values)
        .expect("the values are whole rows")
}

pub fn view_mut(values: &mut [f32], columns: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((values.len() / columns, columns), values)
        .expect("the values are whole rows")
}

/// The second moments of a matrix's inputs.
pub struct Moments {
    columns: usize,
    sums: Vec<f32>,
}

impl Moments {
    pub fn new(columns: usize) -> Self {
        Self {
            columns,
            sums: vec![0.0; columns * columns],
        }
    }

    pub fn add(&mut self, inputs: &[f32]) {
        let columns = self.columns;
        let inputs = view(inputs, self.columns);
        each_run(&mut self.sums, columns, &|first, sums| {
            let own = inputs.slice(s![.., first..first + sums.len() / columns]);
            general_mat_mul(1.0, &own.t(), &inputs, 1.0, &mut view_mut(sums, columns));
        });
    }

    /// Relative to the median, and damped. Without any inputs, all columns count alike.
    pub fn importance(&self) -> Vec<f32> {
        let unit = self.unit();
        let damped = |&moment: &f32| (moment / unit * (1.0 + DAMPING[1]) + DAMPING[0]).min(1e12);
        self.sums
            .iter()
            .step_by(self.columns + 1)
            .map(damped)
            .collect()
    }

    fn unit(&self) -> f32 {
        let mut diagonal: Vec<f32> = self
            .sums
            .iter()
            .step_by(self.columns + 1)
            .copied()
            .collect();
        diagonal.sort_by(f32::total_cmp);
        diagonal[self.columns / 2].max(1e-12)
    }
}

pub struct Feedback {
    /// The columns in the order of their rounding. The other fields go by that order.
    pub order: Vec<usize>,
    pub importance: Vec<f32>,
    /// `T⁻¹`, unless each column is rounded by itself.
    pub shares: Option<Array2<f32>>,
}

impl Feedback {
    pub fn none(moments: &Moments) -> Self {
        Self {
            order: (0..moments.columns).collect(),
            importance: moments.importance(),
            shares: None,
        }
    }

    /// `None` if the moments are beyond the precision of f32.
    pub fn of(moments: &Moments) -> Option<Self> {
        let columns = moments.columns;
        let diagonal = moments.importance();
        let unit = moments.unit();
        let order = order(&diagonal);
        let moment = |row: usize, column: usize| match (order[row], order[column]) {
            (row, column) if row == column => diagonal[row],
            (row, column) => moments.sums[row * columns + column] / unit,
        };
        // `T·√D`, from its last column on.
        let mut factor = Array2::<f32>::zeros((columns, columns));
        for column in (0..columns).rev() {
            let later = factor.slice(s![column, column + 1..]).to_owned();
            let pivot = Some((moment(column, column) - later.dot(&later)).sqrt())
                .filter(|pivot| pivot.is_normal())?;
            for row in 0..column {
                factor[[row, column]] =
                    (moment(column, row) - factor.slice(s![row, column + 1..]).dot(&later)) / pivot;
            }
            factor[[column, column]] = pivot;
        }
        let pivots = factor.diag().to_owned();
        let mut shares = factor / &pivots;
        // The inverse takes its place, from the last row on.
        for row in (0..columns).rev() {
            let own = shares.row(row).to_owned();
            shares.slice_mut(s![row, row + 1..]).fill(0.0);
            for later in row + 1..columns {
                let (mut ours, theirs) =
                    shares.multi_slice_mut((s![row, later..], s![later, later..]));
                ours.scaled_add(-own[later], &theirs);
            }
        }
        Some(Self {
            order,
            importance: pivots.iter().map(|pivot| pivot * pivot).collect(),
            shares: Some(shares),
        })
    }
}

/// What matters most goes first, since most is left to make up for it. Whatever shares a scale in
/// any format stays together.
fn order(importance: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..importance.len()).collect();
    let sizes: &[usize] = if importance.len().is_multiple_of(256) {
        &[256, 32, 16, 1]
    } else {
        &[32, 1]
    };
    let mut outer = importance.len();
    for &size in sizes {
        for group in order.chunks_mut(outer) {
            let mut parts: Vec<(f32, Vec<usize>)> = group
                .chunks(size)
                .map(|part| {
                    (
                        part.iter().map(|&column| importance[column]).sum(),
                        part.to_vec(),
                    )
                })
                .collect();
            parts.sort_by(|one, other| other.0.total_cmp(&one.0));
            for (place, column) in group
                .iter_mut()
                .zip(parts.into_iter().flat_map(|part| part.1))
            {
                *place = column;
            }
        }
        outer = size;
    }
    order
}
