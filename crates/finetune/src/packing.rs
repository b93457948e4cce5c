//! Writes a task model as a GGUF file, in the formats that fit a size.

use std::collections::HashMap;

use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{Description, Error, Format, Lane, MatrixId, Shape};
use photofinish_protocol::making::{Grades, TaskAccount};
use serde::{Deserialize, Serialize};

/// From the most bits down.
const LADDER: [Format; 4] = [Format::Q8_0, Format::Q5_1, Format::Q5_0, Format::Q4_0];
const NAME: &str = "task.gguf";

/// The places in the ladder of the layers' format and of the token table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formats {
    layers: usize,
    table: usize,
}

impl Formats {
    const WIDEST: Self = Self {
        layers: 0,
        table: 0,
    };
    const NARROWEST: Self = Self {
        layers: LADDER.len() - 1,
        table: LADDER.len() - 1,
    };

    fn of(self, id: MatrixId, shape: Shape) -> Format {
        let place = if id.layer.is_some() {
            self.layers
        } else {
            self.table
        };
        let format = LADDER[place.min(LADDER.len() - 1)];
        if shape.columns.is_multiple_of(format.block()) {
            format
        } else {
            Format::F16
        }
    }
}

pub struct TaskFile {
    pub bytes: Vec<u8>,
    pub formats: Formats,
    pub account: TaskAccount,
}

/// What a model's file would weigh in any formats.
pub(crate) struct Scale {
    matrices: Vec<(MatrixId, Shape)>,
    /// The bytes of all else, at most.
    rest: u64,
}

impl Scale {
    /// `lane` is in f32, and `base` is the model that it was cut from.
    pub fn new(base: &Description, lane: &Lane<Plain>) -> Result<Self, Error> {
        /// A key in the header, or the padding after a tensor.
        const ENTRY_BYTES: u64 = 96;
        let mut all = 0;
        base.write_gguf(lane, NAME, None, false, |bytes| {
            all += bytes.len() as u64;
            Ok(())
        })?;
        let Plain {
            spec,
            weights,
            logit_bias,
            ..
        } = &lane.backend;
        let matrices = base.gguf_matrices(spec);
        let in_f32: u64 = matrices
            .iter()
            .map(|(_, shape)| 4 * (shape.rows * shape.columns) as u64)
            .sum();
        // A vector of zeros is left out of this file, and rounding or training can fill it.
        let vectors = weights
            .leaves()
            .1
            .into_iter()
            .chain((!spec.gives_states()).then_some(logit_bias));
        let zeros = vectors.filter(|vector| vector.iter().all(|&value| value == 0.0));
        let later: u64 = zeros
            .map(|vector| 4 * vector.len() as u64 + 3 * ENTRY_BYTES)
            .sum();
        let rest = all - in_f32 + later + ENTRY_BYTES * (4 + matrices.len() as u64);
        Ok(Self { matrices, rest })
    }

    fn bytes(&self, formats: Formats) -> u64 {
        let bytes = |&(id, shape): &(MatrixId, Shape)| {
            (shape.rows * formats.of(id, shape).bytes(shape.columns)) as u64
        };
        self.rest + self.matrices.iter().map(bytes).sum::<u64>()
    }

    pub fn least_bytes(&self) -> u64 {
        self.bytes(Formats::NARROWEST)
    }

    /// Those that fit, and of which neither format could be wider. The widest layers come first.
    pub fn fitting(&self, most_bytes: Option<u64>) -> Vec<Formats> {
        let fits = |formats: &Formats| most_bytes.is_none_or(|most| self.bytes(*formats) <= most);
        let mut found: Vec<Formats> = Vec::new();
        for layers in 0..LADDER.len() {
            let widest = (0..LADDER.len())
                .map(|table| Formats { layers, table })
                .find(fits);
            found.extend(
                widest.filter(|own| found.last().is_none_or(|last| own.table < last.table)),
            );
        }
        found
    }
}

fn to_bytes(
    description: &Description,
    lane: &Lane<Plain>,
    is_planned: bool,
) -> Result<Vec<u8>, Error> {
    let mut file = Vec::new();
    let name = NAME.trim_end_matches(".gguf");
    description.write_gguf(lane, name, None, is_planned, |bytes| {
        file.extend_from_slice(bytes);
        Ok(())
    })?;
    Ok(file)
}

/// A model as a file in f32, from which it is rounded as any other is.
pub(crate) struct Unrounded {
    description: Description,
    files: HashMap<String, Vec<u8>>,
}

impl Unrounded {
    pub async fn of(base: &Description, lane: &Lane<Plain>) -> Result<Self, Error> {
        let mut files = HashMap::from([(
            NAME.to_owned(),
            to_bytes(&base.without_provenance(), lane, false)?,
        )]);
        let mut description = Description::read(&mut files).await?;
        description.tokenizer = lane.tokenizer.clone();
        Ok(Self { description, files })
    }

    pub async fn rounded(&mut self, formats: Formats) -> Result<Lane<Plain>, Error> {
        let matrices = self.description.gguf_matrices(&self.description.spec);
        let format = |id: MatrixId| {
            let shape = matrices.iter().find(|(own, _)| *own == id);
            shape.map_or(Format::F16, |&(_, shape)| formats.of(id, shape))
        };
        let plan = self.description.plan_by(format)?;
        self.description
            .load_planned(&mut self.files, PlainDevice, &plan, None)
            .await
    }

    /// `lane` is what `rounded` gave, and it gets the temperature of its grades.
    pub fn file(
        &self,
        mut lane: Lane<Plain>,
        formats: Formats,
        grades: Grades,
    ) -> Result<TaskFile, Error> {
        let mut task = lane
            .backend
            .spec
            .task
            .as_deref()
            .ok_or(Error::NoTask)?
            .clone();
        *task.temperature_mut() = grades.temperature;
        lane.backend.spec = lane.backend.spec.with_task(task);
        let bytes = to_bytes(&self.description, &lane, formats != Formats::WIDEST)?;
        let Plain { spec, weights, .. } = &lane.backend;
        let account = TaskAccount {
            bytes: bytes.len() as u64,
            layers: spec.sizes.layers,
            tokens: spec.sizes.vocabulary,
            context: spec.sizes.context,
            layer_format: weights.layers[0].feed_forward.mlp().up.matrices[0]
                .format
                .name()
                .into(),
            table_format: weights.table.format.name().into(),
            grades,
            has_learned_all: false,
        };
        Ok(TaskFile {
            bytes,
            formats,
            account,
        })
    }
}
