//! Counts the picks that screening changes, at every position of some texts.
//!
//! Its arguments are a model's folder or GGUF file, a precision, and the texts' files.

use std::error::Error;
use std::path::Path;

use photofinish_cpu::CpuDevice;
use photofinish_engine::{Precision, Sampling, Silent, conformance};
use pollster::block_on;

/// The positions of a pass.
const STRETCH: usize = 32;

const ONLY_TOP_P: Sampling = Sampling {
    top_k: 0,
    ..Sampling::READABLE
};
const SAMPLINGS: [(&str, Sampling); 3] = [
    ("greedy", Sampling::GREEDY),
    ("top-k and top-p", Sampling::READABLE),
    ("top-p alone", ONLY_TOP_P),
];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, model, precision, texts @ ..] = &arguments[..] else {
        return Err("give a model, a precision and some texts".into());
    };
    let precision = Precision::from_name(precision).ok_or("no such precision")?;
    let mut lane = conformance::load(CpuDevice, Path::new(model), precision);
    lane.set_threads(std::thread::available_parallelism()?.into());
    let outcome = block_on(lane.make_screen())?.ok_or("this model has no screen")?;
    println!("The check at load passes: {}", outcome.has_passed);
    lane.set_screen(Some(outcome.screen));

    let mut windows = Vec::new();
    for text in texts {
        windows.extend(lane.cut(None, &std::fs::read_to_string(text)?)?);
    }
    let mut steps = 0;
    let mut changed = [0; SAMPLINGS.len()];
    for (seed, window) in (0..).zip(&windows) {
        let ids = &window.ids;
        for from in (window.first_scored()..ids.len()).step_by(STRETCH) {
            let stretch = from..ids.len().min(from + STRETCH);
            steps += stretch.len();
            let logits = block_on(lane.predict(ids, stretch, &mut Silent))?;
            for (changed, (_, sampling)) in changed.iter_mut().zip(SAMPLINGS) {
                let sampling = Sampling { seed, ..sampling };
                let changes = block_on(lane.screening_changes(&logits, (ids, from), sampling))?;
                *changed += changes.into_iter().map(usize::from).sum::<usize>();
            }
        }
    }
    for (changed, (name, _)) in changed.into_iter().zip(SAMPLINGS) {
        println!("{name}: {changed} of {steps} picks changed");
    }
    Ok(())
}
