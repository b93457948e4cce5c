//! `photofinish bench`

use std::io::{self, Write};

use anyhow::Result;
use photofinish_engine::{Backend, Device, Precision, Silent, Strategy};
use photofinish_protocol::BackendKind;
use photofinish_protocol::bench::{self, Case};

use crate::arguments::Bench;
use crate::session::{self, Session};
use crate::{model, progress, terminal};

struct BenchLane {
    precision: Precision,
    label: &'static str,
    weight_bytes: u64,
    is_baseline: bool,
}

pub struct Table<'a> {
    options: &'a Bench,
    session: Session,
    lanes: Vec<BenchLane>,
    cases: Vec<Case>,
}

impl<'a> Table<'a> {
    /// Times each precision that the flags ask for.
    pub async fn measure(options: &'a Bench, device: impl Device) -> Result<Self> {
        let model = model::open(&options.shared.model).await?;
        model
            .description
            .spec
            .check_causal("be timed token by token")?;
        let mut session = Session::new(model, &Strategy::Plain, None)?;
        session.shortcuts = options.shortcuts.read();
        let mut table = Self {
            options,
            session,
            lanes: Vec::new(),
            cases: Vec::new(),
        };
        for &requested in &options.precision {
            let precision = table.session.model.description.precision(requested);
            if table.lanes.iter().all(|lane| lane.precision != precision) {
                table.add(device.clone(), requested, false).await?;
            }
        }
        Ok(table)
    }

    /// One lane at a time is in memory, and its cases take turns.
    pub async fn add(
        &mut self,
        device: impl Device,
        requested: Precision,
        is_baseline: bool,
    ) -> Result<()> {
        let (mut lane, precision) =
            session::load(&mut self.session, &device, requested, &self.options.shared).await?;
        let threads = self
            .options
            .shared
            .is_on_cpu()
            .then(|| lane.backend.set_threads(self.options.shared.threads()));
        let mut cases = Case::all(self.lanes.len(), threads, lane.backend.sizes().context);
        lane.warm_up().await?;
        let bar = progress::count(precision.name(), self.options.rounds * cases.len(), "runs");
        for _ in 0..self.options.rounds {
            for case in &mut cases {
                lane.backend.set_threads(case.threads.unwrap_or(1));
                let limit = lane.measure_limit().await?;
                let answer = lane.time(&case.request(), &mut Silent).await?;
                case.runs.push((answer.timing, limit));
                bar.inc(1);
            }
        }
        let label = self.session.model.description.label(precision);
        self.lanes.push(BenchLane {
            precision,
            label,
            weight_bytes: lane.backend.weight_bytes(),
            is_baseline,
        });
        self.cases.extend(cases);
        Ok(())
    }

    pub fn print(&self, backend: BackendKind, processor: &str, is_software: bool) -> Result<()> {
        let options = self.options;
        if !options.shared.json {
            let warning = if is_software {
                ", a software adapter whose speed says nothing about a GPU"
            } else {
                ""
            };
            let about = format!(
                "Photofinish with {} on {processor}{warning}.",
                options.shared.model
            );
            let name = |lane: &BenchLane| {
                format!(
                    "{}{}",
                    lane.label,
                    if lane.is_baseline { ", plain burn" } else { "" }
                )
            };
            let names: Vec<_> = self.lanes.iter().map(name).collect();
            return Ok(terminal::print(&bench::markdown(
                &about,
                &self.cases,
                &names,
            ))?);
        }
        let case = |case: &Case| {
            let lane = &self.lanes[case.lane];
            serde_json::json!({
                "precision": lane.precision,
                "baseline": lane.is_baseline,
                "weight_bytes": lane.weight_bytes,
                "threads": case.threads,
                "prompt_tokens": case.prompt_tokens,
                "new_tokens": case.new_tokens,
                "ttft_ms": case.ttft_ms(),
                "decode_tokens_per_s": case.tokens_per_s(),
                "limit_tokens_per_s": case.limit(),
                "limit_ttft_ms": case.limit_ttft_ms(),
            })
        };
        let json = serde_json::json!({
            "model": options.shared.model,
            "backend": backend,
            "processor": processor,
            "software_adapter": is_software,
            "cases": self.cases.iter().map(case).collect::<Vec<_>>(),
        });
        Ok(writeln!(io::stdout(), "{json}")?)
    }
}
