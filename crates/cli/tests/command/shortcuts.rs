//! `--screen` and `--kv`.

use crate::user::{User, fixture};

/// What it prints on stdout and on stderr.
fn generate(user: &User, flags: &str) -> [String; 2] {
    let flags = format!("generate --model TINY --temperature 1 {flags} --prompt");
    let output = user.run(&flags, "The keeper");
    assert!(output.status.success(), "{output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_small_vocabulary_is_screened_only_when_asked_and_gives_the_same_text() {
    let user = User::new();
    let [whole, said] = generate(&user, "--precision int8");
    assert!(!said.contains("screened"), "{said}");
    let [screened, said] = generate(&user, "--precision int8 --screen on");
    assert!(said.contains("screened"), "{said}");
    assert_eq!(screened, whole);
}

#[test]
fn a_lane_that_cannot_screen_says_so() {
    let [_, said] = generate(&User::new(), "--screen on --batch 2");
    assert!(said.contains("screen=on has no effect here"), "{said}");
}

#[test]
fn compare_measures_what_fewer_bits_of_keys_and_values_cost() {
    let user = User::new();
    user.write("text", fixture("cases.json")["passage"].as_str().unwrap());
    let kl = |kv| {
        let json = user.json(
            "compare --model TINY --fast f32 --text text --json --kv",
            kv,
        );
        json["mean_kl"].as_f64().unwrap()
    };
    let [full, half, coarse] = ["f32", "f16", "bf16"].map(kl);
    assert!(
        full == 0.0 && 0.0 < half && half < coarse,
        "{half} {coarse}"
    );
}

#[test]
fn a_wrong_value_is_a_usage_error() {
    for (flag, value) in [("screen", "yes"), ("kv", "int4")] {
        User::new().assert_fails(&format!("generate --prompt a --{flag}"), value, 2, flag);
    }
}
