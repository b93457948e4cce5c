//! Moves what only a `#[wasm_split]` function reaches out of the page's module, into files that
//! share its memory.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use wasm_encoder::{Module, RawSection};
use wasm_split_cli_support::{Options, transform};
use wasmparser::Parser;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [whole, main, folder] = &arguments[..] else {
        return Err(
            "Give the linked module, the file for its first part, and the folder for the others."
                .into(),
        );
    };
    let module = fs::read(whole)?;
    let mut options = Options::new(&module);
    options.main_out_path = Path::new(main);
    options.output_dir = Path::new(folder);
    options.link_name = "./photofinish-parts.js";
    options.main_module = "./photofinish-page.js";
    for part in transform(options)?.split_modules {
        fs::write(&part, stripped(&fs::read(&part)?)?)?;
    }
    Ok(())
}

/// Without its custom sections. The functions' names would be a third of the download.
fn stripped(module: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut kept = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        if let Some((id @ 1.., range)) = payload?.as_section() {
            kept.section(&RawSection {
                id,
                data: &module[range.start as usize..range.end as usize],
            });
        }
    }
    Ok(kept.finish())
}
