//! Each file of a model, mutated. Whatever loads must also write.

use std::cell::RefCell;
use std::collections::HashMap;

use photofinish_engine::conformance::{files, fixtures, tiny_models, try_load};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{
    Description, Format, Lane, Precision, Prompt, Role, Sampling, Silent, Tokenizer,
};
use photofinish_fuzz::fuzz;
use pollster::block_on;
use serde_json::json;

type Folder = HashMap<String, Vec<u8>>;

fn folder(name: &str) -> Folder {
    files(&fixtures().join(name))
}

fn writes(
    folder: &Folder,
    name: &str,
    file: Vec<u8>,
    precision: Precision,
    prompt: &Prompt,
) -> bool {
    let mut folder = folder.clone();
    folder.insert(name.into(), file);
    let lane = try_load(PlainDevice, folder, precision);
    lane.and_then(|mut lane| block_on(lane.generate(prompt, 2, Sampling::READABLE, &mut Silent)))
        .is_ok()
}

fn fuzz_file(name: &str, rounds: usize, good: &[&[u8]], folder: &Folder, prompt: &Prompt) {
    fuzz(name, rounds, good, |file| {
        writes(folder, name, file.to_vec(), Precision::F32, prompt)
    });
}

#[test]
fn safetensors() {
    let folder = folder("tiny-gpt2");
    let whole = &folder["model.safetensors"];
    let (header, data) =
        whole[8..].split_at(u64::from_le_bytes(whole[..8].try_into().unwrap()) as usize);
    fuzz("safetensors", 1000, &[header], |header| {
        // Mostly with its true length, so that the header is read at all.
        let length = header.len() as u64
            ^ if header.len() % 16 == 1 {
                1 << (header.len() / 16 % 64)
            } else {
                0
            };
        writes(
            &folder,
            "model.safetensors",
            [&length.to_le_bytes(), header, data].concat(),
            Precision::F32,
            &"é".into(),
        )
    });
}

fn fuzz_gguf(whole: &[u8], rounds: usize) {
    let (header, data) = whole.split_at(14_000);
    fuzz("gguf", rounds, &[header], |header| {
        writes(
            &Folder::new(),
            "m.gguf",
            [header, data].concat(),
            Precision::Int4,
            &"é".into(),
        )
    });
}

#[test]
fn gguf() {
    fuzz_gguf(
        &std::fs::read(fixtures().join("tiny-llama-v1.gguf")).unwrap(),
        1500,
    );
}

#[test]
fn gguf_with_a_task() {
    let whole = std::fs::read(fixtures().join("tiny-task-v1.gguf")).unwrap();
    fuzz_gguf(&whole, 1000);
}

/// Its layers are in several formats, and some of its biases are in the metadata.
#[test]
fn gguf_of_a_mixed_plan() {
    let mut folder = folder("tiny-qwen2");
    let mut whole = Vec::new();
    let description = block_on(Description::read(&mut folder)).unwrap();
    let plan = description
        .plan_by(|id| {
            if id.role == Role::Value {
                Format::Q8_0
            } else {
                Format::Q4_0
            }
        })
        .unwrap();
    let lane = block_on(description.load_planned(&mut folder, PlainDevice, &plan, None)).unwrap();
    let out = |bytes: &[u8]| {
        whole.extend(bytes);
        Ok(())
    };
    description
        .write_gguf(&lane, "tiny", None, false, out)
        .unwrap();
    fuzz_gguf(&whole, 500);
}

#[test]
fn config() {
    let folders: Vec<Folder> = tiny_models().map(|path| files(&path)).collect();
    let configs: Vec<&[u8]> = folders
        .iter()
        .map(|folder| &folder["config.json"][..])
        .collect();
    let family = |config: &[u8]| {
        let json: serde_json::Value = serde_json::from_slice(config).ok()?;
        Some((json["model_type"].clone(), json["hidden_size"].clone()))
    };
    fuzz("config", 600, &configs, |config| {
        let own = configs
            .iter()
            .position(|good| family(good) == family(config))
            .unwrap_or(0);
        writes(
            &folders[own],
            "config.json",
            config.to_vec(),
            Precision::F32,
            &"é".into(),
        )
    });
}

