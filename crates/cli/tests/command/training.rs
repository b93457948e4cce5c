//! `photofinish distill` and `photofinish mend`

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use photofinish_engine::conformance::fixtures;
use serde_json::Value;

use crate::user::{User, keys, tiny};

fn story() -> String {
    fixtures().join("story.txt").display().to_string()
}

fn kl(user: &User, model: &str, fast: &str) -> f64 {
    let flags = format!("compare --model {model} --reference TINY --fast {fast} --json --text");
    user.json(&flags, &story())["mean_kl"].as_f64().unwrap()
}

fn share_left(run: &Value) -> f64 {
    run["best"]["mean_kl"].as_f64().unwrap() / run["start"]["mean_kl"].as_f64().unwrap()
}

#[test]
fn a_student_learns_from_what_its_teacher_writes_and_then_races_drafts_and_quantizes() {
    let user = User::with_chat_model();
    let dropped = user.json(
        "distill --model test/tiny --layers 1 --tokens 0 --json --out",
        "dropped",
    );
    let run = user.json(
        "distill --model test/tiny --layers 1 --tokens 40000 --json --out",
        "student",
    );
    let fields = "best curve held_out_tokens resumed_at seconds seed start teacher_layers tokens";
    assert_eq!(
        (keys(&run).join(" "), &run["start"]),
        (fields.into(), &dropped["best"])
    );
    assert!(
        share_left(&run) < 0.8 && run["curve"].as_array().unwrap().len() == 9,
        "{run}"
    );
    assert!(kl(&user, "student", "f32") < 0.9 * kl(&user, "dropped", "f32"));
    assert!(!user.home.path().join("student/training.state").exists());

    let ids = |flags: &str| {
        user.json(
            &format!("generate {flags} --max-tokens 24 --json --prompt"),
            "Once",
        )["ids"]
            .take()
    };
    assert_eq!(
        ids("--model TINY --precision f32 --draft student:int8"),
        ids("--model TINY --precision f32")
    );
    assert!(
        user.run(
            "quantize --model student --precision int5 --out",
            "student.gguf"
        )
        .status
        .success()
    );
    assert_eq!(
        ids("--model student.gguf --chat"),
        ids("--model student --precision int5 --chat")
    );
}

