//! GGUF files, URLs and chat templates.

use serde_json::Value;

use crate::user::User;

fn ids(user: &User, flags: &str) -> Value {
    user.json(
        &format!("generate {flags} --temperature 1 --max-tokens 48 --json --prompt"),
        "Once upon a time",
    )["ids"]
        .clone()
}

#[test]
fn a_quantized_file_gives_the_tokens_of_the_same_precision_made_at_load() {
    let user = User::new();
    for recipe in [
        "f32",
        "int8",
        "int4",
        "mxfp4",
        "int5",
        "int6",
        "int4 --pure",
    ] {
        assert!(
            user.run(
                &format!("quantize --model TINY --precision {recipe} --out"),
                "m.gguf"
            )
            .status
            .success()
        );
        let at_load = ids(&user, &format!("--model TINY --precision {recipe}"));
        assert_eq!(
            ids(&user, &format!("--model m.gguf --precision {recipe}")),
            at_load,
            "{recipe}"
        );
    }
    assert_eq!(
        ids(&user, "--model m.gguf --backend gpu"),
        ids(&user, "--model TINY --precision int4 --pure")
    );
    let said = user
        .run("generate --model m.gguf --precision mxfp4 --prompt", "a")
        .stderr;
    assert!(String::from_utf8_lossy(&said).contains("keeps its values and runs in int4"));
}

#[test]
fn a_gguf_file_comes_from_a_hub_or_a_url_and_is_kept() {
    let user = User::new();
    assert!(
        user.run("quantize --model TINY --out", "m.gguf")
            .status
            .success()
    );
    let known = ids(&user, "--model m.gguf");
    let models = [
        "a/b/m.gguf".to_owned(),
        format!("{}/files/m.gguf", user.hub()),
        format!("{}/a/b", user.hub()),
    ];
    for _ in 0..2 {
        for model in &models {
            assert_eq!(ids(&user, &format!("--model {model}")), known);
        }
        user.hub_does(|_, _| (500, Vec::new()));
    }
}

#[test]
fn a_failed_quantize_loses_nothing() {
    let user = User::new();
    assert!(
        user.run("quantize --model TINY --out", "m.gguf")
            .status
            .success()
    );
    let read = || std::fs::read(user.home.path().join("m.gguf")).unwrap();
    let before = read();
    user.hub_does(|_, bytes| (200, bytes[..bytes.len().min(400_000)].to_vec()));
    user.assert_fails("quantize --model test/tiny --out", "m.gguf", 1, "cut short");
    user.assert_fails(
        "quantize --model ./m.gguf --precision int4 --out",
        "m.gguf",
        1,
        "being read",
    );
    user.assert_fails(
        "quantize --model TINY --out",
        "nowhere/m.gguf",
        1,
        "Cannot write nowhere/m.gguf",
    );
    assert!(read() == before && !user.home.path().join("m.gguf.partial").exists());
}

#[test]
fn what_a_model_lacks_is_named() {
    let user = User::new();
    std::fs::write(
        user.home.path().join("p.gguf"),
        "version https://git-lfs.github.com/spec/v1\n",
    )
    .unwrap();
    user.assert_fails(
        "pull",
        "p.gguf",
        1,
        "p.gguf cannot be used: it is a Git LFS pointer",
    );
    user.assert_fails("pull", "absent.gguf", 1, "There is no file absent.gguf");
    user.assert_fails(
        "generate --model TINY --chat --prompt",
        "a",
        1,
        "no chat template",
    );
    user.hub_does(|name, bytes| (if name == "tokenizer.json" { 404 } else { 200 }, bytes));
    user.assert_fails("pull", "test/tiny", 1, "has no tokenizer");
}

