//! llama.cpp as the other side of our GGUF files.

use std::path::{Path, PathBuf};
use std::process::Command;

use photofinish_cpu::CpuDevice;
use photofinish_engine::{Backend, Description, Format, Precision, conformance, gguf};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{photofinish, pull, skip};

/// llama-perplexity scores the second half of each window, and wants at least two.
const WINDOW: usize = 128;

struct Bench(TempDir);

impl Bench {
    fn new() -> Option<Self> {
        if Command::new("llama-quantize").output().is_err() {
            return skip("llama.cpp is not on the PATH");
        }
        let bench = Self(TempDir::new().unwrap());
        std::fs::copy(
            conformance::fixtures().join("story.txt"),
            bench.path("text"),
        )
        .unwrap();
        Some(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn llama(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        let output = Command::new(program)
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{line}: {said}");
        said
    }

    fn write(&self, model: &Path, precision: &str, name: &str) {
        self.write_with(model, &["--precision", precision], name);
    }

    fn write_with(&self, model: &Path, flags: &[&str], name: &str) {
        let model = model.to_str().unwrap();
        let out = self.path(name);
        let output = photofinish(
            &[
                &["quantize", "--model", model, "--out", out.to_str().unwrap()],
                flags,
            ]
            .concat(),
        );
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    /// llama.cpp logs from a thread that it does not wait for, so on a busy machine it can exit
    /// before its last line.
    fn their_perplexity(&self, name: &str) -> f64 {
        let line = format!("llama-perplexity -m {name} -f text -c {WINDOW} -b {WINDOW} -t 1");
        let figure = (0..50).find_map(|_| {
            self.llama(&line)
                .split_once("PPL = ")?
                .1
                .split_once(' ')?
                .0
                .parse()
                .ok()
        });
        figure.unwrap_or_else(|| panic!("{line} gave no perplexity in fifty runs"))
    }

    /// Both programs run the file, on the same tokens. Returns our perplexity.
    fn assert_same_perplexity(&self, name: &str) -> f64 {
        let theirs = self.their_perplexity(name);

        let mut lane = conformance::load(CpuDevice, &self.path(name), Precision::Int8);
        let ids = lane
            .tokenizer
            .encode(
                std::fs::read_to_string(self.path("text"))
                    .unwrap()
                    .trim_end(),
            )
            .unwrap();
        assert!(
            self.llama(&format!(
                "llama-tokenize -m {name} -f text --ids --log-disable"
            ))
            .contains(
                format!("{:?}", ids.iter().map(|id| id.0).collect::<Vec<_>>())
                    .trim_end_matches(']')
            )
        );
        let ours = conformance::perplexity(&mut lane, &ids, WINDOW, WINDOW / 2);
        assert!(
            (ours / theirs - 1.0).abs() < 0.03,
            "{name}: ours is {ours}, and llama.cpp's {theirs}"
        );
        println!("{name}: ours is {ours:.3}, and llama.cpp's {theirs:.3}");
        ours
    }
}

#[test]
fn each_runs_the_files_of_the_other_to_the_same_perplexity() {
    for model in ["distilgpt2", "smollm2-135m"] {
        let Some(bench) = Bench::new() else { return };
        let Some(folder) = pull(model) else { return };
        // The seeded models show that for the other precisions, in far less time.
        for precision in ["f32", "int8", "int4", "mxfp4"] {
            let name = format!("{model}-{precision}.gguf");
            bench.write(&folder, precision, &name);
            bench.assert_same_perplexity(&name);
        }
        // Only DistilGPT2's rows are a multiple of 256 long.
        let mixes = ["Q8_0", "Q4_0", "Q4_K_M", "Q3_K_S", "Q2_K", "Q1_0"];
        for format in &mixes[..if model == "distilgpt2" { 6 } else { 3 }] {
            bench.llama(&format!(
                "llama-quantize {model}-f32.gguf {model}-{format}.gguf {format} 1"
            ));
            let name = format!("{model}-{format}.gguf");
            bench.assert_same_perplexity(&name);
            let lane_bytes = conformance::load(CpuDevice, &bench.path(&name), Precision::Int8)
                .backend
                .weight_bytes();
            assert!(
                lane_bytes as f64 <= 1.15 * bench.path(&name).metadata().unwrap().len() as f64,
                "{name}: {lane_bytes}"
            );
        }
    }
}

#[test]
fn it_runs_our_files_of_every_family() {
    let Some(bench) = Bench::new() else { return };
    for folder in conformance::tiny_gguf_models() {
        for precision in ["f32", "f16", "bf16", "int6", "int5", "int4"] {
            let name = format!("{}-{precision}.gguf", folder.file_name().unwrap().display());
            bench.write(&folder, precision, &name);
            bench.assert_same_perplexity(&name);
        }
        let name = |kind: &str| format!("{}-{kind}.gguf", folder.file_name().unwrap().display());
        let megabytes = bench.path(&name("int4")).metadata().unwrap().len() as f64 / 1e6;
        let text = bench.path("text");
        let flags = [
            "--max-mb",
            &(megabytes * 1.1).to_string(),
            "--calibration",
            text.to_str().unwrap(),
        ];
        bench.write_with(&folder, &flags, &name("mixed"));
        bench.assert_same_perplexity(&name("mixed"));
    }
}

impl Bench {
    /// Writes tiny-llama in f32, with one JSON file changed.
    fn write_changed(&self, name: &str, file: &str, change: impl FnOnce(&mut Value)) {
        let mut files = conformance::files(&conformance::fixtures().join("tiny-llama"));
        conformance::edit(&mut files, file, change);
        for (name, bytes) in files {
            std::fs::write(self.path(&name), bytes).unwrap();
        }
        self.write(self.0.path(), "f32", name);
    }
}

#[test]
fn it_scales_rotations_as_we_do() {
    let Some(bench) = Bench::new() else { return };
    let mut seen = Vec::new();
    for kind in ["none", "linear", "llama3", "yarn"] {
        let name = format!("{kind}.gguf");
        let scaling = &conformance::rope_scaling()["cases"][kind]["rope_scaling"];
        bench.write_changed(&name, "config.json", |config| {
            config["rope_scaling"] = scaling.clone()
        });
        let mut lane = conformance::load(CpuDevice, &bench.path(&name), Precision::F32);
        let ids = lane
            .tokenizer
            .encode(
                std::fs::read_to_string(bench.path("text"))
                    .unwrap()
                    .trim_end(),
            )
            .unwrap();
        let ours = conformance::perplexity(&mut lane, &ids, WINDOW, WINDOW / 2);
        let theirs = bench.their_perplexity(&name);
        let is_near = |one: &f64| (one / theirs - 1.0).abs() < 0.002;
        assert!(
            is_near(&ours) && !seen.iter().any(is_near),
            "{kind}: ours is {ours}, llama.cpp's {theirs}, and others' {seen:?}"
        );
        seen.push(ours);
    }
}

/// Every two neighbours of the text can merge, so the tokens show where it was split.
#[test]
fn each_named_splitting_gives_llama_cpps_tokens() {
    const TEXT: &str = "I'M it's (a+b) 12345, x7 $9!\n\n  é\tok...\n";
    let Some(bench) = Bench::new() else { return };
    bench.write_changed("gpt-2.gguf", "tokenizer.json", |json| {
        let spelled = TEXT
            .replace(' ', "Ġ")
            .replace('\n', "Ċ")
            .replace('\t', "ĉ")
            .replace('é', "Ã©");
        let letters: Vec<String> = spelled.chars().map(String::from).collect();
        let vocabulary = json["model"]["vocab"].as_object_mut().unwrap();
        vocabulary.retain(|_, id| id.as_u64() <= Some(256));
        let is_new = |pair: &&[String]| {
            let id = vocabulary.len();
            *vocabulary.entry(pair.concat()).or_insert(id.into()) == id
        };
        json["model"]["merges"] =
            json!(letters.windows(2).rev().filter(is_new).collect::<Vec<_>>());
    });
    std::fs::write(bench.path("text"), TEXT).unwrap();
    let file = std::fs::read(bench.path("gpt-2.gguf")).unwrap();
    let mut seen = std::collections::HashSet::new();
    let spelled = |name: &str| [&(name.len() as u64).to_le_bytes(), name.as_bytes()].concat();
    let at = file
        .windows(13)
        .rposition(|window| window == spelled("gpt-2"))
        .unwrap();
    for name in "gpt-2 smollm starcoder refact qwen2 deepseek-r1-qwen dbrx llama-bpe llama3 \
                 llama-v3 lfm2 qwen35 smaug-bpe default"
        .split(' ')
    {
        // Only the header is read, so the tensors may shift.
        std::fs::write(
            bench.path("named.gguf"),
            [&file[..at], &spelled(name), &file[at + 13..], &[0; 64]].concat(),
        )
        .unwrap();
        let description = pollster::block_on(Description::read(&mut conformance::files(
            &bench.path("named.gguf"),
        )))
        .unwrap();
        let ours = format!(
            "{:?}",
            description
                .tokenizer
                .encode(TEXT)
                .unwrap()
                .iter()
                .map(|id| id.0)
                .collect::<Vec<_>>()
        );
        let theirs = bench.llama("llama-tokenize -m named.gguf -f text --ids --log-disable");
        assert!(
            theirs.contains(&ours) && gguf::is_portable(&description.tokenizer),
            "{name}: {ours} and {theirs}"
        );
        seen.insert(ours);
    }
    assert!(seen.len() >= 5, "{seen:?}");
}

/// tiny-gpt2's last matrix in each layer has the 256 columns that the K-quants need.
#[test]
fn every_tensor_type_reads_as_llama_cpp_reads_it() {
    let Some(bench) = Bench::new() else { return };
    bench.write(
        &conformance::fixtures().join("tiny-gpt2"),
        "f32",
        "full.gguf",
    );
    let logits = |name| {
        conformance::logits(&mut conformance::load(
            CpuDevice,
            &bench.path(name),
            Precision::F32,
        ))
    };
    let mut seen = vec![logits("full.gguf")];
    for format in Format::ALL
        .iter()
        .filter(|&&format| format != Format::F32)
        .map(|format| format.name().to_lowercase())
    {
        bench.llama(&format!(
            "llama-quantize --tensor-type ffn_down={format} full.gguf narrow.gguf Q8_0 1"
        ));
        bench.llama("llama-quantize --allow-requantize narrow.gguf widened.gguf F32 1");
        let ours = logits("narrow.gguf");
        let theirs = logits("widened.gguf");
        assert!(
            ours.iter()
                .zip(&theirs)
                .all(|(ours, theirs)| (ours - theirs).abs() < 1e-4),
            "{format}"
        );
        // With its own kernel, which rounds the activations.
        let stored = conformance::logits(&mut conformance::load(
            CpuDevice,
            &bench.path("narrow.gguf"),
            Precision::Int8,
        ));
        assert!(
            stored
                .iter()
                .zip(&theirs)
                .all(|(stored, theirs)| (stored - theirs).abs() < 0.05),
            "{format}"
        );
        assert!(!seen.contains(&ours), "llama.cpp did not write {format}");
        seen.push(ours);
    }
}

#[test]
fn a_file_in_parts_reads_as_the_whole_by_the_name_of_any() {
    let Some(bench) = Bench::new() else { return };
    bench.write(
        &conformance::fixtures().join("tiny-granitemoe"),
        "int4",
        "whole.gguf",
    );
    bench.llama("llama-gguf-split --split-max-tensors 20 whole.gguf m");
    let generate = |name: &str| {
        photofinish(&[
            "generate",
            "--prompt",
            "The",
            "--model",
            bench.path(name).to_str().unwrap(),
        ])
    };
    let known = generate("whole.gguf").stdout;
    assert!(known.len() > 20);
    for part in ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"] {
        assert_eq!(generate(part).stdout, known);
    }
    let said = |name| String::from_utf8(generate(name).stderr).unwrap();
    std::fs::rename(
        bench.path("m-00002-of-00002.gguf"),
        bench.path("renamed.gguf"),
    )
    .unwrap();
    assert!(said("m-00001-of-00002.gguf").contains("m-00002-of-00002.gguf is missing"));
    assert!(said("renamed.gguf").contains("it is one of 2 parts"));
}

/// tiny-llama with a SentencePiece tokenizer of a few dozen pieces.
fn write_sentence_piece_model(folder: &Path) {
    let mut tokens: Vec<String> = ["<unk>", "<s>", "</s>"].map(String::from).into();
    tokens.extend((0..=255).map(|byte| format!("<0x{byte:02X}>")));
    tokens.extend("▁abdehinorst".chars().map(String::from));
    let merges = [
        "▁ t", "h e", "▁t he", "▁ a", "i n", "e r", "▁a n", "▁an d", "▁ s", "▁ b", "r e", "e a",
        "▁ ▁", "▁ he",
    ];
    tokens.extend(merges.map(|merge| merge.replace(' ', "")));
    let special = |id: usize| json!({"id": id, "content": tokens[id], "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false});
    let vocabulary: serde_json::Map<_, _> =
        tokens.iter().cloned().zip((0..).map(Value::from)).collect();
    let spaces = json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "});
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    let tokenizer = json!({
        "added_tokens": [special(0), special(1), special(2)],
        "normalizer": {"type": "Sequence", "normalizers": [
            {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ]},
        "decoder": {"type": "Sequence", "decoders": [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
        "model": {"type": "BPE", "byte_fallback": true, "vocab": vocabulary, "merges": merges},
    });
    let mut files = conformance::files(&conformance::fixtures().join("tiny-llama"));
    files.insert("tokenizer.json".into(), tokenizer.to_string().into());
    for (name, bytes) in files {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
}

#[test]
fn a_sentence_piece_tokenizer_travels_both_ways() {
    let Some(bench) = Bench::new() else { return };
    write_sentence_piece_model(bench.0.path());
    bench.write(bench.0.path(), "f32", "ours.gguf");
    // Another program's file has only the tokens and their scores.
    let mut file = std::fs::read(bench.path("ours.gguf")).unwrap();
    let key = b"huggingface";
    let at = file
        .windows(key.len())
        .position(|window| window == key)
        .unwrap();
    file[at] = b'x';
    std::fs::write(bench.path("theirs.gguf"), file).unwrap();

    bench.assert_same_perplexity("theirs.gguf");
    let [ours, theirs] = ["ours.gguf", "theirs.gguf"]
        .map(|name| conformance::load(CpuDevice, &bench.path(name), Precision::F32));
    let text = " the bread,  and é👍\n then";
    assert_eq!(ours.tokenizer.encode(text), theirs.tokenizer.encode(text));
    assert_eq!(
        theirs.cut(Some(&"in".into()), text).unwrap()[0]
            .texts
            .concat(),
        text
    );
}

#[test]
fn runs_of_spaces_that_are_added_tokens_are_spelled_as_llama_cpp_spells_them() {
    let Some(bench) = Bench::new() else { return };
    let folder = bench.0.path();
    write_sentence_piece_model(folder);
    let mut files = conformance::files(folder);
    // As in Gemma 3.
    conformance::edit(&mut files, "tokenizer.json", |tokenizer| {
        let mut run = tokenizer["added_tokens"][0].clone();
        run["id"] = tokenizer["model"]["vocab"]["▁▁"].clone();
        run["content"] = json!("▁▁");
        run["special"] = json!(false);
        tokenizer["added_tokens"].as_array_mut().unwrap().push(run);
        tokenizer["normalizer"] = tokenizer["normalizer"]["normalizers"][1].take();
        tokenizer["decoder"]["decoders"]
            .as_array_mut()
            .unwrap()
            .pop();
        tokenizer["model"]["merges"]
            .as_array_mut()
            .unwrap()
            .rotate_right(2);
    });
    std::fs::write(bench.path("tokenizer.json"), &files["tokenizer.json"]).unwrap();
    bench.write(folder, "f32", "ours.gguf");
    let mut file = std::fs::read(bench.path("ours.gguf")).unwrap();
    let find =
        |file: &[u8], part: &[u8]| file.windows(part.len()).position(|window| window == part);
    assert!(find(&file, b"\x02\0\0\0\0\0\0\0  ").is_some());
    let at = find(&file, b"huggingface").unwrap();
    file[at] = b'x';
    std::fs::write(bench.path("theirs.gguf"), file).unwrap();

    let describe =
        |path: &Path| pollster::block_on(Description::read(&mut conformance::files(path))).unwrap();
    let theirs = describe(&bench.path("theirs.gguf"));
    for name in &["ours.gguf", "theirs.gguf"] {
        std::fs::remove_file(bench.path(name)).unwrap();
    }
    assert_eq!(theirs.check_tokenizer(&describe(folder)), Ok(()));
}

#[cfg(feature = "train")]
#[test]
fn the_encoder_in_a_task_file_gives_llama_cpps_embedding() {
    const MESSAGE: &str = "Where's my parcel, Zebediah? Café 12345!";
    let Some(bench) = Bench::new() else { return };
    let Some(_) = pull(photofinish_protocol::default_encoder()) else {
        return;
    };
    let set = conformance::fixtures().join("../../docs/example/messages.csv");
    let [set, out] = [set, bench.path("task.gguf")].map(|path| path.display().to_string());
    let made = photofinish(&[
        "finetune", "--set", &set, "--out", &out, "--epochs", "0", "--max-mb", "6",
    ]);
    assert!(made.status.success(), "{made:?}");

    std::fs::write(bench.path("message"), MESSAGE).unwrap();
    // Like its perplexity, this line can be cut short on a busy machine.
    let embed = |_| {
        let said =
            bench.llama("llama-embedding -m task.gguf -f message --embd-output-format array -t 1");
        let arrays = serde_json::Deserializer::from_str(said.trim_start());
        arrays.into_iter::<[Vec<f32>; 1]>().next()?.ok()
    };
    let [theirs] = (0..50).find_map(embed).expect("an embedding in fifty runs");
    let mut lane = conformance::load(CpuDevice, &bench.path("task.gguf"), Precision::Int8);
    let ids = lane.tokenizer.read_message(MESSAGE, 256).unwrap().ids;
    let cosine =
        photofinish_engine::math::dot(&conformance::embeddings(&mut lane, &[&ids])[0], &theirs);
    assert!(cosine > 0.999, "{cosine}");
}
