//! Runs a parser under libFuzzer, which keeps the inputs that reach new code. `scripts/fuzz` builds
//! the tests this way.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

/// It ends the process, with a failure if it finds anything.
pub fn fuzz(good: &[&[u8]], parse: impl FnMut(&[u8]) -> bool) {
    let corpus = PathBuf::from(
        std::env::var_os("PHOTOFINISH_FUZZ_CORPUS").expect("scripts/fuzz names the corpus"),
    );
    for (index, input) in good.iter().enumerate() {
        std::fs::write(corpus.join(format!("good-{index}")), input)
            .expect("the corpus can be written");
    }
    let mut parse = AssertUnwindSafe(parse);
    // Without a length, it would cut each input off after 4,096 bytes.
    bolero::check!()
        .with_max_len(1 << 20)
        .for_each(move |input: &[u8]| _ = (*parse)(input));
}
