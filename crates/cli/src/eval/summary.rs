//! What `eval` prints for a reader.

use std::fmt::{self, Write};

use photofinish_protocol::figures;
use photofinish_tasks::{Confusion, Results, Routed, Tally, Task};

use crate::reference::warning;

/// Of each lane, in each direction.
const SHOWN_FLIPS: usize = 20;

pub fn of(results: &Results) -> Result<String, fmt::Error> {
    let width = results
        .lanes
        .iter()
        .map(|lane| lane.name.chars().count())
        .max()
        .unwrap_or(0);
    let mut table = String::new();
    let mut extras = String::new();
    let mut flips = String::new();
    for (index, lane) in results.lanes.iter().enumerate() {
        let tally = results.tally(index);
        writeln!(
            table,
            "{:width$}  {}",
            lane.name,
            quality(results, index, &tally)
        )?;
        writeln!(table, "{:width$}  {}", "", details(results, index, &tally))?;
        write_confusions(&mut extras, results, index)?;
        write_routing(&mut extras, results, index)?;
        if !lane.has_same_weights {
            write_flips(&mut flips, results, index, &tally, width)?;
        }
    }
    for line in remarks(results) {
        writeln!(table, "{line}")?;
    }
    Ok(table + &extras + &flips)
}

fn quality(results: &Results, lane: usize, tally: &Tally) -> String {
    let mut findings = Vec::new();
    if tally.graded > 0 {
        findings.push(figures::share_right(tally.right, tally.graded));
    }
    if results.lanes.len() == 1 {
        findings.push(format!("{} answers", results.answered()));
    } else if lane == results.reference {
        findings.push("the reference".to_owned());
    } else if results.lanes[lane].has_same_weights {
        findings.push("the same weights as the reference, so flips are not counted".to_owned());
    } else {
        if tally.graded > 0 {
            findings.push(format!(
                "{} turned wrong, {} turned right",
                tally.broken.len(),
                tally.mended.len()
            ));
        }
        findings.push(format!(
            "{} of {} texts differ",
            tally.changed.len(),
            results.answered()
        ));
        findings.extend(
            results
                .label_kl(lane)
                .map(|kl| format!("a mean KL of {} over the labels", figures::kl(kl))),
        );
    }
    findings.join("; ")
}

fn details(results: &Results, lane: usize, tally: &Tally) -> String {
    let own = &results.lanes[lane];
    let size = match own.file_bytes {
        Some(bytes) => Some(format!("a file of {:.1} MB", bytes as f64 / 1e6)),
        None => (!own.is_hosted())
            .then(|| format!("{:.1} MB of weights", own.weight_bytes as f64 / 1e6)),
    };
    let ms = tally.median_ms.unwrap_or_default();
    let mut parts = Vec::from_iter(size);
    parts.push(format!("a median of {ms:.1} ms an answer"));
    parts.extend(
        own.messages_per_s
            .map(|rate| format!("{rate:.0} messages a second when many wait")),
    );
    parts.extend(own.price.map(|_| match results.cost(lane) {
        Some(dollars) => format!("{} for 1,000 answers", figures::dollars(dollars)),
        None => "no cost, as the endpoint did not count its tokens".to_owned(),
    }));
    parts.extend(cut_short(results, &tally.cut_short));
    if !tally.fields.is_empty() {
        parts.push(format!("by field: {}", tally.field_scores()));
    }
    parts.join("; ")
}

/// Such as `3 cut short (lines 2, 5, 9)`.
fn cut_short(results: &Results, tasks: &[usize]) -> Option<String> {
    const NAMED: usize = 5;
    let lines = tasks
        .iter()
        .take(NAMED)
        .map(|&task| results.tasks[task].line.to_string());
    let lines: Vec<_> = lines
        .chain((tasks.len() > NAMED).then(|| "…".to_owned()))
        .collect();
    let noun = if tasks.len() == 1 { "line" } else { "lines" };
    (!tasks.is_empty()).then(|| format!("{} cut short ({noun} {})", tasks.len(), lines.join(", ")))
}

fn write_confusions(out: &mut String, results: &Results, lane: usize) -> fmt::Result {
    let confusions = results.confusions(lane);
    if !confusions.is_empty() {
        writeln!(
            out,
            "\nThe labels that {} confuses most often:",
            results.lanes[lane].name
        )?;
    }
    for Confusion {
        expected,
        answered,
        count,
    } in confusions
    {
        writeln!(out, "{count:>6}×  {answered:?} in place of {expected:?}")?;
    }
    Ok(())
}

fn write_routing(out: &mut String, results: &Results, lane: usize) -> fmt::Result {
    let rows = results.routing(lane);
    let Some(first) = rows.first() else {
        return Ok(());
    };
    let [name, strong] = [lane, results.reference].map(|lane| &results.lanes[lane].name);
    writeln!(
        out,
        "\nIf {name} handed its unsure rows to {strong}, as worked out from these answers:"
    )?;
    let cost = if first.cost.is_some() {
        "  For 1,000"
    } else {
        ""
    };
    writeln!(out, "  Threshold  Handed over  Accuracy   Mean time{cost}")?;
    for Routed {
        threshold,
        handed_over,
        accuracy,
        mean_ms,
        cost,
    } in rows
    {
        let [handed_over, accuracy] = [handed_over, accuracy].map(|share| share * 100.0);
        let cost = cost.map(|dollars| format!("{:>11}", figures::dollars(dollars)));
        writeln!(
            out,
            "{threshold:>11}{handed_over:>12.1}%{accuracy:>9.1}%{mean_ms:>9.1} ms{}",
            cost.unwrap_or_default()
        )?;
    }
    Ok(())
}

/// Each answer that the lane has turned, beside the reference's.
fn write_flips(
    out: &mut String,
    results: &Results,
    lane: usize,
    tally: &Tally,
    width: usize,
) -> fmt::Result {
    let reference = &results.lanes[results.reference];
    let lane = &results.lanes[lane];
    for (turn, indices) in [("wrong", &tally.broken), ("right", &tally.mended)] {
        if let more @ 1.. = indices.len().saturating_sub(SHOWN_FLIPS) {
            writeln!(
                out,
                "\nOf the lines that turned {turn} in {}, {more} are not shown. --csv has all.",
                lane.name
            )?;
        }
        for &index in indices.iter().take(SHOWN_FLIPS) {
            let Task { line, expected, .. } = &results.tasks[index];
            let prompt = results.own_part(index);
            writeln!(
                out,
                "\nLine {line} turned {turn} in {}: {prompt:?}, expecting {expected}",
                lane.name
            )?;
            for lane in [reference, lane] {
                writeln!(
                    out,
                    "  {:width$}  {:?}",
                    lane.name, lane.answers[index].text
                )?;
            }
        }
    }
    Ok(())
}

/// The lines under the table.
fn remarks(results: &Results) -> Vec<String> {
    let mut lines = Vec::from_iter(results.columns.sentence());
    if results.tasks.iter().any(Task::is_graded) {
        lines.push(results.grading());
    }
    lines.extend(results.verdicts());
    lines.extend(
        results
            .warnings()
            .into_iter()
            .map(|warning| format!("Warning: {warning}")),
    );
    lines.extend(results.quantized_reference.as_ref().map(warning));
    lines
}
