//! `photofinish quantize --max-mb`

use photofinish_engine::conformance::fixtures;

use crate::user::User;

fn story() -> String {
    fixtures().join("story.txt").display().to_string()
}

/// Its size, and what it printed.
fn quantize(user: &User, flags: &str, name: &str) -> (u64, String) {
    let output = user.run(&format!("quantize {flags} --out"), name);
    assert!(
        output.status.success(),
        "{flags}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    (
        std::fs::metadata(user.home.path().join(name))
            .unwrap()
            .len(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn kl(user: &User, file: &str, reference: &str) -> f64 {
    user.json(
        &format!("compare --model {file} --reference {reference} --json --text"),
        &story(),
    )["mean_kl"]
        .as_f64()
        .unwrap()
}

#[test]
fn more_bytes_give_less_kl_and_int4s_bytes_less_than_int4_has() {
    let user = User::new();
    let (int4, _) = quantize(&user, "--model TINY --precision int4", "int4.gguf");
    let mut above = kl(&user, "int4.gguf", "TINY");
    for most in [int4, int4 + 15_000, int4 + 45_000] {
        let (bytes, printed) = quantize(
            &user,
            &format!("--model TINY --max-mb {}", most as f64 / 1e6),
            "m.gguf",
        );
        let found = kl(&user, "m.gguf", "TINY");
        assert!(
            (most - 4000..=most).contains(&bytes) && found < above * 0.9,
            "{bytes} of {most} bytes, {found} after {above}"
        );
        assert!(
            printed.contains("token table")
                && printed.contains("of the model’s own text")
                && printed.contains("mean KL"),
            "{printed}"
        );
        above = found;
    }
    let itself = user.json("compare --model m.gguf --fast int4 --json --text", &story());
    assert!(
        itself["same_weights"] == true && itself["quantized_reference"]["format"] == "mixed",
        "{itself}"
    );
    user.assert_fails(
        "quantize --model m.gguf --max-mb 1 --out",
        "again.gguf",
        1,
        "its original, which is ./tiny-gpt2",
    );
}

#[test]
fn one_search_for_two_sizes_gives_the_files_of_two_searches() {
    let user = User::new();
    let file = |name: &str| std::fs::read(user.home.path().join(name)).unwrap();
    quantize(
        &user,
        "--model TINY --max-mb 0.18 --out first.gguf --max-mb 0.2",
        "second.gguf",
    );
    for (size, name) in [(0.18, "first.gguf"), (0.2, "second.gguf")] {
        quantize(
            &user,
            &format!("--model TINY --max-mb {size}"),
            "alone.gguf",
        );
        assert!(file("alone.gguf") == file(name));
    }
}

#[test]
fn every_family_gets_the_smallest_file_that_a_refusal_names_and_a_good_one_with_room() {
    let user = User::new();
    user.write("text", &std::fs::read_to_string(story()).unwrap()[..1200]);
    for model in
        photofinish_engine::conformance::tiny_gguf_models().map(|path| path.display().to_string())
    {
        let refusal = String::from_utf8(
            user.run(
                &format!("quantize --model {model} --max-mb 0.001 --out"),
                "m.gguf",
            )
            .stderr,
        )
        .unwrap();
        let least: f64 = refusal
            .split("--max-mb ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next()?.parse().ok())
            .expect(&refusal);
        user.assert_fails(
            &format!("quantize --model {model} --max-mb {} --out", least - 0.001),
            "m.gguf",
            1,
            "The smallest has",
        );
        let [small, large] = [least, least * 1.7].map(|most| {
            assert!(
                quantize(
                    &user,
                    &format!("--model {model} --calibration text --max-mb {most}"),
                    "m.gguf"
                )
                .0 as f64
                    <= most * 1e6 + 0.5
            );
            kl(&user, "m.gguf", &model)
        });
        assert!(large < small / 5.0, "{model}: {large} and {small}");
    }
}

#[test]
fn a_test_set_calibrates_and_the_file_does_not_depend_on_the_threads() {
    let user = User::with_chat_model();
    let rows = (0..30).map(|row| {
        format!(
            r#"{{"messages": [{{"role": "user", "content": "Row {row}"}}], "expected": "{}"}}"#,
            row * row
        )
    });
    user.write("set.jsonl", &rows.collect::<Vec<_>>().join("\n"));
    let file = |threads: usize| {
        let (_, printed) = quantize(
            &user,
            &format!("--model test/tiny --calibration set.jsonl --max-mb 0.2 --threads {threads}"),
            "m.gguf",
        );
        assert!(printed.contains("of your text"));
        std::fs::read(user.home.path().join("m.gguf")).unwrap()
    };
    assert!(file(1) == file(3));
}

#[test]
fn a_mistake_is_named_before_the_weights_download() {
    let user = User::new();
    user.hub_does(|name, bytes| (if name.starts_with("model") { 404 } else { 200 }, bytes));
    user.write("short", "A few words");
    for (flags, out, code, cause) in [
        (
            "--max-mb 1 --calibration short",
            "m.gguf",
            1,
            "too short to calibrate on",
        ),
        (
            "--max-mb 1 --calibration short",
            "short",
            1,
            "the calibration text that is being read",
        ),
        (
            "--max-mb 1 --precision int4",
            "m.gguf",
            2,
            "cannot be used with",
        ),
        (
            "--max-mb 1 --max-mb 2",
            "m.gguf",
            2,
            "one for each --max-mb",
        ),
        (
            "--max-mb 1 --out ./m.gguf --max-mb 2",
            "m.gguf",
            1,
            "a name of its own",
        ),
        ("--calibration short", "m.gguf", 2, "--max-mb"),
        ("--max-mb NaN", "m.gguf", 2, "must be a number"),
    ] {
        user.assert_fails(
            &format!("quantize --model test/tiny {flags} --out"),
            out,
            code,
            cause,
        );
    }
}
