//! Prints where a module has relaxed SIMD, as a JSON list of offsets, for
//! `www/worker/relaxed-simd.js`.
//!
//! Once one function may use relaxed SIMD, the compiler can put it anywhere. So this also takes out
//! what no kernel asked for.

use std::error::Error;
use std::{env, fs};

use wasmparser::{Operator, Parser, Payload};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("Give the module.")?;
    let module = fs::read(&path)?;
    let mut offsets = Vec::new();
    let mut settled = module.clone();
    for payload in Parser::new(0).parse_all(&module) {
        let Payload::CodeSectionEntry(body) = payload? else {
            continue;
        };
        for operator in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset) = operator?;
            let mut replace =
                |code| settled[offset as usize..][..3].copy_from_slice(&[0xfd, code, 1]);
            match operator {
                // As the kernels use them, these are exact.
                Operator::I8x16RelaxedSwizzle
                | Operator::I16x8RelaxedDotI8x16I7x16S
                | Operator::I32x4RelaxedDotI8x16I7x16AddS => offsets.push(offset),
                // `pmin` and `pmax` give one of the results that these allow, and the same one
                // everywhere.
                Operator::F32x4RelaxedMin => replace(0xea),
                Operator::F32x4RelaxedMax => replace(0xeb),
                Operator::F64x2RelaxedMin => replace(0xf6),
                Operator::F64x2RelaxedMax => replace(0xf7),
                _ if matches!(module[offset as usize..], [0xfd, 0x80..=0xff, 2, ..]) => {
                    return Err(
                        format!("{operator:?} gives other bits on other processors.").into(),
                    );
                }
                _ => {}
            }
        }
    }
    fs::write(path, settled)?;
    println!("{offsets:?}");
    Ok(())
}
