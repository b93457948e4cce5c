//! The command as its users run it, on the tiny models.

mod asking;
mod bench;
mod endpoint;
mod eval;
mod examples;
mod finetune;
mod hub;
mod own_model;
mod price;
mod reference;
mod search;
mod shortcuts;
mod strategies;
mod training;
mod user;

use std::path::Path;

use user::{Fault, User, fixture, keys, tiny};

fn copy_tiny(folder: &Path, names: &[&str]) {
    std::fs::create_dir_all(folder).unwrap();
    for name in names {
        std::fs::copy(tiny().join(name), folder.join(name)).unwrap();
    }
}

#[test]
fn generate_gives_the_reference_tokens_on_both_backends() {
    let case = &fixture("tiny-gpt2.json")["completions"][3];
    for backend in ["cpu", "gpu"] {
        let flags = format!(
            "generate --model TINY --precision f32 --backend {backend} --max-tokens 32 --json \
             --prompt"
        );
        let json = User::new().json(&flags, case["prompt"].as_str().unwrap());
        assert_eq!(
            keys(&json),
            [
                "decode_tokens_per_s",
                "ids",
                "prompt_ids",
                "stop",
                "text",
                "ttft_ms"
            ]
        );
        assert_eq!(
            (&json["prompt_ids"], &json["ids"]),
            (&case["prompt_ids"], &case["ids"])
        );
        assert_eq!(json["stop"], "length");
        assert!(
            json["ttft_ms"].as_f64().unwrap() > 0.0
                && json["decode_tokens_per_s"].as_f64().unwrap() > 0.0
        );
    }
}

#[test]
fn plain_output_is_the_prompt_and_the_text_with_control_characters_escaped() {
    let user = User::new();
    let flags = "generate --model TINY --temperature 1 --max-tokens 200";
    let json = user.json(&format!("{flags} --json --prompt"), "- a list");
    let printed =
        String::from_utf8(user.run(&format!("{flags} --prompt"), "- a list").stdout).unwrap();
    let text = json["text"].as_str().unwrap();
    let is_unsafe = |c: char| c.is_control() && !"\n\t".contains(c);
    assert!(text.contains(is_unsafe) && !printed.contains(is_unsafe));
    assert!(printed.starts_with(&format!(
        "- a list{}",
        text.split(is_unsafe).next().unwrap()
    )));
}

#[test]
fn a_full_context_stops_the_lane() {
    for backend in ["cpu", "gpu"] {
        let flags = format!(
            "generate --model TINY --backend {backend} --max-tokens 999999999 --json --prompt"
        );
        let json = User::new().json(&flags, &"é".repeat(126));
        assert_eq!(
            (json["ids"].as_array().unwrap().len(), &json["stop"]),
            (4, &"context".into())
        );
    }
}

#[test]
fn compare_scores_each_position_but_a_windows_last() {
    let user = User::new();
    let passage = &fixture("tiny-gpt2.json")["passage"];
    std::fs::write(
        user.home.path().join("text"),
        fixture("cases.json")["passage"].as_str().unwrap(),
    )
    .unwrap();
    let json = user.json(
        "compare --model TINY --fast int8 --text text --json --window",
        "256",
    );
    assert_eq!(
        keys(&json),
        "mean_kl median_kl p99_kl perplexity_fast perplexity_full quantized_reference \
         same_weights tokens top1_agreement"
            .split(' ')
            .collect::<Vec<_>>()
    );
    assert_eq!(json["tokens"], passage["tokens"].as_u64().unwrap() - 1);
    assert!(
        (json["perplexity_full"].as_f64().unwrap() / passage["perplexity"].as_f64().unwrap() - 1.0)
            .abs()
            < 1e-3
    );
    assert_ne!(json["perplexity_fast"], json["perplexity_full"]);

    std::fs::write(user.home.path().join("text"), "é".repeat(55)).unwrap();
    let json = user.json(
        "compare --model TINY --fast f32 --text text --json --window",
        "50",
    );
    assert_eq!(
        (&json["tokens"], &json["mean_kl"], &json["top1_agreement"]),
        (&98.into(), &0.0.into(), &1.0.into())
    );
}

#[test]
fn bad_input_is_named_and_exits_with_1() {
    let user = User::new();
    copy_tiny(
        &user.home.path().join("partial"),
        &["config.json", "tokenizer.json"],
    );
    std::fs::write(user.home.path().join("empty"), "").unwrap();
    std::fs::write(user.home.path().join("text"), "some words").unwrap();
    for (flags, last, cause) in [
        (
            "generate --model TINY --json --prompt",
            "",
            "prompt is empty",
        ),
        (
            "generate --model TINY --prompt",
            &"é".repeat(200),
            "400 tokens",
        ),
        (
            "generate --prompt a --model",
            "partial",
            "model.safetensors is missing",
        ),
        (
            "generate --prompt a --model",
            "partial/config.json",
            "is a file",
        ),
        (
            "generate --prompt a --model",
            "./nowhere",
            "no folder ./nowhere",
        ),
        ("pull", "gpt9", "no model called “gpt9”"),
        ("pull", "distilgpt2", "download of config.json is damaged"),
        (
            "compare --model TINY --text",
            "nothing",
            "Cannot read the text nothing",
        ),
        ("compare --model TINY --text", "empty", "text is too short"),
        (
            "compare --model TINY --text text --window",
            "257",
            "from 2 to 256",
        ),
    ] {
        user.assert_fails(flags, last, 1, cause);
    }
}

