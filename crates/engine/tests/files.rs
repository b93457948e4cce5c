//! GGUF files and sharded checkpoints, with the tiny models on the plain backend.

use std::collections::HashMap;

use photofinish_engine::conformance::{files, fixtures, load, logits, tiny_gguf_models, try_load};
use photofinish_engine::matrix::Matrix;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Backend, Consumer, Description, Error, Files, Format, Lane, MatrixId, Precision, Recipe, Role,
    gguf,
};
use pollster::block_on;
use serde_json::{Value, json};

fn describe(model: &str) -> Description {
    block_on(Description::read(&mut files(&fixtures().join(model)))).unwrap()
}

fn written(model: &str, lane: &Lane<Plain>) -> Vec<u8> {
    let mut file = Vec::new();
    let out = |bytes: &[u8]| {
        file.extend(bytes);
        Ok(())
    };
    describe(model)
        .write_gguf(lane, "tiny", None, false, out)
        .unwrap();
    file
}

fn tiny(model: &str, recipe: impl Into<Recipe>) -> Lane<Plain> {
    load(PlainDevice, &fixtures().join(model), recipe)
}

fn open(file: Vec<u8>, precision: Precision) -> Result<Lane<Plain>, Error> {
    try_load(
        PlainDevice,
        HashMap::from([("m.gguf".into(), file)]),
        precision,
    )
}

