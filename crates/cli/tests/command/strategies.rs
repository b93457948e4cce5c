//! Each strategy as a lane of the command.

use photofinish_engine::conformance::{files, fixtures};
use serde_json::{Value, json};

use crate::user::{User, fixture, keys};

const FLAGS: &str = "generate --model TINY --precision f32 --max-tokens 32 --json";

/// The first reference prompt, and its ids.
fn case() -> (String, Value) {
    let case = &fixture("tiny-gpt2.json")["completions"][0];
    (
        case["prompt"].as_str().unwrap().to_owned(),
        case["ids"].clone(),
    )
}

#[test]
fn strategies_that_promise_the_same_tokens_give_them_on_both_backends() {
    let user = User::new();
    let (prompt, ids) = case();
    let cheap = [
        "--draft test/tiny:int8",
        "--batch 9",
        "--route int4 --per token --threshold 0",
    ];
    let runs = [
        "--draft int4",
        "--draft lookup",
        "--route int4 --threshold 0",
    ]
    .map(|flags| ("cpu", flags));
    for (backend, flags) in runs.into_iter().chain(
        ["cpu", "gpu"]
            .into_iter()
            .flat_map(|backend| cheap.map(|flags| (backend, flags))),
    ) {
        let json = user.json(
            &format!("{FLAGS} --backend {backend} {flags} --prompt"),
            &prompt,
        );
        assert_eq!(json["ids"], ids, "{flags}");
        let fields = [
            "accepted",
            "confidence",
            "drafted",
            "handed_over",
            "notes",
            "samples",
            "sequential_tokens",
            "total_tokens",
        ];
        assert_eq!(keys(&json["work"]), fields);
    }
}

#[test]
fn the_other_strategies_show_their_work_on_both_backends() {
    let user = User::new();
    let (prompt, _) = case();
    for backend in ["cpu", "gpu"] {
        let run = |flags: &str| {
            user.json(
                &format!(
                    "generate --model TINY --max-tokens 8 --json --backend {backend} {flags} \
                     --prompt"
                ),
                &prompt,
            )
        };
        let best = run("--best-of 3 --judge f32");
        assert!(
            best["work"]["samples"]
                .as_array()
                .unwrap()
                .contains(&best["text"])
        );
        let refined = run("--refine 2 --drafts 3 --workspace 5");
        assert!(
            refined["work"]["total_tokens"].as_u64()
                > refined["work"]["sequential_tokens"].as_u64()
        );
        assert!(run("--planner f32")["work"]["notes"].is_string());
    }
}

#[test]
fn a_remote_strong_lane_gets_only_what_is_handed_over() {
    let user = User::new();
    let (prompt, ids) = case();
    let flags = |threshold| {
        format!(
            "{FLAGS} --route big:remote@{} --threshold {threshold} --prompt",
            user.hub()
        )
    };
    user.assert_fails(&flags(0.999), &prompt, 1, "answered with HTTP 404");
    assert_eq!(user.json(&flags(0.0), &prompt)["ids"], ids);
    std::fs::write(
        user.home.path().join("completions"),
        json!({"choices": [{"text": " far away"}]}).to_string(),
    )
    .unwrap();
    assert_eq!(user.json(&flags(0.999), &prompt)["text"], " far away");
    user.hub_does(|_, _| (401, Vec::new()));
    user.assert_fails(&flags(1.0), &prompt, 1, "Set PHOTOFINISH_KEY");
    user.hub_does(|_, bytes| (200, bytes[..9].to_vec()));
    user.assert_fails(&flags(1.0), &prompt, 1, "no whole answer");
}