#[test]
fn a_usage_error_exits_with_2() {
    for (flag, value) in [
        ("precision", "int3"),
        ("backend", "tpu"),
        ("max-tokens", "0"),
        ("temperature", "-1"),
        ("top-p", "2"),
    ] {
        User::new().assert_fails(&format!("generate --prompt a --{flag}"), value, 2, flag);
    }
}

#[test]
fn pull_keeps_the_model_for_use_without_the_hub() {
    let user = User::new();
    assert!(user.run("pull", "test/tiny").status.success());
    user.hub_does(|_, _| (500, Vec::new()));
    user.assert_generates_from_the_hub();
}

#[test]
fn a_cache_in_format_version_1_opens() {
    let user = User::new();
    copy_tiny(
        &user.cached(),
        &["config.json", "tokenizer.json", "model.safetensors"],
    );
    user.hub_does(|_, _| (500, Vec::new()));
    user.assert_generates_from_the_hub();
}

#[test]
fn an_unfinished_download_in_format_version_1_is_gone_on_from() {
    let user = User::new();
    let whole = std::fs::read(tiny().join("model.safetensors")).unwrap();
    copy_tiny(&user.cached(), &["config.json", "tokenizer.json"]);
    std::fs::write(
        user.cached().join("model.safetensors.partial"),
        &whole[..300_000],
    )
    .unwrap();
    std::fs::write(
        user.cached().join("model.safetensors.mark"),
        r#"{"part":0,"start":0,"tag":null}"#,
    )
    .unwrap();
    // This hub ignores ranges, and what it sends before the overlap is of no use.
    user.hub_does(|_, bytes| {
        (
            200,
            [&[0; 200_000], &bytes[200_000.min(bytes.len())..]].concat(),
        )
    });
    assert_eq!(
        user.json("generate --model test/tiny --json --prompt", "A")["stop"],
        "length"
    );
    assert_eq!(
        std::fs::read(user.cached().join("model.safetensors")).unwrap(),
        whole
    );
}

#[test]
fn a_bad_download_is_named_and_not_kept() {
    let faults: [(Fault, &str); 5] = [
        (
            |name, bytes| (if name.starts_with("model") { 404 } else { 200 }, bytes),
            "missing from the hub",
        ),
        (|_, bytes| (401, bytes), "private, gated"),
        (
            |_, bytes| (200, bytes[..bytes.len().min(400_000)].to_vec()),
            "cut short",
        ),
        (|_, _| (200, b"<html>Sign in</html>".to_vec()), "web page"),
        (
            |_, bytes| {
                (
                    200,
                    String::from_utf8(bytes.clone()).map_or(bytes, |text| {
                        text.replace("\"n_layer\": 2", "\"n_layer\": 3").into()
                    }),
                )
            },
            "no tensor h.2",
        ),
    ];
    for (fault, cause) in faults {
        let user = User::new();
        user.hub_does(fault);
        user.assert_fails("pull", "test/tiny", 1, cause);
        user.hub_does(|_, bytes| (200, bytes));
        user.assert_generates_from_the_hub();
    }
}

#[test]
fn a_damaged_cached_file_repairs_itself() {
    let user = User::new();
    user.assert_generates_from_the_hub();
    std::fs::write(user.cached().join("model.safetensors"), "damaged").unwrap();
    std::fs::write(user.cached().join("config.json"), "{").unwrap();
    let output = user.run("pull", "test/tiny");
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stderr)
                .contains("stored model.safetensors was damaged")
    );
    user.hub_does(|_, _| (404, Vec::new()));
    user.assert_generates_from_the_hub();
}

#[test]
fn the_limits_of_compare_set_the_exit_code_and_keep_the_report() {
    let user = User::new();
    std::fs::write(
        user.home.path().join("text"),
        fixture("cases.json")["passage"].as_str().unwrap(),
    )
    .unwrap();
    let flags = "compare --model TINY --text text --json --fast";
    let limited = format!("{flags} int8 --max-kl 0.002 --min-agreement");
    assert!(user.json(&limited, "0.9")["mean_kl"].as_f64().unwrap() < 0.002);
    let output = user.run(&limited.replace("int8", "int4"), "0.99");
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3));
    assert!(
        said.contains("above --max-kl 0.002") && said.contains("below --min-agreement 0.99"),
        "{said}"
    );
    assert!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["mean_kl"]
            .as_f64()
            .unwrap()
            > 0.002
    );
    user.assert_fails(&limited, "98", 2, "at most 1");

    assert_eq!(
        user.json(&format!("{flags} int8 --window 100 --unscored"), "60")["tokens"],
        2 * 39
    );
    user.assert_fails(
        &format!("{flags} int8 --window 100 --unscored"),
        "99",
        1,
        "No position",
    );
}

#[test]
fn a_closed_stderr_changes_no_exit_code() {
    for (flags, last, code) in [
        ("quantize --model TINY --out", "m.gguf", 0),
        ("pull", "gpt9", 1),
    ] {
        let user = User::new();
        let (_, unread) = std::io::pipe().unwrap();
        assert_eq!(
            user.command(flags, last)
                .stderr(unread)
                .status()
                .unwrap()
                .code(),
            Some(code),
            "{flags}"
        );
    }
}
