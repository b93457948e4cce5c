//! `photofinish finetune`, and what its files answer.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use photofinish_engine::conformance::fixtures;
use serde_json::{Value, json};

use crate::endpoint::{Endpoint, newest_message};
use crate::examples::{LABELS, bert, make_task, message, table, with_fields};
use crate::user::User;

fn accuracy(user: &User, model: &str, set: &str) -> f64 {
    let results = user.json(&format!("eval --model {model} --json --set"), set);
    assert_eq!(results["lanes"].as_array().unwrap().len(), 1);
    results["lanes"][0]["accuracy"].as_f64().unwrap()
}

fn answer(user: &User, message: &str) -> Value {
    user.json("generate --model task.gguf --json --prompt", message)
}

fn loss(checkup: Option<&Value>) -> f64 {
    checkup.unwrap()["loss"].as_f64().unwrap()
}

#[test]
fn labels_are_learned_and_the_file_needs_nothing_more() {
    let user = User::new();
    let run = make_task(&user);
    assert_eq!(
        [&run["task"], &run["rows"], &run["held_out"]],
        [&json!("label"), &json!(300), &json!(30)]
    );
    assert_eq!(run["bytes"], user.read("task.gguf").len());
    assert!(accuracy(&user, "task.gguf", "test.csv") > 0.9, "{run}");

    let found = answer(&user, &message(301));
    let choices = found["choices"].as_array().unwrap();
    let probability = |choice: &Value| choice["probability"].as_f64().unwrap();
    assert_eq!(found["text"], LABELS[1]);
    assert_eq!(found["confidence"], choices[1]["probability"]);
    assert!((choices.iter().map(probability).sum::<f64>() - 1.0).abs() < 1e-6);

    assert!(
        LABELS.contains(
            &answer(&user, "Zebras? Ünseen 東京")["text"]
                .as_str()
                .unwrap()
        )
    );
    let flags = "generate --model task.gguf --prompt";
    user.assert_fails(flags, &"wind ".repeat(200), 1, "202 tokens");
    user.assert_fails(flags, "", 1, "empty");
}

#[test]
fn fields_are_labels_or_parts_of_the_message_and_the_layers_help() {
    let user = User::new();
    user.write("set.jsonl", &with_fields(0..400));
    user.write("test.jsonl", &with_fields(400..440));
    let flags = "finetune --set set.jsonl --out task.gguf --json --model";
    let run = user.json(flags, &bert());
    let curve = run["curve"].as_array().unwrap();
    assert_eq!(run["task"], "fields");
    assert!(loss(curve.last()) < 0.8 * loss(curve.first()), "{run}");
    assert!(accuracy(&user, "task.gguf", "test.jsonl") > 0.8, "{run}");

    let found = answer(&user, "The and WIND she at 736");
    let fields: Value = serde_json::from_str(found["text"].as_str().unwrap()).unwrap();
    assert_eq!(fields, json!({"sea": "rough", "hour": 736}));
    let [sea, hour] = ["sea", "hour"].map(|name| found["fields"][name].as_f64().unwrap());
    assert!((found["confidence"].as_f64().unwrap() - sea * hour).abs() < 1e-9);
}

