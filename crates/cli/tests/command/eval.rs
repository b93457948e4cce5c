//! `photofinish eval`

use serde_json::{Value, json};

use crate::user::{User, keys};

/// A set whose expected answers are the longest words that tiny-gpt2 writes in f32.
fn write_set(user: &User) -> String {
    let answers = user.json(
        "eval --model TINY --fast f32 --max-tokens 24 --json --backend",
        "cpu",
    );
    let mut set = "prompt,expected\n".to_owned();
    for task in answers["tasks"].as_array().unwrap() {
        let words = task["answers"][1]
            .as_str()
            .unwrap()
            .split(|c: char| !c.is_alphanumeric());
        let word = words
            .filter(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
            .max_by_key(|word| word.len());
        set += &format!(
            "\"{}\",{}\n",
            task["prompt"].as_str().unwrap(),
            word.unwrap_or_default()
        );
    }
    std::fs::write(user.home.path().join("set.csv"), &set).unwrap();
    set
}

const FLAGS: &str = "eval --model TINY --fast int8,int4 --max-tokens 24";

#[test]
fn it_reports_accuracy_and_the_answers_that_flipped() {
    let user = User::new();
    write_set(&user);
    let json = user.json(&format!("{FLAGS} --json --csv out.csv --set"), "set.csv");
    assert_eq!(
        keys(&json).join(" "),
        "columns complete grader lanes quantized_reference reference rows tasks version warnings"
    );
    let [int8, int4, full] = [0, 1, 2].map(|lane| &json["lanes"][lane]);
    assert_eq!(
        (&json["reference"], &full["precision"], &full["accuracy"]),
        (&json!(2), &json!("f32"), &json!(1.0))
    );
    let broken = |lane: &Value| lane["right_to_wrong"].as_array().unwrap().len() as u64;
    assert!(broken(int8) < broken(int4));
    assert_eq!(
        int4["right"],
        int4["graded"].as_u64().unwrap() - broken(int4)
    );

    let task = &json["tasks"][int4["right_to_wrong"][0].as_u64().unwrap() as usize];
    let alone = user.json(
        "generate --model TINY --precision int4 --max-tokens 24 --json --prompt",
        task["prompt"].as_str().unwrap(),
    );
    assert_eq!(
        (&task["answers"][1], &task["right"][1]),
        (&alone["text"], &json!(false))
    );
    let csv = std::fs::read_to_string(user.home.path().join("out.csv")).unwrap();
    assert_eq!(csv.matches("\"\r\n\"").count(), 40);
    let printed = String::from_utf8(user.run(&format!("{FLAGS} --set"), "set.csv").stdout).unwrap();
    assert_eq!(printed.matches(" turned wrong in int4: ").count(), 20);
    assert!(printed.contains(&format!("in int4, {} are not shown", broken(int4) - 20)));

    let limited = |limit: &str| {
        user.run(&format!("{FLAGS} {limit} --set"), "set.csv")
            .status
            .code()
            .unwrap()
    };
    let flips = |most| format!("--max-flips {most}");
    let limits = [
        &flips(broken(int4)),
        &flips(broken(int4) - 1),
        "--min-accuracy 0.01",
        "--min-accuracy 1",
    ];
    assert_eq!(limits.map(limited), [0, 3, 0, 3]);
}

#[test]
fn a_set_from_a_spreadsheet_reads_the_same() {
    let user = User::new();
    let set = write_set(&user)
        .replace("\",", "\";")
        .replace("prompt,expected", "My set;\n;\nPrompt;EXPECTED");
    let bytes: Vec<u8> = format!("\u{feff}{set};\n")
        .replace('\n', "\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    std::fs::write(user.home.path().join("saved.csv"), bytes).unwrap();
    let flags = "eval --model TINY --json --set";
    let mut saved = user.json(flags, "saved.csv");
    saved["columns"] = serde_json::from_str(&saved["columns"].to_string().to_lowercase()).unwrap();
    assert_eq!(saved, user.json(flags, "set.csv"));
}

#[test]
fn a_bad_set_is_named_before_the_weights_download() {
    let user = User::new();
    user.hub_does(|name, bytes| (if name.starts_with("model") { 500 } else { 200 }, bytes));
    for (set, flags, cause) in [
        (
            format!("a\n\n{}", "é".repeat(200)),
            "--json",
            "Line 3 of the test set: The prompt is too long",
        ),
        (
            "prompt,expected\na,b,c".into(),
            "--json",
            "Line 2 of the test set has 3 cells",
        ),
        ("a".into(), "--max-flips 0", "no expected answers"),
        ("a".into(), "--chat", "no chat template"),
    ] {
        std::fs::write(user.home.path().join("set"), set).unwrap();
        user.assert_fails(
            &format!("eval --model test/tiny {flags} --set"),
            "set",
            1,
            cause,
        );
    }
}

#[test]
fn the_csv_is_checked_before_the_weights_download_and_a_failure_leaves_the_earlier_one() {
    let user = User::new();
    user.hub_does(|name, bytes| (if name.starts_with("model") { 404 } else { 200 }, bytes));
    for name in &["set", "old.csv"] {
        std::fs::write(user.home.path().join(name), name).unwrap();
    }
    for (name, cause) in [
        ("./set", "the test set that is being read"),
        ("no/out.csv", "Cannot write no/out.csv"),
        (".", "is not a file"),
        ("old.csv", "missing from the hub"),
    ] {
        user.assert_fails("eval --model test/tiny --set set --csv", name, 1, cause);
    }
    let read = |name| std::fs::read_to_string(user.home.path().join(name)).ok();
    assert_eq!(
        ["set", "old.csv", "old.csv.partial"].map(read),
        [Some("set".into()), Some("old.csv".into()), None]
    );
}

#[cfg(unix)]
#[test]
fn the_csv_goes_through_a_link_and_into_a_pipe() {
    let user = User::new();
    let flags = "eval --model TINY --max-tokens 1 --csv";
    let [link, target] = ["link", "target"].map(|name| user.home.path().join(name));
    std::fs::write(&target, "")
        .and_then(|()| std::os::unix::fs::symlink(&target, &link))
        .unwrap();
    assert!(user.run(flags, "link").status.success() && link.is_symlink());
    let csv = std::fs::read(target).unwrap();
    assert!(csv.len() > 1000 && user.run(flags, "/dev/stdout").stdout.ends_with(&csv));
}

#[test]
fn a_row_gets_the_answer_that_generate_gives_it() {
    let user = User::with_chat_model();
    user.write("schema", r#"{"properties": {"a": {"enum": [1, 2]}}, "required": ["a"], "type": "object", "additionalProperties": false}"#);
    user.write(
        "turns",
        r#"[{"role": "user", "content": "One"}, {"role": "assistant", "content": "Two"}]"#,
    );
    user.write(
        "set",
        "{\"prompt\": \"Why?\", \"expected\": {\"a\": 1}}\n{\"prompt\": \"Why?\", \"expected\": \
         {\"a\": 2}}",
    );
    let flags = "--model test/tiny --system Brief --messages turns --schema schema --temperature \
                 2 --seed 4 --logprobs 1 --json";
    let json = user.json(&format!("eval {flags} --grade json --set"), "set");
    let alone = user.json(&format!("generate {flags} --prompt"), "Why?");
    assert_eq!(
        (
            &json["tasks"][1]["answers"][0],
            &json["tasks"][1]["logprobs"][0]
        ),
        (&alone["text"], &alone["logprobs"])
    );
    assert_eq!(
        (&json["grader"], &json["lanes"][0]["fields"]),
        (
            &json!("json"),
            &json!({"a": {"graded": 2, "right": 1, "accuracy": 0.5}})
        )
    );

    user.write(
        "set",
        r#"{"messages": [{"role": "user", "content": "Why?"}], "choices": ["so", "no"], "expected": "B"}"#,
    );
    let json = user.json(
        "eval --model test/tiny --schema schema --grade choice --json --set",
        "set",
    );
    let alone = user.json(
        "generate --model test/tiny --chat --choice so --choice no --json --prompt",
        "Why?",
    );
    assert_eq!(
        (
            &json["tasks"][0]["choices"][0],
            &json["tasks"][0]["right"][0]
        ),
        (&alone["choices"], &json!(alone["text"] == "no"))
    );
}

#[test]
fn the_report_is_an_output_like_any_other_and_has_no_private_path() {
    let user = User::new();
    user.write("schema", "{}");
    for (flags, cause) in [
        ("--csv ./out", "name the same file"),
        ("--schema out", "the schema that is being read"),
    ] {
        user.write("out", "{}");
        user.assert_fails(
            &format!("eval --model TINY {flags} --report"),
            "out",
            1,
            cause,
        );
    }
    let model = crate::user::tiny().display().to_string();
    let output = user.run(
        &format!("eval --model TINY --reference TINY --max-tokens 2 --draft {model}:int4 --report"),
        "out",
    );
    assert!(String::from_utf8_lossy(&output.stdout).contains("Graded by contains"));
    let text = std::fs::read_to_string(user.home.path().join("out")).unwrap();
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        report["parameters"][1],
        json!(["lanes", "int8;draft=./tiny-gpt2:int4,f32"])
    );
    assert!(!text.contains(&model) && report["lanes"][1]["medianMs"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_gate_on_a_reference_with_nothing_right_fails_and_names_what_was_cut_short() {
    let user = User::new();
    user.write("set.csv", "prompt,expected\nOne,never\nTwo,never");
    let output = user.run("eval --model TINY --max-flips 0 --set", "set.csv");
    let [printed, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        printed.contains("2 cut short (lines 2, 3)") && printed.contains("too few answers right"),
        "{printed}"
    );
    assert!(
        output.status.code() == Some(1) && error.contains("only 0 of 2 answers right. 2 of its"),
        "{error}"
    );
}

#[test]
fn columns_can_be_named_and_the_export_says_which_ran_with_what_strategy() {
    let user = User::new();
    user.write("set.csv", "id,body,team\n1,Once,billing");
    let flags = "eval --model TINY --set set.csv --batch 2 --prompt-column body --expected-column";
    let json = user.json(&format!("{flags} team"), "--json");
    assert_eq!(
        json["columns"],
        json!({"prompt": ["body"], "expected": ["team"], "choices": [], "unused": ["id"]})
    );
    assert_eq!(
        [&json["lanes"][0]["strategy"], &json["lanes"][1]["strategy"]],
        [&json!("batch=2"), &Value::Null]
    );
    assert!(
        String::from_utf8(user.run(flags, "team").stdout)
            .unwrap()
            .contains("Not used: “id”.")
    );
    user.assert_fails(flags, "queue", 1, "no column “queue”");
}
