//! A folder reads as transformers reads it. Each test changes tiny-llama's files.

use std::collections::HashMap;

use photofinish_engine::conformance::{edit, files, fixtures, logits, rope_scaling, try_load};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{Backend, Description, Error, Lane, Precision, Silent, TokenId};
use pollster::block_on;
use serde_json::{Value, from_value, json};

type Folder = HashMap<String, Vec<u8>>;

fn changed(name: &str, change: impl FnOnce(&mut Value)) -> Folder {
    let mut folder = files(&fixtures().join("tiny-llama"));
    edit(&mut folder, name, change);
    folder
}

fn open(folder: Folder) -> Result<Lane<Plain>, Error> {
    try_load(PlainDevice, folder, Precision::F32)
}

fn as_gguf(mut folder: Folder) -> Result<Folder, Error> {
    let description = block_on(Description::read(&mut folder))?;
    let mut file = Vec::new();
    let out = |bytes: &[u8]| {
        file.extend(bytes);
        Ok(())
    };
    description.write_gguf(&open(folder)?, "tiny", None, false, out)?;
    Ok(Folder::from([("m.gguf".into(), file)]))
}

fn special(id: u32, content: &str) -> Value {
    json!({"id": id, "content": content, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
}

#[test]
fn each_rope_scaling_gives_pytorchs_logits_also_through_gguf() {
    let reference = rope_scaling();
    let ids = [
        from_value(reference["ids"].clone()).unwrap(),
        vec![TokenId(0)],
    ]
    .concat();
    let last = |folder| {
        block_on(
            open(folder)
                .unwrap()
                .predict(&ids, ids.len() - 1..ids.len(), &mut Silent),
        )
        .unwrap()
    };
    let unscaled = last(changed("config.json", |_| ()));
    for (name, case) in reference["cases"].as_object().unwrap() {
        let folder = changed("config.json", |config| {
            config["rope_scaling"] = case["rope_scaling"].clone()
        });
        let found = last(folder.clone());
        let known: Vec<f32> = from_value(case["logits"].clone()).unwrap();
        let error = |found: &[f32]| {
            found
                .iter()
                .zip(&known)
                .map(|(found, known)| (found - known).abs())
                .fold(0.0, f32::max)
        };
        assert!(
            error(&found) < 2e-4 && error(&unscaled) > 0.05,
            "{name}: {}",
            error(&found)
        );
        match as_gguf(folder) {
            Ok(file) => {
                assert_eq!(
                    [last(file.clone()), last(as_gguf(file).unwrap())],
                    [found.clone(), found],
                    "{name}"
                )
            }
            Err(error) => assert!(
                name.starts_with("yarn-") && error.to_string().contains("YaRN"),
                "{name}: {error}"
            ),
        }
    }
}

#[test]
fn an_added_token_without_a_row_fails_only_a_text_that_has_it() {
    let folder = changed("tokenizer.json", |json| {
        json["added_tokens"]
            .as_array_mut()
            .unwrap()
            .push(special(331, "<pad>"))
    });
    let mut lane = open(folder.clone()).unwrap();
    assert_eq!(
        logits(&mut lane),
        logits(&mut open(changed("config.json", |_| ())).unwrap())
    );
    assert_eq!(
        lane.tokenizer.encode("a<pad>"),
        Err(Error::TokenWithoutRow("<pad>".into()))
    );
    assert_eq!(
        logits(&mut open(as_gguf(folder).unwrap()).unwrap()),
        logits(&mut lane)
    );
}

#[test]
fn a_head_that_differs_from_a_tied_table_is_used() {
    let folder = changed("config.json", |config| {
        config["tie_word_embeddings"] = true.into()
    });
    let known = logits(&mut open(changed("config.json", |_| ())).unwrap());
    assert_eq!(logits(&mut open(folder.clone()).unwrap()), known);
    assert_eq!(logits(&mut open(as_gguf(folder).unwrap()).unwrap()), known);
}

#[test]
fn end_tokens_come_from_the_generation_config_too_and_a_damaged_one_is_an_error() {
    let mut folder = changed("generation_config.json", |json| {
        json["eos_token_id"] = json!([7, 0, 9])
    });
    let ends = |folder: &Folder| {
        open(folder.clone())
            .unwrap()
            .backend
            .spec()
            .end_tokens
            .clone()
    };
    assert_eq!(
        [ends(&folder), ends(&as_gguf(folder.clone()).unwrap())],
        [[0, 7, 9].map(TokenId); 2]
    );
    for content in ["{}", "[]"] {
        folder.insert("generation_config.json".into(), content.into());
        assert_eq!(ends(&folder), [TokenId(0)]);
    }
    for name in [
        "generation_config.json",
        "tokenizer_config.json",
        "chat_template.jinja",
    ] {
        let with = |content: &str| {
            folder
                .clone()
                .into_iter()
                .chain([(name.into(), content.into())])
                .collect::<Folder>()
        };
        for content in ["<!doctype html>", r#"{"eos_token_id": [7,"#, ""] {
            assert!(
                open(with(content))
                    .err()
                    .unwrap()
                    .to_string()
                    .contains(name)
            );
        }
    }
    // This host answers so for any file that it lacks.
    folder.extend(
        ["generation_config.json", "no-such-file.json"]
            .map(|name| (name.into(), "<!doctype html>".into())),
    );
    assert_eq!(ends(&folder), [TokenId(0)]);
}

#[test]
fn f16_refuses_a_weight_that_it_cannot_hold() {
    let mut folder = files(&fixtures().join("tiny-gpt2"));
    let weights = folder.get_mut("model.safetensors").unwrap();
    let start = 8 + u64::from_le_bytes(weights[..8].try_into().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&weights[8..start]).unwrap();
    let (_, tensor) = header
        .as_object()
        .unwrap()
        .iter()
        .find(|(name, _)| name.ends_with("c_fc.weight"))
        .unwrap();
    let at = start + tensor["data_offsets"][0].as_u64().unwrap() as usize;
    weights[at..][..4].copy_from_slice(&70_000f32.to_le_bytes());
    let load = |precision| {
        try_load(PlainDevice, folder.clone(), precision)
            .err()
            .map(|error| error.to_string())
    };
    assert!(
        load(Precision::F16)
            .unwrap()
            .contains("c_fc.weight has a weight over 65,504")
    );
    assert_eq!([Precision::Bf16, Precision::F32].map(load), [None, None]);
}

#[test]
fn another_programs_gguf_ends_at_a_token_that_closes_a_turn() {
    let mut file = as_gguf(changed("config.json", |config| {
        config["eos_token_id"] = json!(5)
    }))
    .unwrap();
    let bytes = file.get_mut("m.gguf").unwrap();
    let key = b"photofinish.end_tokens";
    let at = bytes
        .windows(key.len())
        .position(|window| window == key)
        .unwrap();
    bytes[at] = b'x';
    let lane = open(file).unwrap();
    assert_eq!(
        lane.backend.spec().end_tokens,
        [
            TokenId(5),
            lane.tokenizer.encode("<|endoftext|>").unwrap()[0]
        ]
    );
}

#[test]
fn each_window_of_a_long_text_begins_with_the_start_token() {
    let mut lane = open(changed("tokenizer.json", |json| {
        let single = json!([{"SpecialToken": {"id": "start", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
        let tokens = json!({"start": {"id": "start", "ids": [0], "tokens": ["start"]}});
        json["post_processor"] =
            json!({"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens});
    }))
    .unwrap();
    let text = "#".repeat(600);
    let windows = lane.cut(None, &text).unwrap();
    assert_eq!(
        (
            windows.len(),
            windows
                .iter()
                .map(|window| window.texts.concat())
                .collect::<String>()
        ),
        (3, text)
    );
    for window in windows {
        assert!(window.ids[0] == TokenId(0) && !window.ids[1..].contains(&TokenId(0)));
        let logits = block_on(lane.predict(
            &window.ids,
            window.first_scored()..window.ids.len(),
            &mut Silent,
        ))
        .unwrap();
        assert_eq!(logits.len(), window.texts.len() * 331);
    }
}

/// The ids, and the text without special tokens, are those of transformers.
#[test]
fn the_tokenizers_other_files_add_their_tokens() {
    let known = json!([
        [[84, 257, 275, 221, 80, 264, 221, 260, 0], "there per  a"],
        [[304, 264, 69, 221, 80, 264, 65, 0], "the pa"],
        [[304, 264, 69, 221, 80, 264, 221, 260, 0], "the p  a"],
        [
            [
                84, 257, 275, 221, 80, 264, 221, 260, 28, 92, 69, 261, 282, 84, 69, 88, 84, 92, 30
            ],
            "there p  a<|endoftext|>"
        ],
        [[304, 264, 69, 221, 80, 264, 221, 260, 0], "the p  a"],
        [[304, 264, 69, 221, 80, 264, 65, 0], "the pa"],
        [[259, 275, 221, 80, 264, 221, 260, 0], " there per  a"],
        [[304, 264, 69, 221, 80, 264, 221, 260, 0], "there per  a"],
    ]);
    let listed = json!({"added_tokens_decoder": {"300": {"content": "er", "special": true, "rstrip": true}}});
    let older = [
        (
            "special_tokens_map.json",
            json!({"pad_token": {"content": "er"}}),
        ),
        ("added_tokens.json", json!({"ke": 331})),
    ];
    for (case, more) in [
        (0, vec![]),
        (1, vec![("tokenizer_config.json", listed.clone())]),
        (
            2,
            vec![(
                "tokenizer_config.json",
                json!({"additional_special_tokens": ["er"]}),
            )],
        ),
        (
            3,
            vec![(
                "tokenizer_config.json",
                json!({"image_token": "er", "split_special_tokens": true}),
            )],
        ),
        (4, older[..1].to_vec()),
        (
            5,
            [&older[..], &[("tokenizer_config.json", listed)]].concat(),
        ),
        (
            6,
            vec![(
                "tokenizer_config.json",
                json!({"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": true}),
            )],
        ),
        (7, vec![("added_tokens.json", json!({"er": 300}))]),
    ] {
        let mut folder = changed("config.json", |_| ());
        folder.extend(
            more.into_iter()
                .map(|(name, json)| (name.to_owned(), json.to_string().into())),
        );
        let tokenizer = open(folder).unwrap().tokenizer;
        let ids = tokenizer.encode("there per  a<|endoftext|>").unwrap();
        assert_eq!(
            json!([ids, tokenizer.decode(&ids).unwrap()]),
            known[case],
            "case {case}"
        );
    }
}
