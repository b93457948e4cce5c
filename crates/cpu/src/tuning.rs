//! Chooses a matrix's instruction set.
//!
//! A browser does not say which processor it has, and each of relaxed SIMD's dot products is one
//! instruction on some and three on others. So there they are timed, once in a worker's life.

use std::sync::OnceLock;

use photofinish_engine::Format;
use web_time::{Duration, Instant};

use crate::formats;
use crate::kernels::limits::BytePeak;
use crate::simd::InstructionSet;

/// A browser runs the first on code that it has not optimized yet. A whole product would take it
/// too long to optimize.
const ROUNDS: usize = 10;
/// Its clock can tick in milliseconds.
const TURN: Duration = Duration::from_millis(2);

pub fn fastest(format: Format) -> InstructionSet {
    static TIMED: OnceLock<Option<InstructionSet>> = OnceLock::new();
    let set = if cfg!(target_arch = "wasm32") && formats::multiplies_bytes(format) {
        *TIMED.get_or_init(|| by_timing(&InstructionSet::available().collect::<Vec<_>>()))
    } else {
        InstructionSet::available().last()
    };
    set.unwrap_or(InstructionSet::Base)
}

fn by_timing(sets: &[InstructionSet]) -> Option<InstructionSet> {
    let timed = |&set: &InstructionSet| {
        let started = Instant::now();
        let mut launches = 0.0;
        while started.elapsed() < TURN {
            set.launch(BytePeak(1 << 20));
            launches += 1.0;
        }
        (launches / started.elapsed().as_secs_f64(), set)
    };
    let turns = if sets.len() > 1 {
        ROUNDS * sets.len()
    } else {
        0
    };
    sets.iter()
        .cycle()
        .take(turns)
        .map(timed)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|best| best.1)
}
