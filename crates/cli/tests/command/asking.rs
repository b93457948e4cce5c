//! Messages, stop texts, choices, schemas and log-probabilities in `photofinish generate`.

use serde_json::{Value, json};

use crate::user::{User, fixture};

const SCHEMA: &str = r#"{"type": "object", "required": ["z", "a"], "additionalProperties": false,
    "properties": {"z": {"enum": ["é👍", null]}, "a": {"type": "array", "maxItems": 2, "items": {"type": "integer", "minimum": 3, "maximum": 12}}}}"#;

fn assert_fits(answer: &Value) {
    let text = answer["text"].as_str().unwrap();
    let found: Value =
        serde_json::from_str(text).unwrap_or_else(|cause| panic!("{answer}: {cause}"));
    let items = found["a"].as_array().unwrap();
    assert!(
        answer["stop"] == "end"
            && found.as_object().unwrap().len() == 2
            && text.find('z') < text.find('a'),
        "{answer}"
    );
    assert!(
        [json!("é👍"), Value::Null].contains(&found["z"]) && items.len() <= 2,
        "{text}"
    );
    assert!(
        items
            .iter()
            .all(|item| (3..=12).contains(&item.as_i64().unwrap())),
        "{text}"
    );
}

#[test]
fn an_answer_that_ends_by_itself_fits_its_schema_with_any_strategy_and_backend() {
    let user = User::new();
    user.write(
        "schema",
        &format!("\u{feff}{}", SCHEMA.replace('\n', "\r\n")),
    );
    let run = |flags: &str| {
        user.json(
            &format!(
                "generate --model TINY --precision f32 --schema schema --temperature 2 --json \
                 {flags} --prompt"
            ),
            "A",
        )
    };
    let answers: Vec<_> = (1..=12)
        .map(|seed| run(&format!("--max-tokens 200 --top-k 0 --seed {seed}")))
        .collect();
    answers.iter().for_each(assert_fits);
    assert!(
        answers
            .iter()
            .any(|answer| answer["text"] != answers[0]["text"])
    );
    for flags in [
        "--backend gpu",
        "--draft int4",
        "--draft lookup",
        "--batch 3",
        "--route int8 --per token --threshold 0",
    ] {
        assert_eq!(
            run(&format!("--max-tokens 200 --top-k 0 {flags}"))["ids"],
            answers[0]["ids"],
            "{flags}"
        );
    }
    for flags in [
        "--best-of 3 --judge int8",
        "--refine 1 --drafts 2 --workspace 4",
        "--planner int8",
    ] {
        assert_fits(&run(&format!("--max-tokens 110 {flags}")));
    }
    assert_eq!(run("--max-tokens 3")["stop"], "length");
    let said = user
        .run(
            "generate --model TINY --schema schema --max-tokens 3 --prompt",
            "A",
        )
        .stderr;
    assert!(String::from_utf8_lossy(&said).contains("cut short"));
}

#[test]
fn choices_and_log_probabilities_follow_pytorchs_logits_on_both_backends() {
    let user = User::new();
    let case = &fixture("tiny-gpt2.json")["completions"][0];
    let prompt = case["prompt"].as_str().unwrap();
    let top = case["top_logits"].as_array().unwrap();
    let gap = |rank: usize| top[rank][1].as_f64().unwrap() - top[0][1].as_f64().unwrap();
    for backend in ["cpu", "gpu"] {
        let flags = format!(
            "generate --model TINY --precision f32 --backend {backend} --max-tokens 2 --json"
        );
        let found =
            user.json(&format!("{flags} --logprobs 5 --prompt"), prompt)["logprobs"][0].clone();
        let logprob = |rank: usize| found["top"][rank]["logprob"].as_f64().unwrap();
        assert_eq!(
            (&found["id"], &found["logprob"]),
            (&case["ids"][0], &found["top"][0]["logprob"])
        );
        assert!((0..5).all(|rank| found["top"][rank]["id"] == top[rank][0]
            && (logprob(rank) - logprob(0) - gap(rank)).abs() < 1e-3));

        let text = |rank: usize| found["top"][rank]["text"].as_str().unwrap();
        let ranks: Vec<_> = (0..5)
            .filter(|&rank| text(rank).is_ascii() && !text(rank).contains('\0'))
            .collect();
        let likely = ranks[0];
        let other = ranks[1];
        let mut command = user.command(&format!("{flags} --prompt"), prompt);
        let output = command
            .args(["--choice", text(other), "--choice", text(likely)])
            .output()
            .unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            [&answer["text"], &answer["choices"][0]["text"]],
            [text(likely), text(other)]
        );
        let known = 1.0 / (1.0 + (gap(likely) - gap(other)).exp());
        assert!(
            (answer["choices"][0]["probability"].as_f64().unwrap() - known).abs() < 1e-3,
            "{answer}"
        );
    }
}

