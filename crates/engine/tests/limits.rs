//! Input past a limit is refused by name, before much memory is taken for it.

use photofinish_engine::Precision;
use photofinish_engine::conformance::{files, fixtures, try_load};
use photofinish_engine::plain::PlainDevice;

fn safetensors(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()
}

/// With this many tensors, and one key whose value follows.
fn gguf(tensors: u64, value: &[u8]) -> Vec<u8> {
    [
        &b"GGUF\x03\0\0\0"[..],
        &tensors.to_le_bytes(),
        &1u64.to_le_bytes(),
        &1u64.to_le_bytes(),
        b"k",
        value,
        &[0; 256],
    ]
    .concat()
}

#[test]
fn each_limit_is_named_and_costs_little() {
    let entry = |index| format!(r#""{index}":{{"dtype":"F32","shape":[0],"data_offsets":[0,0]}}"#);
    let many = (0..70_000).map(entry).collect::<Vec<_>>().join(",");
    let array = |length: u64| [&9u32.to_le_bytes()[..], &length.to_le_bytes()].concat();
    for (name, file, cause) in [
        (
            "model.safetensors",
            (1u64 << 30).to_le_bytes().to_vec(),
            "limit of 16 MiB",
        ),
        (
            "model.safetensors",
            safetensors(&format!("{{{many}}}")),
            "limit of 65536 tensors",
        ),
        (
            "model.safetensors",
            safetensors(&format!(
                r#"{{"w":{{"shape":[{}1]}}}}"#,
                "1,".repeat(4_000_000)
            )),
            "limit of 8 dimensions",
        ),
        ("config.json", vec![b' '; 5 << 20], "limit of 4 MiB"),
        ("config.json", vec![b'['; 1 << 20], "recursion limit"),
        (
            "config.json",
            br#"{"model_type": "gpt2", "vocab_size": 4000000000}"#.to_vec(),
            "range is 1 to 300000",
        ),
        ("tokenizer.json", vec![b' '; 65 << 20], "limit of 64 MiB"),
        ("m.gguf", gguf(70_000, &[]), "more tensors than the limit"),
        (
            "m.gguf",
            gguf(0, &[&9u32.to_le_bytes()[..], &array(1 << 40)].concat()),
            "more values than the limit",
        ),
        (
            "m.gguf",
            gguf(0, &[&9u32.to_le_bytes()[..], &array(1).repeat(9)].concat()),
            "nested too deeply",
        ),
        (
            "m.gguf",
            gguf(
                0,
                &[&8u32.to_le_bytes()[..], &(1u64 << 40).to_le_bytes()].concat(),
            ),
            "more text than the limit",
        ),
    ] {
        let mut folder = files(&fixtures().join("tiny-gpt2"));
        let mut message = String::new();
        folder.insert(name.into(), file);
        let memory = allocation_counter::measure(|| {
            message = try_load(PlainDevice, folder, Precision::F32)
                .err()
                .expect(cause)
                .to_string()
        });
        assert!(
            message.contains(cause) && memory.bytes_max < 24 << 20,
            "{message}, after {} bytes",
            memory.bytes_max
        );
    }
}
