//! Finds the catalog's files, so that adding a model is adding its file.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    // `models` here is a link, which puts the files into the packaged crate. A checkout on Windows may lack links.
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let folder = own.join(if own.join("models").is_dir() { "models" } else { "../../models" });
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths: Vec<PathBuf> = folder.read_dir()?.map(|file| Ok(file?.path())).collect::<std::io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json") && path.is_file());
    paths.sort();
    let list: String = paths.iter().map(|path| format!("include_str!({path:?}),")).collect();
    let mut code = format!("const FILES: &[&str] = &[{list}];");
    // The workers name the defaults in messages, and would otherwise have to link a parser of the whole catalog.
    for (constant, kind) in [("DEFAULT_FOR_TEXT", "text"), ("DEFAULT_FOR_CHAT", "chat")] {
        let line = format!("\"default\": \"{kind}\"");
        let path = paths.iter().find(|path| fs::read_to_string(path).is_ok_and(|json| json.contains(&line)));
        let id = path.and_then(|path| path.file_stem()).ok_or(format!("no file in models/ has the line {line}"))?;
        code += &format!("const {constant}: &str = {id:?};");
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("catalog.rs"), code)?)
}