#[test]
fn a_stop_text_is_left_out_of_the_json_and_of_the_stream() {
    let user = User::new();
    let flags = "generate --model TINY --precision f32 --temperature 1 --prompt A";
    let whole = user.json(flags, "--json")["text"]
        .as_str()
        .unwrap()
        .to_owned();
    let letters: Vec<char> = whole.chars().collect();
    let stop: String = letters
        .windows(4)
        .skip(6)
        .find(|run| run.iter().all(char::is_ascii_graphic))
        .unwrap()
        .iter()
        .collect();
    for backend in ["cpu", "gpu"] {
        let answer = user.json(
            &format!("{flags} --backend {backend} --json --stop never --stop"),
            &stop,
        );
        assert_eq!(
            [&answer["text"], &answer["stop"]],
            [whole.split(&stop).next().unwrap(), "sequence"]
        );
    }
    assert!(
        !String::from_utf8_lossy(&user.run(&format!("{flags} --stop"), &stop).stdout)
            .contains(&stop)
    );
}

#[test]
fn messages_give_what_a_system_prompt_and_a_prompt_give() {
    let user = User::with_chat_model();
    let system = json!({"role": "system", "content": "Brief"});
    let asked = json!({"role": "user", "content": "Why?"});
    for (name, list) in [
        ("whole", json!([system, asked])),
        ("start", json!({"messages": [system]})),
        ("end", json!([asked])),
    ] {
        user.write(name, &list.to_string());
    }
    let prompt = |flags: &str| {
        user.json(&format!("generate --model test/tiny {flags}"), "--json")["prompt_ids"].clone()
    };
    for flags in [
        "--messages whole",
        "--messages start --prompt Why?",
        "--messages end --system Brief",
        "--system Brief --prompt Why?",
    ] {
        assert_eq!(
            prompt(flags),
            prompt("--chat --system Brief --prompt Why?"),
            "{flags}"
        );
    }
    assert_ne!(prompt("--messages end"), prompt("--messages whole"));
}

#[test]
fn what_cannot_be_asked_is_refused_before_the_weights_download() {
    let user = User::with_chat_model();
    user.hub_does(|name, bytes| (if name.starts_with("model") { 404 } else { 200 }, bytes));
    for (flags, file, code, cause) in [
        (
            "--schema file",
            r#"{"properties": {"n": {"minItems": "two"}}}"#,
            1,
            "field “n” cannot be followed (minItems",
        ),
        ("--schema file", "{type}", 1, "The schema is not JSON"),
        ("--schema nowhere", "", 1, "Cannot read"),
        ("--schema file --choice a", "{}", 2, "cannot be used with"),
        ("--choice a --choice a", "", 1, "given twice"),
        ("--choice a --batch 2", "", 1, "no strategy applies"),
        (&format!("--choice {}", "é".repeat(200)), "", 1, "too long"),
        ("--stop=", "", 1, "is empty"),
        ("--messages file", "[", 1, "file is not JSON"),
        (
            "--messages file",
            r#"[{"role": "bot", "content": "a"}]"#,
            1,
            "file has a fault in message 1",
        ),
        (
            "--messages file --system a",
            r#"[{"role": "system", "content": "b"}]"#,
            1,
            "already begins",
        ),
        ("--logprobs 3", "", 2, "--json"),
        ("--no-thinking", "", 2, "--chat"),
    ] {
        user.write("file", file);
        user.assert_fails(
            &format!("generate --model test/tiny {flags} --prompt"),
            "A",
            code,
            cause,
        );
    }
}

#[test]
fn quantize_writes_the_same_file_on_any_count_of_threads() {
    let user = User::new();
    let file = |threads: usize| {
        assert!(
            user.run(
                &format!("quantize --model TINY --precision int4 --threads {threads} --out"),
                "m.gguf"
            )
            .status
            .success()
        );
        std::fs::read(user.home.path().join("m.gguf")).unwrap()
    };
    assert!(file(1) == file(3) && file(1) == file(64));
}
