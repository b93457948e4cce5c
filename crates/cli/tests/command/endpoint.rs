//! A hosted model on loopback, which knows the label of every invented message.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::examples::label_of;

/// The status of the request with this number, which counts from 0.
type Status = fn(usize) -> u16;

pub struct Endpoint {
    server: Arc<Server>,
    asked: Arc<Mutex<Vec<Value>>>,
    status: Arc<Mutex<Status>>,
}

pub fn newest_message(request: &Value) -> &str {
    let newest = request["messages"].as_array().unwrap().last().unwrap();
    newest["content"].as_str().unwrap()
}

fn reply(request: &Value) -> String {
    let content = json!({"answer": label_of(newest_message(request))}).to_string();
    json!({
        "choices": [{"message": {"content": content}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 5},
    })
    .to_string()
}

impl Endpoint {
    pub fn start() -> Self {
        let endpoint = Self {
            server: Server::http("127.0.0.1:0").unwrap().into(),
            asked: Arc::default(),
            status: Arc::new(Mutex::new(|_| 200)),
        };
        let server = endpoint.server.clone();
        let asked = endpoint.asked.clone();
        let status = endpoint.status.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
                let mut asked = asked.lock().unwrap();
                let response = Response::from_string(reply(&body))
                    .with_status_code(status.lock().unwrap()(asked.len()))
                    .with_header(Header::from_bytes("Retry-After", "1").unwrap());
                asked.push(body);
                _ = request.respond(response);
            }
        });
        endpoint
    }

    pub fn lane(&self) -> String {
        format!("big:remote@http://{}/v1", self.server.server_addr())
    }

    pub fn answers_with(&self, status: Status) {
        *self.status.lock().unwrap() = status;
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