#[test]
fn one_seed_gives_one_student_on_any_threads_and_after_a_kill() {
    let user = User::new();
    let [one, other] = [3, 4].map(|seed| {
        user.json(
            &format!("distill --model TINY --layers 1 --tokens 1 --seed {seed} --json --out"),
            &format!("{seed}"),
        )["curve"]
            .take()
    });
    assert!(one[0] == other[0] && one[1] != other[1]);
    for text in [String::new(), format!(" --text {}", story())] {
        let flags = |more: &str| {
            format!("distill --model TINY --layers 1 --tokens 16000{text} {more} --json --out")
        };
        let student = |more: &str, name: &str| {
            let name = format!("{name}{}", text.len());
            (
                user.json(&flags(more), &name)["resumed_at"].take(),
                user.read(&format!("{name}/model.safetensors")),
            )
        };
        let whole = student("--seed 3 --threads 1", "whole").1;

        let killed = format!("killed{}", text.len());
        let mut run = user
            .command(&flags("--seed 3"), &killed)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut tests = BufReader::new(run.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap)
            .filter(|line| line.contains(": KL"));
        assert!(tests.nth(1).unwrap().ends_with("left"));
        run.kill().and_then(|()| run.wait()).unwrap();
        assert!(kl(&user, &killed, "f32") > 0.0);
        user.assert_fails(
            &flags("--seed 4"),
            &killed,
            1,
            "is of a run with another model, text or settings",
        );
        let state = user.read(&format!("{killed}/training.state"));
        let name = user.home.path().join(&killed).join("training.state");
        let at = state
            .windows(13)
            .position(|text| text == br#""version":"1""#)
            .unwrap()
            + 11;
        let later = [&state[..at], b"2", &state[at + 1..]].concat();
        for (changed, cause) in [
            (&later[..], "from a later release"),
            (&state[..state.len() - 1], "is damaged"),
        ] {
            std::fs::write(&name, changed).unwrap();
            user.assert_fails(&flags("--seed 3"), &killed, 1, cause);
        }
        std::fs::write(&name, state).unwrap();
        let (resumed_at, resumed) = student("--seed 3 --threads 3", "killed");
        assert!(
            resumed_at.as_u64().unwrap() >= 2000 && resumed == whole,
            "{resumed_at}"
        );
    }
}

#[test]
fn a_run_goes_on_from_a_state_in_format_version_1() {
    let user = User::new();
    let folder = user.home.path().join("student");
    std::fs::create_dir(&folder).unwrap();
    std::fs::copy(
        fixtures().join("training-v1.state"),
        folder.join("training.state"),
    )
    .unwrap();
    let flags = "distill --layers 1 --tokens 2000 --seed 3 --backend cpu --json --out student";
    let teacher = fixtures().join("tiny-qwen2");
    let run = user.json(
        &format!("{flags} --model {} --text", teacher.display()),
        &story(),
    );
    assert_eq!(
        (&run["resumed_at"], &run["tokens"]),
        (&1428.into(), &2380.into())
    );
    // The tests of the unbroken run that the state is from.
    let unbroken = [0.445816, 0.442371, 0.440352, 0.438914, 0.438615];
    let curve = run["curve"].as_array().unwrap();
    assert_eq!(curve.len(), unbroken.len());
    for (point, kl) in curve.iter().zip(unbroken) {
        assert!(
            (point["mean_kl"].as_f64().unwrap() - kl).abs() < 2e-5,
            "{run}"
        );
    }
}

#[test]
fn the_gpu_trains_as_the_cpu_does() {
    let user = User::new();
    let [cpu, gpu] = ["cpu", "gpu"].map(|backend| {
        let flags = format!(
            "distill --model TINY --layers 1 --tokens 1500 --backend {backend} --out {backend} \
             --json --text"
        );
        share_left(&user.json(&flags, &story()))
    });
    assert!(
        cpu < 0.995 && (cpu - gpu).abs() < (1.0 - cpu) / 20.0,
        "{cpu} and {gpu}"
    );
}

#[test]
fn mending_lowers_the_kl_of_a_file_and_keeps_its_size() {
    let user = User::new();
    assert!(
        user.run("quantize --model TINY --precision int4 --out", "m.gguf")
            .status
            .success()
    );
    let run = user.json(
        "mend --model m.gguf --reference TINY --tokens 40000 --json --out",
        "mended.gguf",
    );
    assert!(share_left(&run) < 0.98, "{run}");
    assert!(kl(&user, "mended.gguf", "int4") < kl(&user, "m.gguf", "int4"));
    // The names in the header differ.
    assert!(
        user.read("mended.gguf")
            .len()
            .abs_diff(user.read("m.gguf").len())
            < 100
    );
    user.assert_fails(
        "mend --model m.gguf --reference TINY --out",
        "m.gguf",
        1,
        "the model that is being read",
    );
    user.assert_fails(
        "mend --model m.gguf --reference mended.gguf --out",
        "x.gguf",
        1,
        "already quantized",
    );
    user.assert_fails(
        "distill --model m.gguf --layers 1 --out",
        "x",
        1,
        "its original, which is ./tiny-gpt2",
    );
}

#[test]
fn a_mistake_is_named_before_the_weights_download() {
    let user = User::new();
    user.hub_does(|name, bytes| (if name.starts_with("model") { 404 } else { 200 }, bytes));
    user.write("short", "A few words");
    let experts = format!(
        "distill --layers 1 --model {}",
        fixtures().join("tiny-granitemoe").display()
    );
    for (flags, out, cause) in [
        (
            "distill --model test/tiny --layers 2",
            "new",
            "from 1 to 1, and not 2",
        ),
        (
            "distill --model test/tiny --layers 0",
            "new",
            "from 1 to 1, and not 0",
        ),
        (
            "distill --model test/tiny --layers 1 --text short",
            "new",
            "too short to learn from",
        ),
        (
            "distill --model test/tiny --layers 1",
            ".",
            "already holds files",
        ),
        (
            "distill --model test/tiny --layers 1",
            "short",
            "Cannot write to the folder short",
        ),
        (&experts, "new", "Granite MoE model is a mixture of experts"),
        (
            "mend --model test/tiny --reference test/tiny",
            "new",
            "is not quantized",
        ),
    ] {
        user.assert_fails(&format!("{flags} --out"), out, 1, cause);
    }
    assert!(!user.home.path().join("new").exists());
}

#[test]
fn a_run_does_not_go_on_under_another_teacher() {
    let user = User::new();
    assert!(
        user.run("quantize --model TINY --precision int4 --out", "m.gguf")
            .status
            .success()
    );
    assert!(
        user.run("quantize --model TINY --precision bf16 --out", "other.gguf")
            .status
            .success()
    );
    let flags = format!(
        "mend --model m.gguf --text {} --tokens 400000 --out mended.gguf --reference",
        story()
    );
    let mut run = user
        .command(&flags, tiny().to_str().unwrap())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(said.any(|line| line.contains("You can stop")));
    user.assert_fails(&flags, "other.gguf", 1, "Another run is writing");
    run.kill().and_then(|()| run.wait()).unwrap();
    user.assert_fails(&flags, "other.gguf", 1, "of a run with another teacher");
}
