//! Runs the command in an empty home, with a hub on loopback.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

use photofinish_engine::conformance::fixtures;
use serde_json::Value;
use tempfile::TempDir;

/// Answers a request for a file, given its name and its true bytes.
pub type Fault = fn(&str, Vec<u8>) -> (u16, Vec<u8>);

/// A user with an empty cache, whose hub serves the files of their home, or else of tiny-gpt2,
/// under every name.
pub struct User {
    pub home: TempDir,
    server: Arc<tiny_http::Server>,
    fault: Arc<Mutex<Fault>>,
}

pub fn tiny() -> PathBuf {
    fixtures().join("tiny-gpt2")
}

pub fn fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixtures().join(name)).unwrap()).unwrap()
}

impl User {
    pub fn new() -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let fault = Arc::new(Mutex::<Fault>::new(|_, bytes| (200, bytes)));
        let user = Self {
            home: TempDir::new().unwrap(),
            server: server.clone(),
            fault: fault.clone(),
        };
        let home = user.home.path().to_owned();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let name = request.url().rsplit('/').next().unwrap();
                let found =
                    std::fs::read(home.join(name)).or_else(|_| std::fs::read(tiny().join(name)));
                let (status, bytes) = found.map_or((404, Vec::new()), |bytes| {
                    fault.lock().unwrap()(name, bytes)
                });
                let _ =
                    request.respond(tiny_http::Response::from_data(bytes).with_status_code(status));
            }
        });
        user
    }

    /// Its hub's model has a chat template.
    pub fn with_chat_model() -> Self {
        let user = Self::new();
        user.write(
            "chat_template.jinja",
            "{% for one in messages %}{{ one.role }}: {{ one.content }} {% endfor %}",
        );
        user
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.home.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.home.path().join(name)).unwrap()
    }

    pub fn hub_does(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    pub fn hub(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// `flags` are split at spaces, and `TINY` stands for the model's folder. `last` is passed
    /// whole.
    pub fn command(&self, flags: &str, last: &str) -> Command {
        let words = flags
            .split(' ')
            .map(|word| if word == "TINY" { tiny() } else { word.into() });
        let mut command = Command::new(env!("CARGO_BIN_EXE_photofinish"));
        command
            .args(words)
            .arg(last)
            .current_dir(&self.home)
            .env("PHOTOFINISH_CACHE", self.home.path().join("cache"))
            .env("HF_ENDPOINT", self.hub())
            .env("NO_PROXY", "127.0.0.1");
        command
    }

    pub fn run(&self, flags: &str, last: &str) -> Output {
        self.command(flags, last).output().unwrap()
    }

    pub fn json(&self, flags: &str, last: &str) -> Value {
        let output = self.run(flags, last);
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn assert_fails(&self, flags: &str, last: &str, code: i32, cause: &str) {
        let output = self.run(flags, last);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{flags}: {message}");
        assert!(
            message.contains(cause) && output.stdout.is_empty(),
            "{flags}: {message}"
        );
    }

    pub fn assert_generates_from_the_hub(&self) {
        let case = &fixture("tiny-gpt2.json")["completions"][0];
        let flags = "generate --model test/tiny --precision f32 --max-tokens 32 --json --prompt";
        assert_eq!(
            self.json(flags, case["prompt"].as_str().unwrap())["ids"],
            case["ids"]
        );
    }

    /// Where format version 1 keeps `test/tiny`.
    pub fn cached(&self) -> PathBuf {
        let hash = photofinish_engine::sha256(
            format!("{}/test/tiny/resolve/main/model.safetensors", self.hub()).as_bytes(),
        );
        self.home
            .path()
            .join(format!("cache/v1/test--tiny-{}", &hash[..16]))
    }
}

impl Drop for User {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

pub fn keys(json: &Value) -> Vec<&str> {
    let mut keys: Vec<_> = json
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    keys.sort_unstable();
    keys
}
