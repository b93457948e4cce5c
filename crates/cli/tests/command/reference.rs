//! A reference that is itself quantized.

use photofinish_engine::conformance::fixtures;
use serde_json::{Value, json};

use crate::user::User;

/// Who has made m.gguf of `test/tiny`, and has a text.
fn user_with(precision: &str) -> User {
    let user = User::new();
    std::fs::copy(fixtures().join("story.txt"), user.home.path().join("text")).unwrap();
    quantize(&user, "test/tiny", precision, "m.gguf");
    user
}

fn quantize(user: &User, model: &str, precision: &str, out: &str) {
    assert!(
        user.run(
            &format!("quantize --model {model} --precision {precision} --out"),
            out
        )
        .status
        .success()
    );
}

fn compare(user: &User, flags: &str) -> Value {
    user.json(&format!("compare {flags} --json --text"), "text")
}

#[test]
fn a_limit_that_cannot_fail_is_an_error() {
    let user = user_with("int4");
    std::fs::copy(
        user.home.path().join("m.gguf"),
        user.home.path().join("copy.gguf"),
    )
    .unwrap();
    for flags in [
        "eval --fast int4 --max-flips 0",
        "eval --max-flips 3 --reference ./m.gguf",
        "compare --text text --max-kl 0.1 --reference copy.gguf",
        "compare --text text --fast f32 --min-agreement 0.5",
    ] {
        user.assert_fails(
            &format!("{flags} --model"),
            "m.gguf",
            1,
            "add --reference test/tiny.",
        );
    }
    user.assert_fails(
        "compare --model TINY --fast f32 --text text --max-kl",
        "1",
        1,
        "with --reference",
    );
    user.assert_fails(
        "eval --model TINY --fast f32 --max-flips",
        "1",
        1,
        "hold the same weights",
    );
    crate::copy_tiny(
        &user.home.path().join("copy"),
        &["config.json", "tokenizer.json", "model.safetensors"],
    );
    for reference in ["copy", "test/tiny"] {
        user.assert_fails(
            "compare --model TINY --fast f32 --text text --max-kl 1 --reference",
            reference,
            1,
            "same weights",
        );
    }
    let with_another_lane = user
        .run("eval --model TINY --fast int8,f32 --max-flips", "40")
        .stderr;
    assert!(
        String::from_utf8(with_another_lane)
            .unwrap()
            .contains("the reference has only 0 of 40")
    );
    user.assert_fails("eval --model TINY --min-accuracy", "0", 2, "cannot fail");
    user.assert_fails(
        "compare --model TINY --text text --min-agreement",
        "0",
        2,
        "cannot fail",
    );
    for flags in [
        "compare --text text --max-kl 0.001 --reference test/tiny",
        "eval --min-accuracy 1",
    ] {
        assert_eq!(
            user.run(&format!("{flags} --model"), "m.gguf")
                .status
                .code(),
            Some(3),
            "{flags}"
        );
    }
}

#[test]
fn a_file_against_itself_says_so_and_has_no_quality_figure() {
    let user = user_with("int4");
    let quantized = json!({"format": "int4", "source_model": "test/tiny"});
    let found = compare(&user, "--model m.gguf");
    assert_eq!(
        (&found["quantized_reference"], &found["same_weights"]),
        (&quantized, &json!(true))
    );
    assert!(
        ["mean_kl", "median_kl", "p99_kl", "top1_agreement"]
            .iter()
            .all(|name| found[name].is_null()),
        "{found}"
    );
    let found = user.json("eval --json --model", "m.gguf");
    assert_eq!(
        (
            &found["quantized_reference"],
            &found["lanes"][0]["same_weights"]
        ),
        (&quantized, &json!(true))
    );
    for flags in ["compare --text text --model", "eval --model"] {
        let report = String::from_utf8(user.run(flags, "m.gguf").stdout).unwrap();
        assert!(
            report.contains("itself quantized (int4)")
                && report.contains("add --reference test/tiny."),
            "{report}"
        );
        assert!(
            !report.contains("nats") && !report.contains("turned wrong"),
            "{report}"
        );
    }
    let found = compare(&user, "--model m.gguf --reference test/tiny");
    assert!(
        found["mean_kl"].as_f64().unwrap() > 0.001 && found["quantized_reference"].is_null(),
        "{found}"
    );
}

#[test]
fn rounding_further_has_a_figure_that_names_its_reference() {
    let found = compare(&user_with("int8"), "--model m.gguf --fast int4 --max-kl 9");
    assert_eq!(
        (
            &found["quantized_reference"]["format"],
            &found["same_weights"]
        ),
        (&json!("int8"), &json!(false))
    );
    assert!(found["mean_kl"].as_f64().unwrap() > 0.001);
}

#[test]
fn the_source_lasts_through_further_files_and_is_never_a_path_or_an_address() {
    let user = user_with("int8");
    let address = format!("{}/secret/name", user.hub());
    let old = fixtures().join("tiny-llama-v1.gguf");
    std::fs::copy(old, user.home.path().join("old.gguf")).unwrap();
    for (model, precision, format, source) in [
        ("m.gguf", "int4", "int4", json!("test/tiny")),
        ("m.gguf", "f32", "int8", json!("test/tiny")),
        ("TINY", "int8", "int8", json!("./tiny-gpt2")),
        (&address, "int8", "int8", json!("./name")),
        ("old.gguf", "int4", "int4", Value::Null),
    ] {
        quantize(&user, model, precision, "next.gguf");
        let found = compare(&user, "--model next.gguf");
        assert_eq!(
            found["quantized_reference"],
            json!({"format": format, "source_model": source}),
            "{model}"
        );
    }
    quantize(&user, "test/tiny", "f32", "next.gguf");
    assert!(compare(&user, "--model next.gguf")["quantized_reference"].is_null());
}

#[test]
fn a_tokenizer_that_has_lost_its_merges_is_another() {
    let user = user_with("int8");
    crate::copy_tiny(
        &user.home.path().join("lost"),
        &["config.json", "model.safetensors"],
    );
    let mut tokenizer = crate::user::fixture("tiny-gpt2/tokenizer.json");
    tokenizer["model"]["merges"] = json!([]);
    user.write("lost/tokenizer.json", &tokenizer.to_string());
    user.assert_fails(
        "compare --model lost --reference TINY --text",
        "text",
        1,
        "different tokenizers",
    );
}