#[test]
fn a_written_file_reads_back_to_the_bit() {
    let texts: Value =
        serde_json::from_slice(&std::fs::read(fixtures().join("cases.json")).unwrap()).unwrap();
    for folder in tiny_gguf_models() {
        let model = folder.file_name().unwrap().to_str().unwrap();
        for (precision, is_pure) in Precision::ALL
            .into_iter()
            .flat_map(|one| [(one, false), (one, true)])
        {
            let mut lane = tiny(model, Recipe { precision, is_pure });
            let mut back = open(written(model, &lane), precision).unwrap();
            assert!(
                logits(&mut back) == logits(&mut lane)
                    && written(model, &back) == written(model, &lane),
                "{model} {precision}"
            );
            for text in texts["texts"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(Value::as_str)
            {
                assert_eq!(back.tokenizer.encode(text), lane.tokenizer.encode(text));
            }
        }
    }
}

#[test]
fn queries_keys_and_values_each_keep_their_own_format_through_a_file() {
    let plan = |choose: fn(MatrixId) -> Format| {
        let description = describe("tiny-llama");
        let mut files = files(&fixtures().join("tiny-llama"));
        block_on(description.load_planned(
            &mut files,
            PlainDevice,
            &description.plan_by(choose)?,
            None,
        ))
    };
    let mut lane = plan(|id| match id.role {
        Role::Key => Format::F32,
        Role::Value | Role::Table | Role::Head => Format::Q8_0,
        _ => Format::Q4_0,
    })
    .unwrap();
    let mut narrow = tiny("tiny-llama", Precision::Int4);
    let known = logits(&mut tiny("tiny-llama", Precision::F32));
    // Two layers have 32 rows of keys, in three blocks each. The values are in int8 in both.
    let wider = 2 * 32 * 3 * (128 - 18);
    assert_eq!(
        lane.backend.weight_bytes() - narrow.backend.weight_bytes(),
        wider
    );
    let error = |lane| {
        logits(lane)
            .iter()
            .zip(&known)
            .map(|(found, known)| (found - known).powi(2))
            .sum::<f32>()
    };
    assert!(error(&mut lane) < error(&mut narrow));

    let mut back = open(written("tiny-llama", &lane), Precision::Int4).unwrap();
    assert_eq!(
        (back.backend.weight_bytes(), logits(&mut back)),
        (lane.backend.weight_bytes(), logits(&mut lane))
    );
    assert!(
        plan(|_| Format::Q4_K)
            .err()
            .unwrap()
            .to_string()
            .contains("Q4_K in rows of 96")
    );
    let unwritten = Matrix::quantize(&[0.0; 256], &[1.0; 256], Format::Q2_K);
    assert!(
        unwritten
            .err()
            .unwrap()
            .to_string()
            .contains("rounding to Q2_K")
    );
}

#[test]
fn each_bit_more_lowers_the_error() {
    for model in ["tiny-gpt2", "tiny-llama"] {
        let known = logits(&mut tiny(model, Precision::F32));
        let errors = [
            Precision::Int4,
            Precision::Int5,
            Precision::Int6,
            Precision::Int8,
        ]
        .map(|precision| {
            let found = logits(&mut tiny(
                model,
                Recipe {
                    precision,
                    is_pure: true,
                },
            ));
            found
                .iter()
                .zip(&known)
                .map(|(found, known)| (found - known).powi(2))
                .sum::<f32>()
        });
        assert!(
            errors[1] < errors[0] / 2.5 && errors[2] < errors[1] && errors[3] < errors[2],
            "{model}: {errors:?}"
        );
    }
}

#[test]
fn the_manual_names_every_format_precision_and_catalog_model() {
    let manual = std::fs::read_to_string(fixtures().join("../../docs/models.md")).unwrap();
    let formats = Format::ALL
        .iter()
        .map(|format| format.name())
        .chain(Precision::ALL.map(Precision::name));
    for name in formats.chain(photofinish_protocol::catalog().map(|entry| &entry.id[..])) {
        assert!(manual.contains(name), "{name}");
    }
}

#[test]
fn a_file_in_format_version_1_opens() {
    let file = std::fs::read(fixtures().join("tiny-llama-v1.gguf")).unwrap();
    let logits = logits(&mut open(file, Precision::Int4).unwrap());
    let sample: Vec<f32> = logits.iter().rev().step_by(200).take(4).copied().collect();
    assert!(
        sample
            .iter()
            .zip([-0.065_55, -0.610_04, -1.006_67, -1.683_6])
            .all(|(found, known)| (found - known).abs() < 2e-5),
        "{sample:?}"
    );
}

#[test]
fn a_tokenizer_that_gguf_cannot_describe_travels_whole() {
    let mut folder = files(&fixtures().join("tiny-gpt2"));
    let mut json: Value = serde_json::from_slice(&folder["tokenizer.json"]).unwrap();
    json["normalizer"] = json!({"type": "Lowercase"});
    folder.insert("tokenizer.json".into(), json.to_string().into());
    let lane = try_load(PlainDevice, folder, Precision::Int8).unwrap();
    assert!(
        !gguf::is_portable(&lane.tokenizer)
            && gguf::is_portable(&tiny("tiny-gpt2", Precision::F32).tokenizer)
    );
    let back = open(written("tiny-gpt2", &lane), Precision::Int8).unwrap();
    assert_eq!(back.tokenizer.encode("LOUD"), back.tokenizer.encode("loud"));
}

/// One file that comes in small chunks, and counts how far it was read.
struct Trickle(Vec<u8>, usize);

impl Files for Trickle {
    async fn read(&mut self, _: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        for chunk in self.0.chunks(997) {
            self.1 += chunk.len();
            consumer.feed(chunk)?;
        }
        consumer.end()
    }

    async fn holds(&mut self, _: &str) -> bool {
        true
    }

    fn gguf(&self) -> Option<String> {
        Some("m.gguf".into())
    }
}

#[test]
fn what_is_not_implemented_is_refused_by_name_from_the_header_alone() {
    let file = written("tiny-llama", &tiny("tiny-llama", Precision::F32));
    let table = b"token_embd.weight\x02\0\0\0\x60\0\0\0\0\0\0\0\x4b\x01\0\0\0\0\0\0";
    for (from, to, cause) in [
        (&b"llama"[..], &b"mamba"[..], "the “mamba” architecture"),
        (
            b"llama.rope.freq_base",
            b"llama.rope.new_trick",
            "the option llama.rope.new_trick",
        ),
        (
            b"dimension_count\x04\0\0\0\x10",
            b"dimension_count\x04\0\0\0\x08",
            "the option llama.rope.dimension_count",
        ),
        (
            b"output_norm.weight",
            b"rope_scales.weight",
            "the tensor rope_scales.weight",
        ),
        (
            &[&table[..], b"\0"].concat(),
            &[&table[..], b"\x10"].concat(),
            "type IQ2 (token_embd.weight)",
        ),
        (b"gpt-2", b"bloom", "the “bloom” pre-tokenizer"),
        (b"ggml.tokens", b"ggml.others", "it has no tokenizer"),
        (
            b"format_version\x04\0\0\0\x01",
            b"format_version\x04\0\0\0\x02",
            "a later release",
        ),
        (b"GGUF\x03\0\0\0", b"GGUF\0\0\0\x03", "big-endian"),
        (
            b"ggml.tokens\x09\0\0\0\x08\0\0\0\x4b\x01\0\0",
            b"ggml.tokens\x09\0\0\0\x08\0\0\0\x4b\x01\0\x7f",
            "more values",
        ),
    ] {
        let mut changed = Trickle(file.clone(), 0);
        let at = file
            .windows(from.len())
            .position(|window| window == from)
            .expect(cause);
        changed.0[at..at + to.len()].copy_from_slice(to);
        let message = block_on(Description::read(&mut changed))
            .err()
            .expect(cause)
            .to_string();
        assert!(
            message.contains(cause) && changed.1 < file.len() / 20,
            "{message}"
        );
    }
}

#[test]
fn a_cut_or_damaged_file_is_an_error_and_never_a_panic() {
    let mut lane = tiny("tiny-llama", Precision::Int4);
    let file = written("tiny-llama", &lane);
    let mut random = fastrand::Rng::with_seed(11);
    let read = |file| {
        let mut files = Trickle(file, 0);
        block_on(async {
            Description::read(&mut files)
                .await?
                .load(&mut files, PlainDevice, Precision::Int4)
                .await
        })
    };
    assert_eq!(logits(&mut read(file.clone()).unwrap()), logits(&mut lane));
    for length in (1..file.len() - 32).step_by(1999) {
        assert!(
            read(file[..length].to_vec())
                .err()
                .unwrap()
                .to_string()
                .contains("cut short")
        );
    }
    let refused = (0..1500).filter(|_| {
        let mut damaged = file.clone();
        damaged[random.usize(..12_000)] = random.u8(..);
        read(damaged).is_err()
    });
    assert!(refused.count() > 500);
}

/// tiny-llama with its tensors dealt out to three shards.
fn sharded() -> HashMap<String, Vec<u8>> {
    let mut folder = files(&fixtures().join("tiny-llama"));
    let whole = folder.remove("model.safetensors").unwrap();
    let (header, data) =
        whole[8..].split_at(u64::from_le_bytes(whole[..8].try_into().unwrap()) as usize);
    let mut header: serde_json::Map<String, Value> = serde_json::from_slice(header).unwrap();
    header.remove("__metadata__");
    let mut map = json!({});
    for shard in 0..3 {
        let name = format!("model-{shard}.safetensors");
        let mut entries = json!({});
        let mut bytes = Vec::new();
        for (tensor, entry) in header.iter().skip(shard).step_by(3) {
            let [start, end] =
                [0, 1].map(|side| entry["data_offsets"][side].as_u64().unwrap() as usize);
            entries[tensor] = entry.clone();
            map[tensor] = json!(name);
            entries[tensor]["data_offsets"] = json!([bytes.len(), bytes.len() + end - start]);
            bytes.extend(&data[start..end]);
        }
        let entries = entries.to_string();
        folder.insert(
            name,
            [
                &(entries.len() as u64).to_le_bytes(),
                entries.as_bytes(),
                &bytes,
            ]
            .concat(),
        );
    }
    folder.insert(
        "model.safetensors.index.json".into(),
        json!({"weight_map": map}).to_string().into(),
    );
    folder
}

#[test]
fn shards_read_the_same_as_one_file() {
    for precision in Precision::ALL {
        let mut lane = try_load(PlainDevice, sharded(), precision).unwrap();
        assert_eq!(
            logits(&mut lane),
            logits(&mut tiny("tiny-llama", precision))
        );
    }
    let fault = |change: fn(&mut HashMap<String, Vec<u8>>)| {
        let mut folder = sharded();
        change(&mut folder);
        try_load(PlainDevice, folder, Precision::F32)
            .err()
            .unwrap()
            .to_string()
    };
    assert!(
        fault(|folder| _ = folder.remove("model-1.safetensors"))
            .starts_with("model-1.safetensors is missing")
    );
    let doubled = fault(|folder| {
        _ = folder.insert(
            "model-1.safetensors".into(),
            folder["model-0.safetensors"].clone(),
        )
    });
    assert!(doubled.contains("it has no tensor"), "{doubled}");
}
