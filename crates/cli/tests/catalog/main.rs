//! The catalog's real models, against PyTorch's answers and against llama.cpp.

mod llama_cpp;
mod shortcuts;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use photofinish_cpu::CpuDevice;
use photofinish_engine::{Backend, Precision, conformance, lens};
use photofinish_protocol::catalog;

fn photofinish(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_photofinish"))
        .args(arguments)
        .output()
        .unwrap()
}

/// `scripts/test` ends with the list.
fn skip<T>(why: &str) -> Option<T> {
    let line = format!(
        "{}: skipped, as {}\n",
        std::thread::current().name().unwrap_or("a test"),
        why.trim()
    );
    if let Some(list) = std::env::var_os("PHOTOFINISH_SKIPPED") {
        File::options()
            .append(true)
            .create(true)
            .open(list)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }
    // The test harness would hide `eprintln!`.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

/// Whether the hub itself gave no answer at all. Any status, and any other address, is a fault of
/// ours.
fn is_unreachable(said: &str, hub: &str) -> bool {
    said.contains(&format!(
        "error: Could not reach {}/",
        hub.trim_end_matches('/')
    ))
}

fn pull(model: &str) -> Option<PathBuf> {
    let said = String::from_utf8(photofinish(&["pull", model]).stderr).unwrap();
    if is_unreachable(
        &said,
        &std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into()),
    ) {
        return skip(&format!("the hub cannot be reached for {model}"));
    }
    Some(
        said.split_once(" is ready in ")
            .expect(&said)
            .1
            .trim()
            .into(),
    )
}

#[test]
fn only_a_hub_that_does_not_answer_skips_a_test() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let cache = tempfile::TempDir::new().unwrap();
    let answering = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        server
            .incoming_requests()
            .for_each(|asked| _ = asked.respond(tiny_http::Response::empty(404)))
    });
    let closed = format!(
        "http://{}",
        std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    let said = |hub: &str| {
        let mut pull = Command::new(env!("CARGO_BIN_EXE_photofinish"));
        pull.args(["pull", "gpt2"])
            .env("HF_ENDPOINT", hub)
            .env("PHOTOFINISH_CACHE", cache.path());
        String::from_utf8(pull.output().unwrap().stderr).unwrap()
    };
    let missing = said(&answering);
    let silent = said(&closed);
    assert!(
        missing.contains("HTTP 404") && !is_unreachable(&missing, &answering),
        "{missing}"
    );
    assert!(
        is_unreachable(&silent, &closed) && !is_unreachable(&silent, &answering),
        "{silent}"
    );
}

#[test]
fn the_small_models_match_pytorch_on_the_cpu() {
    assert_all_match(false);
}

#[test]
#[ignore = "it downloads 6 GB and needs 12 GB of memory; scripts/test-large runs it"]
fn the_large_models_match_pytorch_on_the_cpu() {
    assert_all_match(true);
}

fn assert_all_match(are_large: bool) {
    for entry in catalog().filter(|entry| (entry.parameters > 400_000_000) == are_large) {
        let Some(folder) = pull(&entry.id) else {
            continue;
        };
        match entry.masked {
            _ if entry.id == photofinish_protocol::default_encoder() => {
                conformance::encodes_as_pytorch(|| CpuDevice, &folder, &entry.id)
            }
            true => conformance::fills_masks_as_pytorch(|| CpuDevice, &folder, &entry.id),
            false => conformance::matches_pytorch(|| CpuDevice, &folder, &entry.id),
        }
    }
}

#[test]
fn a_published_classifier_matches_pytorch() {
    let Some(folder) = pull("distilbert/distilbert-base-uncased-finetuned-sst-2-english") else {
        return;
    };
    conformance::encodes_as_pytorch(|| CpuDevice, &folder, "distilbert-sst-2");
}

#[cfg(feature = "gpu")]
mod on_the_gpu {
    use std::sync::{Mutex, MutexGuard, OnceLock};

    use photofinish_gpu::GpuDevice;
    use photofinish_protocol::default_model;

    use super::*;

    fn gpu() -> MutexGuard<'static, GpuDevice> {
        static GPU: OnceLock<Mutex<GpuDevice>> = OnceLock::new();
        GPU.get_or_init(|| Mutex::new(pollster::block_on(GpuDevice::open()).unwrap()))
            .lock()
            .unwrap()
    }

    fn assert_matches(model: &str) {
        if std::env::var_os("PHOTOFINISH_SLOW_TESTS").is_none() {
            skip::<()>("a software adapter takes many minutes. PHOTOFINISH_SLOW_TESTS=1 runs it.");
            return;
        }
        let Some(folder) = pull(model) else { return };
        let gpu = gpu();
        conformance::matches_pytorch(|| gpu.clone(), &folder, model);
    }

    #[test]
    fn the_default_model_matches_pytorch() {
        assert_matches(default_model(false));
    }

    #[test]
    #[ignore = "a software adapter takes minutes; scripts/test-large runs it"]
    fn the_masked_model_matches_pytorch() {
        let Some(folder) = pull("roberta-base") else {
            return;
        };
        let gpu = gpu();
        conformance::fills_masks_as_pytorch(|| gpu.clone(), &folder, "roberta-base");
    }

    #[test]
    fn the_chat_model_matches_pytorch() {
        assert_matches(default_model(true));
    }
}

#[test]
fn fewer_bits_keep_their_size_and_their_quality() {
    let story = conformance::fixtures().join("story.txt");
    for (model, precision, most_bytes, most_kl) in [
        ("distilgpt2", Precision::Int4, 51_000_000, 0.08),
        ("distilgpt2", Precision::Mxfp4, 68_000_000, 0.12),
        ("smollm2-135m", Precision::Int4, 93_000_000, 0.1),
        ("distilgpt2", Precision::Int6, 76_000_000, 0.006),
    ] {
        let Some(folder) = pull(model) else { continue };
        let [mut full, mut fast] =
            [Precision::F32, precision].map(|one| conformance::load(CpuDevice, &folder, one));
        let ids = full
            .tokenizer
            .encode(&std::fs::read_to_string(&story).unwrap())
            .unwrap();
        let found = pollster::block_on(lens::compare(
            &mut full.backend,
            &mut fast.backend,
            &[&ids],
            0,
            |_| (),
        ))
        .unwrap();
        let bytes = fast.backend.weight_bytes();
        let kl = found.divergence.mean_kl.value;
        assert!(
            bytes < most_bytes && kl < most_kl,
            "{model} in {precision}: {bytes} bytes, KL {kl}"
        );
    }
}
