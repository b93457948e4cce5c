//! From a model in f32 to its best file for a size.

use photofinish_cpu::{Cpu, CpuDevice};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Description, Error, Format, Lane, Role, TokenId, lens};
use photofinish_protocol::Divergence;
use photofinish_protocol::making::{Account, PlanRow};

use crate::Texts;
use crate::budget::choose;
use crate::survey::Survey;

const ROLES: [(Role, &str); 18] = [
    (Role::Table, "token table"),
    (Role::Head, "head"),
    (Role::Qkv, "attention in"),
    (Role::AttentionGate, "attention gate"),
    (Role::Query, "queries"),
    (Role::Key, "keys"),
    (Role::Value, "values"),
    (Role::AttentionOut, "attention out"),
    (Role::ConvolutionIn, "conv. in"),
    (Role::ConvolutionOut, "conv. out"),
    (Role::RecurrenceIn, "recurrence in"),
    (Role::RecurrenceGate, "recurrence gate"),
    (Role::Strength, "strength"),
    (Role::TimeStep, "time step"),
    (Role::RecurrenceOut, "recurrence out"),
    (Role::Gate, "gate"),
    (Role::Up, "up"),
    (Role::Down, "down"),
];

/// Takes a file, piece by piece.
type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

pub struct Search {
    pub full: Lane<Cpu>,
    description: Description,
    /// What the file calls its model, and its original.
    names: [String; 2],
    survey: Survey,
    least_bytes: u64,
}

impl Search {
    /// Fails unless the model's weights are the original ones.
    pub fn check(description: &Description) -> Result<(), Error> {
        description.check_gguf()?;
        description
            .spec
            .check_causal("be fitted to a size by its KL")?;
        let Some(quantized) = description.quantized() else {
            return Ok(());
        };
        let original = quantized
            .source_model
            .map(|name| format!(", which is {name}"))
            .unwrap_or_default();
        Err(Error::Unmade(format!(
            "This model is already quantized, and its errors would add to the new ones. Choose \
             its original{original}."
        )))
    }

    /// `full` is the description's lane in f32. `names` are what a file calls the model, and what
    /// it gives as its original.
    pub fn new(
        description: &Description,
        full: Lane<Cpu>,
        names: [String; 2],
    ) -> Result<Self, Error> {
        let survey = Survey::new(description, &full.backend);
        let mut search = Self {
            full,
            description: description.clone(),
            names,
            survey,
            least_bytes: 0,
        };
        let mut bytes = 0;
        search.write(&vec![0; search.matrices()], &mut |some| {
            bytes += some.len() as u64;
            Ok(())
        })?;
        Ok(Self {
            least_bytes: bytes,
            ..search
        })
    }

    pub fn matrices(&self) -> usize {
        self.survey.tensors.len()
    }

    /// The smallest size that can be asked for, rounded up to a thousandth.
    pub fn least_mb(&self) -> f64 {
        self.least_bytes.div_ceil(1000) as f64 / 1000.0
    }

    /// The bytes that a file of this size has beyond the smallest, or `None` if it has fewer.
    pub fn spare(&self, megabytes: f64) -> Option<u64> {
        ((megabytes * 1e6).round() as u64).checked_sub(self.least_bytes)
    }

    /// `on_matrix` is called as each is done. What follows needs this only once, for any number of
    /// sizes.
    pub async fn measure(&mut self, texts: &Texts, on_matrix: impl FnMut()) -> Result<(), Error> {
        self.survey
            .measure(&mut self.full.backend, texts, on_matrix)
            .await
    }

    /// The size of the file with these bytes to spare, and the sum of the KL that each of its
    /// matrices adds alone.
    pub fn estimate(&self, spare: u64) -> (u64, f64) {
        let offers = self.survey.offers();
        let chosen = offers.iter().zip(choose(&offers, spare));
        chosen.fold((self.least_bytes, 0.0), |(bytes, kl), (own, at)| {
            (bytes + own[at].bytes - own[0].bytes, kl + own[at].cost)
        })
    }

    /// A lane's distance from f32 on the text that no choice is made on.
    pub async fn score(&mut self, fast: &mut Cpu, texts: &Texts) -> Result<Divergence, Error> {
        let held_out: Vec<&[TokenId]> = texts.held_out.iter().map(Vec::as_slice).collect();
        Ok(
            lens::compare(&mut self.full.backend, fast, &held_out, 0, |_| ())
                .await?
                .divergence,
        )
    }

    /// Gives `out` the file with these bytes to spare. It is scored on this many threads.
    pub async fn make(
        &mut self,
        spare: u64,
        texts: &Texts,
        threads: usize,
        out: Sink<'_>,
    ) -> Result<Account, Error> {
        let chosen = choose(&self.survey.offers(), spare);
        let mut fast = self
            .survey
            .assemble(&mut self.full.backend, &chosen, CpuDevice)?;
        photofinish_engine::Backend::set_threads(&mut fast, threads);
        let divergence = self.score(&mut fast, texts).await?;
        drop(fast);
        self.write(&chosen, out)?;
        Ok(Account {
            bytes: self.estimate(spare).0,
            plan: self.plan(&chosen),
            with_feedback: self
                .survey
                .tensors
                .iter()
                .filter(|tensor| tensor.has_feedback)
                .count(),
            matrices: self.matrices(),
            divergence,
        })
    }

    fn write(&mut self, chosen: &[usize], out: Sink<'_>) -> Result<(), Error> {
        let lane = Lane::new(
            self.survey
                .assemble(&mut self.full.backend, chosen, PlainDevice)?,
            self.full.tokenizer.clone(),
        );
        self.description.write_gguf(
            &lane,
            &self.names[0],
            Some(self.names[1].clone()),
            true,
            out,
        )
    }

    fn plan(&self, chosen: &[usize]) -> Vec<PlanRow> {
        let row = |(role, name): (Role, &str), format: Format| {
            let own = self.survey.tensors.iter().zip(chosen);
            let own =
                own.filter(|(tensor, at)| (tensor.id.role, tensor.formats[**at]) == (role, format));
            PlanRow {
                matrix: name.into(),
                format: format.name().into(),
                bytes: own.clone().map(|(tensor, _)| tensor.bytes(format)).sum(),
                layers: own.filter_map(|(tensor, _)| tensor.id.layer).collect(),
            }
        };
        let rows = ROLES
            .into_iter()
            .flat_map(|role| Format::ALL.iter().map(move |&format| row(role, format)));
        rows.filter(|row| row.bytes > 0).collect()
    }
}
