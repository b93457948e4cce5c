//! `photofinish bench`, and the threads that every command takes.

use crate::user::{User, keys};

#[test]
fn each_precision_is_timed_on_one_thread_and_on_all() {
    let json = User::new().json("bench --model TINY --rounds 2 --json --threads", "3");
    assert_eq!(
        keys(&json),
        ["backend", "cases", "model", "processor", "software_adapter"]
    );
    let cases = json["cases"].as_array().unwrap();
    let name = |case: &serde_json::Value| {
        format!(
            "{} {} {}",
            case["precision"], case["threads"], case["prompt_tokens"]
        )
    };
    let mut known = Vec::new();
    for precision in ["int8", "int4", "f32"] {
        known.extend(
            ["1 16", "1 128", "3 16", "3 128"].map(|rest| format!("\"{precision}\" {rest}")),
        );
    }
    assert_eq!(cases.iter().map(name).collect::<Vec<_>>(), known);
    for spread in cases.iter().flat_map(|case| {
        [
            "ttft_ms",
            "decode_tokens_per_s",
            "limit_tokens_per_s",
            "limit_ttft_ms",
        ]
        .map(|key| &case[key])
    }) {
        let [low, median, high] =
            ["low", "median", "high"].map(|key| spread[key].as_f64().unwrap());
        assert!(0.0 < low && low <= median && median <= high, "{spread}");
    }
}

#[test]
fn on_the_gpu_the_table_has_the_plain_burn_baseline() {
    let run = User::new().run(
        "bench --model TINY --backend gpu --rounds 1 --precision",
        "int8",
    );
    let table = String::from_utf8(run.stdout).unwrap();
    for row in [
        "| int8 | GPU | 16 + 128 |",
        "| f32, plain burn | GPU | 128 + 128 |",
    ] {
        assert!(
            table.contains(row),
            "{table}{}",
            String::from_utf8_lossy(&run.stderr)
        );
    }
}

#[test]
fn threads_change_no_token_and_have_a_range() {
    let user = User::new();
    let flags = "generate --model TINY --temperature 1 --prompt Once --json --threads";
    assert_eq!(user.json(flags, "1")["ids"], user.json(flags, "5")["ids"]);
    for threads in ["0", "65", "all"] {
        user.assert_fails(flags, threads, 2, "--threads");
    }
}