#[test]
fn what_cannot_work_is_refused_before_any_weights_download() {
    let user = User::new();
    let mut tokenizer = fixture("tiny-gpt2/tokenizer.json");
    let vocabulary = &mut tokenizer["model"]["vocab"];
    (vocabulary["a"], vocabulary["b"]) = (vocabulary["b"].clone(), vocabulary["a"].clone());
    std::fs::write(
        user.home.path().join("tokenizer.json"),
        tokenizer.to_string(),
    )
    .unwrap();
    let mut config = fixture("tiny-gpt2/config.json");
    config["n_positions"] = json!(100_000);
    config["n_layer"] = json!(100);
    std::fs::write(user.home.path().join("config.json"), config.to_string()).unwrap();
    for (flags, code, cause) in [
        (
            "--model TINY --draft test/tiny:int8",
            1,
            "The draft has another tokenizer",
        ),
        (
            "--model test/tiny --batch 16 --max-tokens 90000",
            1,
            "will not fit in memory: 16 sequences of 90001 tokens",
        ),
        ("--model TINY --refine 1 --drafts 8", 1, "Use fewer drafts"),
        ("--model TINY --draft int7", 2, "not “int7”"),
        (
            "--model TINY --draft int8 --batch 2",
            2,
            "do not go together",
        ),
    ] {
        user.assert_fails(&format!("generate {flags} --prompt"), "A", code, cause);
    }
    assert!(
        user.cached().join("config.json").exists()
            && !user.cached().join("model.safetensors").exists()
    );
}

#[test]
fn eval_gives_the_fast_lanes_the_strategy() {
    let json = User::new().json(
        "eval --model TINY --fast int4 --json --threshold 1 --route",
        "f32",
    );
    assert_eq!(json["lanes"][0]["changed"], json!([]));
    assert_ne!(
        User::new().json("eval --model TINY --json --fast", "int4")["lanes"][0]["changed"],
        json!([])
    );
}

#[test]
fn a_masked_model_fills_a_gap_and_says_what_it_cannot_do_before_its_weights_download() {
    let user = User::new();
    for (name, bytes) in files(&fixtures().join("tiny-roberta")) {
        std::fs::write(user.home.path().join(name), bytes).unwrap();
    }
    user.hub_does(|name, bytes| {
        (
            if name.ends_with(".safetensors") {
                403
            } else {
                200
            },
            bytes,
        )
    });
    user.write("text.txt", "The keeper opened the door.");
    for (flags, last, cause) in [
        (
            "generate --model a/b --prompt",
            "The",
            "cannot write from left to right",
        ),
        (
            "generate --model a/b --passes 2 --chat --prompt",
            "The",
            "cannot hold a chat",
        ),
        (
            "generate --model a/b --draft int8 --prompt",
            "The",
            "cannot be a draft",
        ),
        (
            "generate --model TINY --draft a/b:int8 --prompt",
            "The",
            "cannot be a draft",
        ),
        (
            "generate --model a/b --passes 2 --choice a --prompt",
            "The",
            "in no fixed order",
        ),
        (
            "generate --model a/b --passes 1 --max-tokens 70 --prompt",
            "The",
            "Raise passes to 2",
        ),
        (
            "generate --model a/b --passes 2 --prompt",
            "<mask> and <mask>",
            "more than one <mask>",
        ),
        (
            "compare --model a/b --text",
            "text.txt",
            "cannot be scored by the lens",
        ),
        (
            "quantize --model a/b --out",
            "a.gguf",
            "cannot be written as a GGUF file",
        ),
        (
            "distill --model a/b --layers 1 --out",
            "student",
            "cannot be trained",
        ),
        ("bench --model", "a/b", "cannot be timed token by token"),
        (
            "generate --model TINY --passes 2 --prompt",
            "The",
            "needs a masked language model",
        ),
        (
            "generate --model TINY --experts 2 --prompt",
            "The",
            "needs a mixture of experts",
        ),
    ] {
        user.assert_fails(flags, last, 1, cause);
    }
    user.hub_does(|_, bytes| (200, bytes));
    let answer = user.json(
        "generate --model a/b --passes 3 --max-tokens 7 --json --prompt",
        "The <mask> door.",
    );
    assert_eq!(
        (
            answer["ids"].as_array().unwrap().len(),
            &answer["work"]["sequential_tokens"]
        ),
        (7, &3.into())
    );
}

#[test]
fn fewer_experts_have_a_price_in_the_lens() {
    let user = User::new();
    let model = fixtures().join("tiny-granitemoe");
    user.write(
        "text.txt",
        "The lighthouse keeper opened the door, and the storm came in.",
    );
    let flags =
        |experts| format!("compare --fast f32 --text text.txt --json --experts {experts} --model");
    let kl = |experts| {
        user.json(&flags(experts), model.to_str().unwrap())["mean_kl"]
            .as_f64()
            .unwrap()
    };
    assert!(kl(2) == 0.0 && kl(1) > 1e-3);
    user.assert_fails(&flags(3), model.to_str().unwrap(), 1, "from 1 to 2, not 3");
}
