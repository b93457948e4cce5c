//! Prints where a module has relaxed SIMD, as a JSON list of offsets, for `www/worker/relaxed-simd.js`.

use std::error::Error;
use std::{env, fs};

use wasmparser::{Parser, Payload};

/// The swizzle and the two dot products, by the middle one of their three bytes.
const EXACT: [u8; 3] = [0x80, 0x92, 0x93];

fn main() -> Result<(), Box<dyn Error>> {
    let (module, mut offsets) = (fs::read(env::args().nth(1).ok_or("Give the module.")?)?, Vec::new());
    for payload in Parser::new(0).parse_all(&module) {
        let Payload::CodeSectionEntry(body) = payload? else { continue };
        for operator in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset) = operator?;
            match module[offset as usize..] {
                [0xfd, code, 2, ..] if EXACT.contains(&code) => offsets.push(offset),
                // Once one function may use them, the compiler could put them anywhere.
                [0xfd, 0x80..=0xff, 2, ..] => {
                    return Err(format!("{operator:?} gives other bits on other processors.").into());
                }
                _ => {}
            }
        }
    }
    println!("{offsets:?}");
    Ok(())
}
