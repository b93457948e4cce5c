//! A hub's lists, tokens and changes.

use std::process::Output;
use std::sync::{Arc, Mutex};

use photofinish_engine::conformance::fixtures;
use photofinish_engine::sha256;
use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

use crate::user::{User, tiny};

/// Answers each request with a status, a header and a body. Returns its address, and the token that
/// came with each request.
fn serve(
    answer: impl Fn(&str, bool) -> (u16, String, Vec<u8>) + Send + 'static,
) -> (String, Arc<Mutex<Vec<Option<String>>>>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let seen = Arc::<Mutex<Vec<_>>>::default();
    let both = (format!("http://{}", server.server_addr()), seen.clone());
    let respond = move |request: Request| {
        let token = request
            .headers()
            .iter()
            .find(|header| header.field.equiv("authorization"))
            .map(|header| header.value.to_string());
        let (status, header, body) = answer(request.url(), token.as_deref() == Some("Bearer hf_1"));
        seen.lock().unwrap().push(token);
        let headers = header.parse::<Header>().into_iter();
        _ = request.respond(headers.fold(
            Response::from_data(body).with_status_code(status),
            Response::with_header,
        ));
    };
    std::thread::spawn(move || server.incoming_requests().for_each(respond));
    both
}

fn file(url: &str) -> (u16, String, Vec<u8>) {
    let found = std::fs::read(tiny().join(url.rsplit('/').next().unwrap()));
    found.map_or((404, String::new(), Vec::new()), |bytes| {
        (200, String::new(), bytes)
    })
}

fn said(output: Output) -> (bool, String) {
    (
        output.status.success(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_token_opens_a_gated_model_and_goes_to_no_other_origin() {
    let (elsewhere, seen_elsewhere) = serve(|url, _| file(url));
    let (hub, _) = serve(
        move |url, has_token| match url.rsplit('/').next().unwrap() {
            _ if !has_token => (401, String::new(), Vec::new()),
            name @ "model.safetensors" if url.contains("/resolve/") => {
                (302, format!("Location: {elsewhere}/{name}"), Vec::new())
            }
            name if url.contains("/resolve/") => {
                (307, format!("Location: /cache/{name}"), Vec::new())
            }
            _ => file(url),
        },
    );
    let user = User::new();
    let pull = |token| {
        said(
            user.command("pull", "a/b")
                .env("HF_ENDPOINT", &hub)
                .env("HF_TOKEN", token)
                .output()
                .unwrap(),
        )
    };
    let refused = pull("");
    let allowed = pull("hf_1");
    assert!(!refused.0 && refused.1.contains("HF_TOKEN"), "{refused:?}");
    assert!(allowed.0 && !allowed.1.contains("hf_1"), "{allowed:?}");
    assert_eq!(*seen_elsewhere.lock().unwrap(), [None]);
}

#[test]
fn a_repository_of_gguf_files_lists_them() {
    let listing =
        json!([{"path": "m-Q8_0.gguf", "size": 9_000_000}, {"path": "m-Q4_K_M.gguf", "size": 5_000_000}]).to_string();
    let (hub, _) = serve(move |url, _| match url {
        "/api/models/a/b-GGUF/tree/main?recursive=true" => {
            (200, String::new(), listing.clone().into())
        }
        _ => (404, String::new(), Vec::new()),
    });
    let (is_ok, message) = said(
        User::new()
            .command("pull", "a/b-GGUF")
            .env("HF_ENDPOINT", hub)
            .output()
            .unwrap(),
    );
    assert!(
        !is_ok
            && message
                .ends_with("5.0 MB  a/b-GGUF/m-Q4_K_M.gguf\n      9.0 MB  a/b-GGUF/m-Q8_0.gguf\n"),
        "{message}"
    );
}

#[test]
fn a_model_that_has_changed_is_replaced_once_its_new_version_is_whole() {
    #[derive(Clone, Copy, PartialEq)]
    enum Site {
        Old,
        Down,
        Cut,
        New,
    }
    let site = Arc::new(Mutex::new(Site::Old));
    let current = site.clone();
    let (hub, seen) = serve(move |url, _| {
        let now = *current.lock().unwrap();
        let name = url.rsplit('/').next().unwrap();
        let folder = fixtures().join(if now == Site::Old {
            "tiny-gpt2"
        } else {
            "tiny-llama"
        });
        let Ok(mut body) = std::fs::read(folder.join(name)) else {
            return (404, String::new(), Vec::new());
        };
        if now == Site::Cut && name == "model.safetensors" {
            body.truncate(9999);
        }
        (
            if now == Site::Down { 503 } else { 200 },
            format!("ETag: \"{}\"", sha256(&body)),
            body,
        )
    });
    let user = User::new();
    let flags = "generate --precision f32 --max-tokens 8 --json --prompt a --model";
    let known = |name| user.json(flags, fixtures().join(name).to_str().unwrap())["ids"].clone();
    let run = |now, is_offline| {
        *site.lock().unwrap() = now;
        let output = user
            .command(flags, &format!("{hub}/m/"))
            .env("HF_HUB_OFFLINE", is_offline)
            .output()
            .unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        (answer["ids"].clone(), said(output).1)
    };

    for (now, notice) in [
        (Site::Old, ""),
        (Site::Old, ""),
        (Site::Down, ""),
        (Site::Cut, "the stored copy is used"),
    ] {
        let (ids, message) = run(now, "");
        assert!(
            ids == known("tiny-gpt2") && message.contains(notice) && !message.contains("replaced"),
            "{message}"
        );
    }
    let requests = seen.lock().unwrap().len();
    assert_eq!(
        (run(Site::New, "1").0, seen.lock().unwrap().len()),
        (known("tiny-gpt2"), requests)
    );
    let (ids, message) = run(Site::New, "");
    assert!(
        ids == known("tiny-llama") && message.contains("has replaced the stored one"),
        "{message}"
    );
    assert_eq!(run(Site::Down, "").0, known("tiny-llama"));
    let listed = user.json("cache", "--json");
    let bytes = |file: std::io::Result<std::fs::DirEntry>| file.unwrap().metadata().unwrap().len();
    let new_bytes: u64 = fixtures()
        .join("tiny-llama")
        .read_dir()
        .unwrap()
        .map(bytes)
        .sum();
    // Each file has a small pin beside it.
    assert!(
        listed["bytes"].as_u64().unwrap().abs_diff(new_bytes) < 2000,
        "{listed}"
    );
}

#[test]
fn a_refused_generation_config_is_an_error_and_counts_once_it_comes() {
    let user = User::new();
    let flags = "generate --model test/tiny --json --prompt";
    let first = user.json("generate --model TINY --json --prompt", "Once")["ids"][0].take();
    user.write(
        "generation_config.json",
        &format!(r#"{{"eos_token_id": {first}}}"#),
    );
    user.hub_does(|name, bytes| {
        (
            if name == "generation_config.json" {
                403
            } else {
                200
            },
            bytes,
        )
    });
    user.assert_fails(flags, "Once", 1, "403");
    user.hub_does(|_, bytes| (200, bytes));
    assert_eq!(user.json(flags, "Once")["ids"], serde_json::json!([first]));
}
