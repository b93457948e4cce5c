//! Finds the catalog's files, so that adding a model is adding its file.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    // `models` here is a link, which puts the files into the packaged crate. A checkout on Windows
    // may lack links.
    let own = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let folder = own.join(if own.join("models").is_dir() {
        "models"
    } else {
        "../../models"
    });
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths: Vec<PathBuf> = folder
        .read_dir()?
        .map(|file| Ok(file?.path()))
        .collect::<std::io::Result<_>>()?;
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
            && path.is_file()
    });
    paths.sort();
    let list: String = paths
        .iter()
        .map(|path| format!("include_str!({path:?}),"))
        .collect();
    let code = format!("const FILES: &[&str] = &[{list}];");
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("catalog.rs"),
        code,
    )?)
}