#[test]
fn a_decoder_learns_its_answers_through_its_chat_template() {
    let user = User::with_chat_model();
    user.write("set.csv", &table(0..200));
    user.write("test.csv", &table(300..330));
    let flags = "finetune --set set.csv --model test/tiny --json --epochs";
    let untrained = user.json(&format!("{flags} 0 --out"), "untrained.gguf");
    let run = user.json(&format!("{flags} 6 --out"), "task.gguf");
    assert_eq!(run["task"], "text");
    assert_eq!(run["curve"][0], untrained["curve"][0]);
    let [before, after] =
        ["untrained.gguf", "task.gguf"].map(|file| accuracy(&user, file, "test.csv"));
    assert!(before < 0.6 && after > 0.8, "{before} and {after}: {run}");
    assert_eq!(
        answer(&user, &message(301))["choices"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn a_size_is_kept_to_and_one_that_no_file_has_is_refused() {
    let user = User::new();
    let whole = make_task(&user)["bytes"].as_f64().unwrap();
    let flags = format!(
        "finetune --set set.csv --model {} --epochs 0 --out small.gguf --json --max-mb",
        bert()
    );
    for (share, layers) in [(0.8, 2), (0.62, 1)] {
        let run = user.json(&flags, &(share * whole / 1e6).to_string());
        assert!(user.read("small.gguf").len() as f64 <= share * whole);
        assert_eq!(run["layers"], layers, "{run}");
    }
    user.assert_fails(&flags, "0.01", 1, "No file of this model is that small");
}

#[test]
fn one_seed_gives_one_file_on_any_threads_and_after_a_kill() {
    let user = User::new();
    user.write("set.jsonl", &with_fields(0..600));
    let flags = |more: &str| {
        format!(
            "finetune --set set.jsonl --model {} --out task.gguf --json {more}",
            bert()
        )
    };
    let make = |threads: &str| {
        let run = user.json(&flags("--seed 3 --threads"), threads);
        (run["resumed_at"].as_u64().unwrap(), user.read("task.gguf"))
    };
    let (_, whole) = make("1");

    let mut command = user.command(&flags("--seed"), "3");
    let mut run = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let said = BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut tests = said.filter(|line| line.contains(" rows: "));
    assert!(tests.nth(1).unwrap().ends_with("left"));
    run.kill().and_then(|()| run.wait()).unwrap();
    assert!(answer(&user, "wind")["confidence"].is_number());
    user.assert_fails(&flags("--seed"), "4", 1, "another model, text or settings");

    let (resumed_at, resumed) = make("3");
    assert!(resumed_at > 0 && resumed == whole, "{resumed_at}");
    assert!(!user.home.path().join("task.gguf.state").exists());
}

#[test]
fn the_gpu_trains_as_the_cpu_does() {
    let user = User::new();
    user.write("set.jsonl", &with_fields(0..40));
    let [cpu, gpu] = ["cpu", "gpu"].map(|backend| {
        let flags = format!(
            "finetune --set set.jsonl --out {backend}.gguf --epochs 1 --backend {backend} \
             --json --model"
        );
        let run = user.json(&flags, &bert());
        let curve = run["curve"].as_array().unwrap();
        loss(curve.last()) - loss(curve.first())
    });
    assert!(
        cpu != 0.0 && (gpu / cpu - 1.0).abs() < 0.05,
        "{cpu} and {gpu}"
    );
}

#[test]
fn a_teacher_answers_each_row_once_even_after_a_failure() {
    let user = User::new();
    let teacher = Endpoint::start();
    let unanswered: String = (30..70).map(|row| message(row) + ",\n").collect();
    user.write("set.csv", &(table(0..30) + &unanswered));
    let flags = format!(
        "finetune --set set.csv --model {} --out task.gguf --epochs 0 --json --teacher",
        bert()
    );

    teacher.answers_with(|request| if request < 25 { 200 } else { 401 });
    user.assert_fails(&flags, &teacher.lane(), 1, "PHOTOFINISH_KEY");
    let paid = &teacher.take_requests()[..25];
    assert!(
        paid[0]["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("calm, rough, storm")
    );

    teacher.answers_with(|_| 200);
    assert_eq!(user.json(&flags, &teacher.lane())["rows"], 70);
    let rest = teacher.take_requests();
    let is_paid = |request| {
        paid.iter()
            .any(|one| newest_message(one) == newest_message(request))
    };
    assert!(rest.len() == 15 && !rest.iter().any(is_paid));

    assert_eq!(user.json(&flags, &teacher.lane())["rows"], 70);
    assert!(teacher.take_requests().is_empty());
}

#[test]
fn a_local_teacher_picks_from_a_file_of_choices() {
    let user = User::new();
    make_task(&user);
    let messages: String = (400..460).map(|row| message(row) + "\n").collect();
    user.write("bare.txt", &messages);
    user.write("labels.txt", &LABELS.join("\n"));
    let flags = format!(
        "finetune --set bare.txt --model {} --json --out student.gguf",
        bert()
    );
    user.assert_fails(&format!("{flags} --seed"), "1", 1, "have no answers");
    user.assert_fails(
        &format!("{flags} --teacher"),
        "task.gguf",
        1,
        "Tell it with --choices",
    );
    let run = user.json(
        &format!("{flags} --choices labels.txt --teacher"),
        "task.gguf",
    );
    assert_eq!(run["rows"], 60);
    assert!(accuracy(&user, "student.gguf", "test.csv") > 0.8, "{run}");
}

#[test]
fn examples_that_cannot_be_learned_are_refused_with_the_way_out() {
    let user = User::new();
    let free: String = (0..20)
        .map(|row| format!("{},reply {row}\n", message(row)))
        .collect();
    let long = format!("{},calm\n", "wind ".repeat(200));
    let flags = "finetune --set set.csv --out task.gguf --model";
    for (set, cause) in [
        (table(0..5), "at least 10"),
        (table((0..60).step_by(3)), "the same answer"),
        (table(0..0) + &free, "an encoder cannot give them"),
        (table(0..20) + &long, "Line 22"),
    ] {
        user.write("set.csv", &set);
        user.assert_fails(flags, &bert(), 1, cause);
    }
    assert!(!user.home.path().join("task.gguf").exists());
    user.assert_fails(
        "finetune --set set.csv --out",
        "task.bin",
        1,
        "ends in .gguf",
    );
    user.assert_fails(
        "finetune --set set.csv --out",
        "set.csv",
        1,
        "set of examples",
    );
}

#[test]
fn a_task_in_format_version_1_answers_as_it_did() {
    let user = User::new();
    let file = fixtures().join("tiny-task-v1.gguf");
    // In f32 the figure depends on the file alone, and not on how a kernel rounds.
    let flags = format!(
        "generate --model {} --precision f32 --json --prompt",
        file.display()
    );
    let found = user.json(&flags, "the and wind she at 736");
    assert_eq!(found["text"], r#"{"hour":736,"sea":"rough"}"#);
    assert!(
        (found["confidence"].as_f64().unwrap() - 0.979429).abs() < 1e-4,
        "{found}"
    );
}
