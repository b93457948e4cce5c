//! Takes the comments and the indentation out of the shaders, since every visitor with a GPU downloads them.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/shaders");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for file in fs::read_dir("src/shaders")? {
        let file = file?;
        if file.path().extension().is_some_and(|extension| extension == "wgsl") {
            let source = fs::read_to_string(file.path())?;
            let code = source.lines().flat_map(|line| [line.split("//").next().unwrap_or_default().trim(), "\n"]);
            fs::write(out.join(file.file_name()), code.collect::<String>())?;
        }
    }
    Ok(())
}
