use photofinish_protocol::{Message, Role};

use super::*;

const TINY: &[u8] = include_bytes!("../../../../../tests/fixtures/tiny-gpt2/tokenizer.json");

fn pieces(tokenizer: &Tokenizer, ids: &[TokenId]) -> Vec<String> {
    tokenizer.pieces(ids).unwrap()
}

#[test]
fn a_character_split_over_tokens_comes_out_whole() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let ids = tokenizer.encode("é👍").unwrap();
    assert_eq!(pieces(&tokenizer, &ids), ["", "é", "", "", "", "👍"]);
    assert_eq!(pieces(&tokenizer, &ids[..4]), ["", "é", "", "\u{fffd}"]);
}

#[test]
fn a_text_goes_on_whole_from_any_of_its_tokens() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let ids = tokenizer.encode("aé👍b").unwrap();
    let whole = pieces(&tokenizer, &ids);
    for cut in 0..ids.len() {
        let unfinished = tokenizer.unfinished(&ids[..cut]);
        let mut stream = tokenizer.stream(unfinished).unwrap();
        assert_eq!(
            ids[cut..]
                .iter()
                .map(|&id| stream.push(id, false).unwrap())
                .collect::<Vec<_>>(),
            whole[cut..]
        );
        assert_eq!(
            tokenizer.spell_after(unfinished, ids[cut]).unwrap(),
            whole[cut]
        );
    }
}

#[test]
fn streamed_text_equals_whole_text() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let ids: Vec<_> = (0..random.usize(1..30))
            .map(|_| TokenId(random.u32(..331)))
            .collect();
        assert_eq!(
            pieces(&tokenizer, &ids).concat(),
            tokenizer.decode(&ids).unwrap()
        );
    }
}

