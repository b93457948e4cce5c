//! What `eval` prints for a reader.

use std::fmt::{self, Write};

use photofinish_tasks::{Results, Tally, Task};

use crate::reference::warning;

pub fn of(results: &Results) -> Result<String, fmt::Error> {
    let width = results
        .lanes
        .iter()
        .map(|lane| lane.name.chars().count())
        .max()
        .unwrap_or(0);
    let mut table = String::new();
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
        if !lane.has_same_weights {
            write_flips(&mut flips, results, index, &tally, width)?;
        }
    }
    for line in remarks(results) {
        writeln!(table, "{line}")?;
    }
    Ok(table + &flips)
}

fn quality(results: &Results, lane: usize, tally: &Tally) -> String {
    let mut findings = Vec::new();
    if let Some(accuracy) = tally.accuracy() {
        let [low, value, high] =
            [accuracy.low, accuracy.value, accuracy.high].map(|share| share * 100.0);
        findings.push(format!(
            "{} of {} right, {value:.1}% (95%: {low:.0} to {high:.0})",
            tally.right, tally.graded
        ));
    }
    if lane == results.reference {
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
    }
    findings.join("; ")
}

fn details(results: &Results, lane: usize, tally: &Tally) -> String {
    let megabytes = results.lanes[lane].weight_bytes as f64 / 1e6;
    let ms = tally.median_ms.unwrap_or_default();
    let mut parts = vec![
        format!("{megabytes:.1} MB of weights"),
        format!("a median of {ms:.1} ms an answer"),
    ];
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
        for &index in indices {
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
        lines.push(results.setup.grader.sentence());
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
