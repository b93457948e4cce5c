//! The shortcuts that a real model takes by default.

use std::fs;
use std::process::Command;

use photofinish_engine::conformance;

use crate::{photofinish, pull};

#[test]
fn only_a_quantized_lane_screens_and_its_screen_is_kept() {
    let Some(folder) = pull("distilgpt2") else {
        return;
    };
    let cache = tempfile::TempDir::new().unwrap();
    let generate = |flags: &[&str]| {
        let output = Command::new(env!("CARGO_BIN_EXE_photofinish"))
            .env("PHOTOFINISH_CACHE", cache.path())
            .args(["generate", "--temperature", "1", "--prompt", "The keeper"])
            .args(flags)
            .arg("--model")
            .arg(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let is_screened = String::from_utf8_lossy(&output.stderr).contains("screened");
        (is_screened, output.stdout)
    };
    assert!(!generate(&["--precision", "f32", "--max-tokens", "2"]).0);
    let (is_screened, whole) = generate(&["--screen", "off"]);
    assert!(!is_screened);
    assert_eq!(generate(&[]), (true, whole.clone()));

    let mut kept = fs::read_dir(cache.path().join("screens")).unwrap();
    let path = kept.next().unwrap().unwrap().path();
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[1..]).unwrap();
    assert_eq!(generate(&[]), (true, whole));
    assert!(fs::read(&path).unwrap() == bytes);
}

#[test]
fn the_default_keys_and_values_add_at_most_a_tenth_to_the_kl() {
    if pull("smollm2-135m").is_none() {
        return;
    }
    let story = conformance::fixtures().join("story.txt");
    let kl = |flags: &[&str]| {
        let compare = ["compare", "--model", "smollm2-135m", "--json", "--text"];
        let output = photofinish(&[&compare[..], &[story.to_str().unwrap()], flags].concat());
        let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        json["mean_kl"].as_f64().unwrap()
    };
    let default = kl(&[]);
    let exact = kl(&["--kv", "f32"]);
    assert!(
        default != exact && default < 1.1 * exact,
        "{default} against {exact}"
    );
}
