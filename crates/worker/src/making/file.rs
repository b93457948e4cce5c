//! The best file for a size, and the fixed precisions that it is charted beside.

use js_sys::{Array, Uint8Array};
use photofinish_cpu::CpuDevice;
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Error, Precision};
use photofinish_protocol::making::{Chart, Milestone, file_stem};
use photofinish_protocol::{Quantized, figures};
use photofinish_search::{Search, Texts, own_writing};

use super::{Stage, announce, file_of, too_short};
use crate::port::notify;
use crate::source::Model;

/// int4 is the first, since it gives the usual size.
const FIXED: [Precision; 5] = [
    Precision::Int4,
    Precision::Int8,
    Precision::Int5,
    Precision::Int6,
    Precision::Mxfp4,
];
/// The sizes that the estimate is made for, from the smallest file to one twice as large.
const ESTIMATES: u64 = 24;

const WRITING: Stage = Stage::new("The model writes a text to calibrate on", 0..250);
const FIRST_FIXED: Stage = Stage::new("Measuring int4 for the chart", 250..300);
const SURVEY: Stage = Stage::new("Measuring each matrix in each format", 300..800);
const FILE: Stage = Stage::new("Writing the file, and measuring it", 800..850);
const OTHER_FIXED: Stage = Stage::new("Measuring the other precisions for the chart", 850..1000);

/// What another size needs no measuring of.
pub struct Searched {
    search: Search,
    /// The visitor's own, and what was made of it or written in its place.
    text: Option<String>,
    texts: Texts,
    is_surveyed: bool,
    chart: Chart,
}

pub async fn make(
    model: &mut Model,
    searched: &mut Option<Searched>,
    megabytes: Option<f64>,
    text: Option<String>,
) -> Result<(), Error> {
    searched.take_if(|searched| searched.text != text);
    let searched = match searched {
        Some(searched) => searched,
        empty => empty.insert(Searched::begin(model, megabytes, text).await?),
    };
    searched.add_fixed(model, 1).await?;
    let usual = || (searched.chart.fixed[0].1 as f64 / 1e6).max(searched.search.least_mb());
    let spare = spare(&searched.search, megabytes.unwrap_or_else(usual))?;
    if !searched.is_surveyed {
        searched.measure().await?;
    }

    let Searched {
        search,
        texts,
        chart,
        ..
    } = &mut *searched;
    let parts = Array::new();
    FILE.report(0, 1);
    let out = &mut |bytes: &[u8]| {
        parts.push(&Uint8Array::from(bytes));
        Ok(())
    };
    let account = search.make(spare, texts, 1, out).await?;
    chart.made.retain(|made| made.0 != account.bytes);
    chart.made.push((account.bytes, account.divergence.mean_kl));
    chart.estimated = estimates(search, spare, account.divergence.mean_kl.value);
    let file = file_of(
        &format!(
            "{}-{:.1}MB.gguf",
            file_stem(&model.files.source),
            account.bytes as f64 / 1e6
        ),
        &parts,
    )?;
    announce(&Milestone::File(account), &[file]);
    searched.add_fixed(model, FIXED.len()).await
}

/// The matrices' own KLs are taken on the likeliest tokens alone and leave out how their errors
/// compound, so their sum is too low. The file with `spare` bytes shows by how much.
fn estimates(search: &Search, spare: u64, measured_kl: f64) -> Vec<(u64, f64)> {
    let scale = figures::ratio(measured_kl, search.estimate(spare).1).unwrap_or(1.0);
    let least = (search.least_mb() * 1e6) as u64;
    (0..=ESTIMATES)
        .map(|step| search.estimate(least * step.pow(2) / ESTIMATES.pow(2)))
        .map(|(bytes, kl)| (bytes, kl * scale))
        .collect()
}

fn spare(search: &Search, megabytes: f64) -> Result<u64, Error> {
    search.spare(megabytes).ok_or_else(|| {
        let least = search.least_mb();
        Error::Unmade(format!(
            "No file of this model has only {megabytes} MB. The smallest has {least} MB, so give \
             that or more."
        ))
    })
}

/// What a file calls its model, and what it gives as its original.
fn names(model: &Model) -> [String; 2] {
    let source = &model.files.source;
    let stem = file_stem(source);
    let is_on_hub =
        Quantized::is_hub_name(&source.id) && source.files.iter().all(|file| !file.is_local());
    let original = if is_on_hub {
        source.id.clone()
    } else {
        format!("./{stem}")
    };
    [stem, original]
}

impl Searched {
    async fn begin(
        model: &mut Model,
        megabytes: Option<f64>,
        text: Option<String>,
    ) -> Result<Self, Error> {
        Search::check(&model.description)?;
        model.read_template().await?;
        let given = text
            .as_ref()
            .map(|text| Texts::of(Texts::windows(text, &model.description)?).ok_or_else(too_short));
        let given = given.transpose()?;
        let full = model.load_once(&CpuDevice, Precision::F32).await?;
        let mut search = Search::new(&model.description, full, names(model))?;
        megabytes
            .map(|megabytes| spare(&search, megabytes))
            .transpose()?;
        let texts = match given {
            Some(texts) => texts,
            None => {
                let mut written = 0;
                let on_step = |tokens| {
                    written += tokens;
                    WRITING.report(written, Texts::TOKENS);
                };
                own_writing(&mut search.full, on_step).await?
            }
        };
        if let (Some(_), tokens @ ..Texts::AMPLE) = (&text, texts.calibration.concat().len()) {
            notify(format!(
                "Your text leaves only {tokens} tokens to calibrate on. About 10,000 in all make \
                 a better file."
            ));
        }
        Ok(Self {
            search,
            text,
            texts,
            is_surveyed: false,
            chart: Chart::default(),
        })
    }

    async fn measure(&mut self) -> Result<(), Error> {
        let mut done = 0;
        let all = self.search.matrices();
        let mut on_matrix = || {
            SURVEY.report(done, all);
            done += 1;
        };
        on_matrix();
        self.search.measure(&self.texts, on_matrix).await?;
        self.is_surveyed = true;
        Ok(())
    }

    /// Measures the first so many of the fixed precisions, as far as that is still to do.
    async fn add_fixed(&mut self, model: &mut Model, count: usize) -> Result<(), Error> {
        announce(&Milestone::Chart(self.chart.clone()), &[]);
        for (index, precision) in FIXED
            .into_iter()
            .enumerate()
            .take(count)
            .skip(self.chart.fixed.len())
        {
            match index {
                0 => FIRST_FIXED.report(0, 1),
                _ => OTHER_FIXED.report(index - 1, FIXED.len() - 1),
            }
            let lane = model.load_once(&PlainDevice, precision).await?;
            let [name, original] = names(model);
            let mut bytes = 0;
            model
                .description
                .write_gguf(&lane, &name, Some(original), false, |some| {
                    bytes += some.len() as u64;
                    Ok(())
                })?;
            let mut fast = lane.backend.copy_to(CpuDevice)?;
            let mean_kl = self.search.score(&mut fast, &self.texts).await?.mean_kl;
            self.chart
                .fixed
                .push((precision.name().into(), bytes, mean_kl));
            announce(&Milestone::Chart(self.chart.clone()), &[]);
        }
        Ok(())
    }
}