/// The input is the head of each record, so that mutations do not get lost among the weights.
#[test]
fn prepared_weights() {
    let mut folder = folder("tiny-gpt2");
    let records = RefCell::new((Vec::new(), Vec::new()));
    let description = block_on(Description::read(&mut folder)).unwrap();
    let plan = description.plan(Precision::Int4).unwrap();
    let sink = |head: &[u8], bytes: &[u8]| {
        let (heads, bodies) = &mut *records.borrow_mut();
        heads.extend_from_slice(head);
        bodies.push(bytes.to_vec());
    };
    block_on(description.load_planned(&mut folder, PlainDevice, &plan, Some(&sink))).unwrap();
    let (heads, bodies) = records.take();
    fuzz("prepared weights", 1000, &[&heads], |heads| {
        let mut replay = description.replay(PlainDevice, &plan);
        let fed = heads
            .chunks(24)
            .zip(&bodies)
            .try_for_each(|(head, body)| block_on(replay.feed(&[head, body].concat())));
        let lane = fed
            .and_then(|()| replay.finish())
            .map(|backend| Lane::new(backend, description.tokenizer.clone()));
        lane.and_then(|mut lane| {
            block_on(lane.generate(&"é".into(), 2, Sampling::READABLE, &mut Silent))
        })
        .is_ok()
    });
}

#[test]
fn shard_index() {
    let mut folder = folder("tiny-llama");
    let whole = folder.remove("model.safetensors").unwrap();
    let header: serde_json::Map<_, _> = serde_json::Deserializer::from_slice(&whole[8..])
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    let map: HashMap<_, _> = header
        .keys()
        .map(|tensor| (tensor, "a.safetensors"))
        .collect();
    folder.insert("a.safetensors".into(), whole);
    let index = json!({"weight_map": map}).to_string();
    fuzz_file(
        "model.safetensors.index.json",
        300,
        &[index.as_bytes()],
        &folder,
        &"é".into(),
    );
}

#[test]
fn tokenizer() {
    let folder = folder("tiny-gpt2");
    let compact = serde_json::from_slice::<serde_json::Value>(&folder["tokenizer.json"])
        .unwrap()
        .to_string();
    fuzz_file(
        "tokenizer.json",
        400,
        &[compact.as_bytes()],
        &folder,
        &"é the".into(),
    );
}

/// Small, so that most mutations land in the steps that Llama's tokenizers have.
#[test]
fn tokenizer_steps() {
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let text = json!({"Sequence": {"id": "A", "type_id": 0}});
    let tokenizer = json!({
        "added_tokens": [{"id": 0, "content": "s", "single_word": false, "lstrip": true, "rstrip": false, "normalized": true, "special": true}],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "_"}, replace(" ", "_")]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
            {"type": "Split", "pattern": {"Regex": "_?\\w+"}, "behavior": "Isolated", "invert": false},
            {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first", "split": false},
        ]},
        "post_processor": {
            "type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s", "type_id": 0}}, text], "pair": [],
            "special_tokens": {"s": {"id": "s", "ids": [0], "tokens": ["s"]}},
        },
        "decoder": {"type": "Sequence", "decoders": [
            replace("_", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]},
        "model": {"type": "BPE", "byte_fallback": true, "vocab": {"s": 0, "_": 1, "a": 2, "_a": 3, "<0xC3>": 4}, "merges": ["_ a"]},
    });
    fuzz(
        "tokenizer steps",
        3000,
        &[tokenizer.to_string().as_bytes()],
        |file| {
            let round_trip = |tokenizer: Tokenizer| {
                tokenizer.pieces(&tokenizer.encode_prompt(&"é a s  a".into(), 99)?)
            };
            Tokenizer::from_json(file).and_then(round_trip).is_ok()
        },
    );
}

#[test]
fn chat_template() {
    let source = "{% for m in messages[:9] %}{% set n = loop.index * 2 %}{{ bos_token ~ m.role[0] \
                  * n + m['content'].strip() }}{% endfor %}";
    let config =
        json!({"chat_template": [{"name": "default", "template": source}], "bos_token": {"content": "a"}}).to_string();
    fuzz_file(
        "tokenizer_config.json",
        400,
        &[config.as_bytes()],
        &folder("tiny-gpt2"),
        &Prompt::chat("", &[], "é", false),
    );
}