#[test]
fn a_chat_goes_through_the_template_also_in_a_quantized_file() {
    let user = User::new();
    let template =
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}bot:";
    std::fs::write(user.home.path().join("chat_template.jinja"), template).unwrap();
    assert!(
        user.run("quantize --model test/tiny --out", "m.gguf")
            .status
            .success()
    );
    let plain = user.json(
        "generate --model TINY --json --prompt",
        "system: Brief.<|endoftext|>user: Hi<|endoftext|>bot:",
    );
    for model in ["test/tiny", "m.gguf"] {
        let chat = user.json(
            &format!("generate --model {model} --chat --system Brief. --json --prompt"),
            "Hi",
        );
        assert_eq!(
            (&chat["prompt_ids"], &chat["ids"]),
            (&plain["prompt_ids"], &plain["ids"])
        );
    }
}

#[test]
fn a_template_that_doubles_a_text_without_end_is_refused() {
    let user = User::new();
    let template = "{% set own = namespace(text=messages[0].role) %}{% for _ in range(32) %}{% \
                    set own.text = own.text ~ own.text %}{% endfor %}";
    std::fs::write(user.home.path().join("chat_template.jinja"), template).unwrap();
    user.assert_fails(
        "generate --model test/tiny --chat --prompt",
        "Hi",
        1,
        "ran out of fuel",
    );
}

#[test]
fn thinking_is_switched_off_where_a_template_can_and_a_note_says_where_not() {
    let user = User::new();
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        std::fs::copy(crate::user::tiny().join(name), user.home.path().join(name)).unwrap();
    }
    let ids = |flags: &str| {
        user.json(
            &format!("generate --model . --json --max-tokens 1 {flags}--prompt"),
            "a",
        )["prompt_ids"]
            .clone()
    };
    let write = |template: &str| {
        std::fs::write(user.home.path().join("chat_template.jinja"), template).unwrap()
    };
    write(
        "{{ messages[0].content }}{% if enable_thinking is false %}{{ messages[0].content }}{% \
         endif %}",
    );
    assert_eq!(ids("--chat "), ids(""));
    assert_eq!(ids("--chat --no-thinking ").as_array().unwrap().len(), 2);
    let has_note = || {
        String::from_utf8(
            user.run("generate --model . --chat --no-thinking --prompt", "a")
                .stderr,
        )
        .unwrap()
        .contains("no switch")
    };
    assert!(!has_note());
    write("{% if true %}{{ messages[0].content }}{% endif %}");
    assert!(has_note());
}

#[test]
fn no_output_replaces_a_file_of_the_model_or_becomes_one() {
    let user = User::new();
    crate::copy_tiny(
        &user.home.path().join("a"),
        &["config.json", "tokenizer.json", "model.safetensors"],
    );
    for (flags, out) in [
        ("quantize --model a --out", "a/model.safetensors"),
        (
            "eval --model TINY --reference a --report",
            "./a/../a/config.json",
        ),
        (
            "eval --model TINY --draft a:int8 --csv",
            "a/generation_config.json",
        ),
    ] {
        user.assert_fails(flags, out, 1, "being read");
    }
    assert!(
        user.run("quantize --model a --out", "a/model.gguf")
            .status
            .success()
    );
    assert_eq!(
        std::fs::read_dir(user.home.path().join("a"))
            .unwrap()
            .count(),
        4
    );
}

#[test]
fn a_second_run_to_one_output_is_refused_but_a_killed_one_is_in_nobodys_way() {
    let user = User::new();
    user.write("m.gguf.partial", "half");
    let partial = user.home.path().join("m.gguf.partial");
    let running = std::fs::File::open(&partial).unwrap();
    running.lock().unwrap();
    user.assert_fails(
        "quantize --model TINY --out",
        "m.gguf",
        1,
        "Another run is writing to m.gguf",
    );
    assert_eq!(std::fs::read(&partial).unwrap(), b"half");
    running.unlock().unwrap();
    assert!(
        user.run("quantize --model TINY --out", "m.gguf")
            .status
            .success()
            && !partial.exists()
    );
}
