//! Feeds seeded mutations of good input to a parser, and fails on a panic, a hang or an oversized
//! allocation.
//!
//! That is a short pass, and the same every time. Under `scripts/fuzz`, the same tests run a guided
//! fuzzer instead.

#[cfg(fuzzing)]
mod guided;
mod mutation;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// No input here is over 1 MB.
const MOST_BYTES: u64 = 64 << 20;
const HANG: Duration = Duration::from_secs(60);
/// Mutants that a parser accepted are mutated further.
const MOST_SURVIVORS: usize = 200;

/// Saves an input, and says where.
fn keep(name: &str, input: &[u8]) -> String {
    let path = std::env::temp_dir().join(format!("photofinish-fuzz-{name}"));
    std::fs::write(&path, input)
        .map_or_else(|cause| cause.to_string(), |()| path.display().to_string())
}

/// Gets each input as its turn begins.
fn watch(name: &str, inputs: &Receiver<Vec<u8>>) {
    let mut current = Vec::new();
    loop {
        match inputs.recv_timeout(HANG) {
            Ok(input) => current = input,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => break,
        }
    }
    // A thread that hangs cannot be ended, and a test's own output would be lost with the process.
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("{name} hangs on {}\n", keep(name, &current)).as_bytes(),
    );
    std::process::exit(1);
}

/// `parse` says whether it accepted the input, which it must for each of `good`, and must not for
/// every mutant.
pub fn fuzz(name: &str, rounds: usize, good: &[&[u8]], mut parse: impl FnMut(&[u8]) -> bool) {
    assert!(
        good.iter().all(|input| parse(input)),
        "{name} refuses a good input"
    );
    #[cfg(fuzzing)]
    guided::fuzz(good, &mut parse);
    let mut random = fastrand::Rng::with_seed(1);
    let started = Instant::now();
    let mut survivors = Vec::<Vec<u8>>::new();
    let mut findings = BTreeMap::new();
    let mut counts = [0; 2];
    std::thread::scope(|scope| {
        let (sender, inputs) = channel();
        scope.spawn(move || watch(name, &inputs));
        for _ in 0..rounds {
            let survivor = random
                .choice(&survivors)
                .filter(|_| random.bool())
                .map(Vec::as_slice);
            let input = mutation::mutate(
                survivor.unwrap_or(good[random.usize(..good.len())]),
                &mut random,
            );
            let _ = sender.send(input.clone());
            let mut outcome = Ok(false);
            let memory = allocation_counter::measure(|| {
                outcome = catch_unwind(AssertUnwindSafe(|| parse(&input)))
            });
            let finding = match outcome {
                Ok(_) if memory.bytes_max > MOST_BYTES => "an oversized allocation".to_owned(),
                Ok(is_accepted) => {
                    counts[usize::from(is_accepted)] += 1;
                    survivors.extend(is_accepted.then_some(input));
                    if survivors.len() > MOST_SURVIVORS {
                        survivors.swap_remove(random.usize(..MOST_SURVIVORS));
                    }
                    continue;
                }
                Err(panic) => panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied())
                    .unwrap_or_default()
                    .to_owned(),
            };
            let kind: String = finding
                .chars()
                .filter(char::is_ascii_alphabetic)
                .take(30)
                .collect();
            let number = findings.len();
            findings.entry(kind).or_insert_with(|| {
                format!(
                    "{finding}, on {}",
                    keep(&format!("{name}-{number}"), &input)
                )
            });
        }
    });
    let [refused, accepted] = counts;
    println!(
        "{name}: {accepted} accepted and {refused} refused in {:.0?}",
        started.elapsed()
    );
    assert!(findings.is_empty(), "{name}: {:#?}", findings.values());
    assert!(
        refused > 0 && accepted > 0,
        "{name} does not tell its inputs apart"
    );
}