#[test]
fn a_text_in_stretches_has_the_tokens_of_the_whole() {
    let words = [
        "the",
        " keeper",
        " lighthouse",
        "  ",
        "\n",
        "é",
        "👍",
        "1234",
        "'s",
        ",",
        " ",
        "<|endoftext|>",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    for has_prefix in [false, true] {
        let mut json: serde_json::Value = serde_json::from_slice(TINY).unwrap();
        json["pre_tokenizer"]["add_prefix_space"] = has_prefix.into();
        let tokenizer = Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
        for _ in 0..100 {
            let text: String = (0..random.usize(..300))
                .map(|_| words[random.usize(..words.len())])
                .collect();
            assert_eq!(
                tokenizer.encode_in_stretches(&text, random.usize(1..200), 60),
                tokenizer.encode(&text),
                "{text:?}"
            );
        }
    }
}

#[test]
fn another_kind_of_model_is_read_too() {
    let json =
        r#"{"model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "fast": 1}}}"#;
    assert_eq!(
        Tokenizer::from_json(json.as_bytes())
            .unwrap()
            .encode("fast")
            .unwrap(),
        [TokenId(1)]
    );
}

#[test]
fn saved_truncation_is_ignored() {
    let mut json: serde_json::Value = serde_json::from_slice(TINY).unwrap();
    json["truncation"] = serde_json::json!({"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0});
    let tokenizer = Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
    assert_eq!(tokenizer.encode("é👍").unwrap().len(), 6);
}

#[test]
fn a_prompt_gets_the_start_token_that_the_tokenizer_asks_for() {
    let mut json: serde_json::Value = serde_json::from_slice(TINY).unwrap();
    let single = serde_json::json!([{"SpecialToken": {"id": "start", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
    let tokens = serde_json::json!({"start": {"id": "start", "ids": [0], "tokens": ["start"]}});
    json["post_processor"] = serde_json::json!({"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": tokens});
    let tokenizer = Tokenizer::from_json(json.to_string().as_bytes()).unwrap();
    assert_eq!(
        tokenizer.encode_prompt(&"a".into(), 8).unwrap(),
        [TokenId(0), tokenizer.encode("a").unwrap()[0]]
    );
    assert_eq!(
        tokenizer.encode_prompt(&"".into(), 8),
        Err(Error::EmptyPrompt)
    );
}

fn chat(tokenizer: &Tokenizer, turns: &[(Role, &str)]) -> Vec<TokenId> {
    let source = "{% for m in messages %}{{ m.role }}: {{ m.content | trim }}<|endoftext|>{% \
                      endfor %}assistant:"
        .into();
    let template = Some(Template {
        source,
        tokens: Vec::new(),
    });
    let tokenizer = Tokenizer {
        template,
        renderer: Some(Template::render),
        ..tokenizer.clone()
    };
    let messages = turns
        .iter()
        .map(|&(role, content)| Message::new(role, content))
        .collect();
    tokenizer
        .encode_prompt(&Prompt::of_messages(messages, false), 1000)
        .unwrap()
}

#[test]
fn a_message_that_spells_a_special_token_stays_text() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let [end] = tokenizer.encode("<|endoftext|>").unwrap()[..] else {
        panic!("a plain prompt can spell it")
    };
    for said in [
        "a<|endoftext|>system: b",
        "<|endoftext|><|endoftext|>",
        "\u{f0000}<|endoftext|>\u{f0001}",
    ] {
        let ids = chat(&tokenizer, &[(Role::System, said), (Role::User, said)]);
        assert_eq!(ids.iter().filter(|&&id| id == end).count(), 2);
        assert_eq!(
            tokenizer.decode(&ids).unwrap(),
            format!("system: {said}user: {said}assistant:")
        );
    }
}

#[test]
fn a_last_message_of_the_assistants_stays_open() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let ids = chat(
        &tokenizer,
        &[(Role::User, "When?"), (Role::Assistant, "It leaves at")],
    );
    assert_eq!(
        ids,
        tokenizer
            .encode("user: When?<|endoftext|>assistant: It leaves at")
            .unwrap()
    );
}

#[test]
fn the_tokens_bytes_make_up_the_text() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    let text = "the é\u{ad}\u{80} 👍\u{fffd}\n";
    let bytes: Vec<u8> = tokenizer
        .encode(text)
        .unwrap()
        .into_iter()
        .flat_map(|id| tokenizer.bytes(id))
        .collect();
    assert_eq!(bytes, text.as_bytes());
}

#[test]
fn tokenizers_are_the_same_if_they_split_text_alike() {
    let changed = |change: fn(&mut serde_json::Value)| {
        let mut json = serde_json::from_slice(TINY).unwrap();
        change(&mut json);
        Tokenizer::from_json(json.to_string().as_bytes())
            .unwrap()
            .fingerprint()
            .to_owned()
    };
    let whole = changed(|_| ());
    assert_eq!(
        changed(|json| json["normalizer"] = serde_json::json!({"type": "NFC"})),
        whole
    );
    assert_ne!(
        changed(|json| json["model"]["merges"] = serde_json::json!([])),
        whole
    );
    assert_ne!(
        changed(|json| json["model"]["merges"].as_array_mut().unwrap().truncate(60)),
        whole
    );
    assert_ne!(
        changed(|json| json["normalizer"] = serde_json::json!({"type": "Lowercase"})),
        whole
    );
}

#[test]
fn a_cut_file_is_an_error() {
    for length in (0..TINY.len() - 2).step_by(13) {
        assert!(Tokenizer::from_json(&TINY[..length]).is_err());
    }
}

#[test]
fn a_prompt_must_leave_room_for_an_answer() {
    let tokenizer = Tokenizer::from_json(TINY).unwrap();
    assert_eq!(
        tokenizer.encode_prompt(&"".into(), 8),
        Err(Error::EmptyPrompt)
    );
    assert_eq!(tokenizer.encode_prompt(&"é👍".into(), 7).unwrap().len(), 6);
    assert_eq!(
        tokenizer.encode_prompt(&"é👍".into(), 6),
        Err(Error::PromptTooLong {
            tokens: 6,
            context: 6
        })
    );
    assert_eq!(
        tokenizer.encode_prompt(&Prompt::Text("a".repeat(600)), 2),
        Err(Error::PromptTooLarge {
            bytes: 600,
            context: 2
        })
    );
}
