//! Finds the families, so that adding one is adding its file.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const FAMILIES: &str = "src/model/families";

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join(FAMILIES);
    // The code names whole paths, so another checkout that shares the build folder must have it written again.
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths: Vec<PathBuf> = folder.read_dir()?.map(|file| Ok(file?.path())).collect::<std::io::Result<_>>()?;
    paths.sort();
    let (mut modules, mut list, mut titles) = (String::new(), String::new(), String::new());
    for path in paths {
        // An editor's backup or lock file is no family.
        let name = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".rs"));
        if let Some(name) = name.filter(|name| !name.starts_with('.')) {
            modules += &format!("#[path = {path:?}] pub mod {name};\n");
            list += &format!("&{name}::FAMILY,");
            titles += &format!("{name}::FAMILY.title,");
        }
    }
    // A message that took the titles from `ALL` would link every family's reader.
    let code = format!(
        "{modules}pub const ALL: &[&super::family::Family] = &[{list}]; pub const TITLES: &[&str] = &[{titles}];"
    );
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("families.rs"), code)?)
}
