//! Loading and generation from end to end, with tiny-gpt2 on the plain backend.

use std::collections::HashMap;

use half::{bf16, f16};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Backend, Completion, Description, Error, Lane, Listener, Output, Precision, Sampling,
    SequenceInput, Silent, StopReason, TokenId,
};
use photofinish_protocol::{ModelFile, StreamedToken};
use pollster::block_on;
use serde_json::{Value, json};

const PROMPT: &str = "The lighthouse keeper";

#[derive(Clone)]
struct Tensor {
    name: String,
    shape: Value,
    values: Vec<f32>,
}

/// tiny-gpt2, taken apart so that a test can change it.
#[derive(Clone)]
struct Fixture {
    config: Value,
    tokenizer: Vec<u8>,
    tensors: Vec<Tensor>,
    dtype: &'static str,
}

impl Fixture {
    fn tiny() -> Self {
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/fixtures/tiny-gpt2"
        );
        let [config, tokenizer, weights] = ModelFile::BASIC
            .map(|file| std::fs::read(format!("{folder}/{}", file.name())).unwrap());
        let (header, data) =
            weights[8..].split_at(u64::from_le_bytes(weights[..8].try_into().unwrap()) as usize);
        let header: serde_json::Map<String, Value> = serde_json::from_slice(header).unwrap();
        let tensors = header
            .into_iter()
            .filter(|(name, _)| name != "__metadata__")
            .map(|(name, entry)| {
                let [start, end] =
                    [0, 1].map(|side| entry["data_offsets"][side].as_u64().unwrap() as usize);
                Tensor {
                    name,
                    shape: entry["shape"].clone(),
                    values: bytemuck::pod_collect_to_vec(&data[start..end]),
                }
            });
        Self {
            config: serde_json::from_slice(&config).unwrap(),
            tokenizer,
            tensors: tensors.collect(),
            dtype: "F32",
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn table(&mut self) -> &mut Tensor {
        self.tensors
            .iter_mut()
            .find(|tensor| tensor.name.ends_with("wte.weight"))
            .unwrap()
    }

    fn files(&self) -> [Vec<u8>; 3] {
        let mut header = json!({});
        let mut data = Vec::new();
        for tensor in &self.tensors {
            let start = data.len();
            for &value in &tensor.values {
                match self.dtype {
                    "F16" => data.extend(f16::from_f32(value).to_le_bytes()),
                    "BF16" => data.extend(bf16::from_f32(value).to_le_bytes()),
                    _ => data.extend(value.to_le_bytes()),
                }
            }
            header[&tensor.name] = json!({"dtype": self.dtype, "shape": tensor.shape, "data_offsets": [start, data.len()]});
        }
        let header = header.to_string();
        let weights = [
            &(header.len() as u64).to_le_bytes(),
            header.as_bytes(),
            &data,
        ]
        .concat();
        [
            format!("{:#}", self.config).into_bytes(),
            self.tokenizer.clone(),
            weights,
        ]
    }

    fn lane(&self, precision: Precision) -> Lane<Plain> {
        load(self.files(), precision).unwrap()
    }
}

fn load(files: [Vec<u8>; 3], precision: Precision) -> Result<Lane<Plain>, Error> {
    let mut files: HashMap<_, _> = ModelFile::BASIC
        .map(|file| file.name().to_owned())
        .into_iter()
        .zip(files)
        .collect();
    block_on(async {
        Description::read(&mut files)
            .await?
            .load(&mut files, PlainDevice, precision)
            .await
    })
}

fn logits(lane: &mut Lane<Plain>) -> Vec<f32> {
    let tokens = lane.tokenizer.encode(PROMPT).unwrap();
    block_on(lane.backend.run(
        &mut [SequenceInput {
            cache: &mut Vec::new(),
            tokens: &tokens,
            outputs: 1,
        }],
        Output::Logits,
    ))
    .unwrap()
}

fn generate(
    lane: &mut Lane<Plain>,
    prompt: &str,
    max_tokens: usize,
    sampling: Sampling,
) -> Completion {
    block_on(lane.generate(&prompt.into(), max_tokens, sampling, &mut Silent)).unwrap()
}

#[test]
fn ordinary_variants_of_a_checkpoint_read_the_same() {
    let clean = logits(&mut Fixture::tiny().lane(Precision::F32));
    let mask = Tensor {
        name: "transformer.h.0.attn.bias".into(),
        shape: json!([1, 1, 1, 1]),
        values: vec![f32::NEG_INFINITY],
    };
    let variants = [
        Fixture::tiny().with(|model| model.tensors.reverse()),
        Fixture::tiny().with(|model| {
            model
                .tensors
                .iter_mut()
                .for_each(|t| t.name = t.name.replace("transformer.", ""))
        }),
        Fixture::tiny().with(|model| model.tensors.insert(3, mask)),
        Fixture::tiny().with(|model| model.table().name = "lm_head.weight".into()),
        Fixture::tiny().with(|model| {
            let copy = Tensor {
                name: "lm_head.weight".into(),
                ..model.table().clone()
            };
            model.tensors.push(copy);
        }),
    ];
    for variant in variants {
        assert_eq!(logits(&mut variant.lane(Precision::F32)), clean);
    }
    let [config, tokenizer, weights] = Fixture::tiny().files();
    let from_windows = |json| {
        format!(
            "\u{feff}{}",
            String::from_utf8(json).unwrap().replace('\n', "\r\n")
        )
        .into_bytes()
    };
    assert_eq!(
        logits(
            &mut load(
                [from_windows(config), from_windows(tokenizer), weights],
                Precision::F32
            )
            .unwrap()
        ),
        clean
    );
}

#[test]
fn half_precision_files_give_what_their_values_give_in_f32() {
    for dtype in ["F16", "BF16"] {
        let round = |x| {
            if dtype == "F16" {
                f16::from_f32(x).to_f32()
            } else {
                bf16::from_f32(x).to_f32()
            }
        };
        let half = Fixture {
            dtype,
            ..Fixture::tiny()
        };
        let full = Fixture::tiny().with(|model| {
            model
                .tensors
                .iter_mut()
                .flat_map(|t| &mut t.values)
                .for_each(|x| *x = round(*x))
        });
        assert_eq!(
            logits(&mut half.lane(Precision::F32)),
            logits(&mut full.lane(Precision::F32))
        );
    }
}

#[test]
fn an_untied_head_is_used() {
    let untied = Fixture::tiny().with(|model| {
        model.config["tie_word_embeddings"] = json!(false);
        let mut head = Tensor {
            name: "lm_head.weight".into(),
            ..model.table().clone()
        };
        for value in &mut head.values {
            *value *= 2.0;
        }
        model.tensors.push(head);
    });
    let doubled: Vec<f32> = logits(&mut Fixture::tiny().lane(Precision::F32))
        .iter()
        .map(|logit| logit * 2.0)
        .collect();
    assert_eq!(logits(&mut untied.lane(Precision::F32)), doubled);
}

#[test]
fn files_that_do_not_belong_together_are_named() {
    let cases = [
        (
            Fixture::tiny().with(|model| model.config["n_layer"] = json!(3)),
            "no tensor h.2.",
        ),
        (
            Fixture::tiny().with(|model| model.config["n_layer"] = json!(1)),
            "more layers",
        ),
        (
            Fixture::tiny().with(|model| model.config["n_inner"] = json!(128)),
            "c_fc.bias has the shape [256]",
        ),
        (
            Fixture::tiny().with(|model| model.config["vocab_size"] = json!(300)),
            "belongs to another model",
        ),
        (
            Fixture::tiny().with(|model| model.table().values[9] = f32::NAN),
            "wte.weight holds the value NaN",
        ),
    ];
    for (model, cause) in cases {
        let message = load(model.files(), Precision::Int8)
            .err()
            .unwrap()
            .to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_mean_correction_removes_the_error_of_a_huge_constant_channel() {
    let model = Fixture::tiny().with(|model| {
        model
            .tensors
            .iter_mut()
            .find(|tensor| tensor.name.ends_with("ln_f.bias"))
            .unwrap()
            .values[5] = 300.0;
    });
    let full = logits(&mut model.lane(Precision::F32));
    let worst = |lane: &mut Lane<Plain>| {
        logits(lane)
            .iter()
            .zip(&full)
            .map(|(a, b)| (a - b).abs())
            .fold(0.0, f32::max)
    };
    let mut fast = model.lane(Precision::Int8);
    let corrected = worst(&mut fast);
    fast.backend.set_logit_bias(vec![0.0; 331]).unwrap();
    let uncorrected = worst(&mut fast);
    assert!(
        corrected < uncorrected / 4.0,
        "{corrected} against {uncorrected}"
    );
}

#[test]
fn each_way_to_stop_is_reported() {
    let mut lane = Fixture::tiny()
        .with(|model| model.config["eos_token_id"] = Value::Null)
        .lane(Precision::F32);
    let answer = generate(&mut lane, PROMPT, 5, Sampling::READABLE);
    assert_eq!((answer.ids.len(), answer.stop), (5, StopReason::Length));

    let almost_full = "é".repeat(126);
    let filled = generate(&mut lane, &almost_full, usize::MAX, Sampling::GREEDY);
    assert_eq!(
        (filled.prompt_ids.len(), filled.ids.len(), filled.stop),
        (252, 4, StopReason::Context)
    );
    assert_eq!(
        generate(&mut lane, &almost_full, 4, Sampling::GREEDY).stop,
        StopReason::Length
    );

    let mut lane = Fixture::tiny()
        .with(|model| model.config["eos_token_id"] = json!(answer.ids[2]))
        .lane(Precision::F32);
    let ended = generate(&mut lane, PROMPT, 5, Sampling::READABLE);
    assert_eq!(
        (&ended.ids[..], ended.stop),
        (&answer.ids[..3], StopReason::End)
    );
}

#[test]
fn two_lanes_of_one_precision_write_the_same_text() {
    for precision in Precision::ALL {
        let write = |seed| {
            generate(
                &mut Fixture::tiny().lane(precision),
                PROMPT,
                24,
                Sampling {
                    seed,
                    ..Sampling::READABLE
                },
            )
        };
        assert_eq!(write(1).text, write(1).text);
        assert_ne!(write(1).text, write(2).text);
    }
}

struct StopsAfter(usize, Vec<TokenId>);

impl Listener for StopsAfter {
    async fn on_tokens(&mut self, tokens: Vec<StreamedToken>) -> Result<(), Error> {
        self.1.extend(tokens.iter().map(|token| token.id));
        if self.1.len() >= self.0 {
            Err(Error::Stopped)
        } else {
            Ok(())
        }
    }
}

#[test]
fn a_listener_can_stop_the_lane_also_during_prefill() {
    let mut lane = Fixture::tiny().lane(Precision::F32);
    for (prompt, heard) in [(PROMPT.to_owned(), 3), ("é".repeat(100), 0)] {
        let mut listener = StopsAfter(heard, Vec::new());
        assert_eq!(
            block_on(lane.generate(&prompt[..].into(), 20, Sampling::GREEDY, &mut listener)),
            Err(Error::Stopped)
        );
        assert_eq!(
            listener.1,
            generate(&mut lane, &prompt, 3, Sampling::GREEDY).ids[..heard]
        );
    }
}
