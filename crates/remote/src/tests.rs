use std::collections::VecDeque;

use photofinish_protocol::{Prompt, Sampling};
use pollster::block_on;
use serde_json::json;

use super::*;

type Script = Box<dyn Fn(&Value) -> Result<(u16, Vec<u8>), Fault>>;

/// Answers as its script says, in pieces of `step` bytes.
struct Server {
    script: Script,
    step: usize,
    /// What follows the last piece.
    end: Result<Option<Vec<u8>>, Fault>,
    asked: Vec<Value>,
    unread: VecDeque<Vec<u8>>,
}

impl Transport for Server {
    async fn post(&mut self, _: &str, _: &str, body: String) -> Result<u16, Fault> {
        self.asked.push(serde_json::from_str(&body).unwrap());
        let (status, bytes) = (self.script)(self.asked.last().unwrap())?;
        self.unread = bytes.chunks(self.step).map(<[u8]>::to_vec).collect();
        Ok(status)
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        self.unread
            .pop_front()
            .map_or(self.end.clone(), |bytes| Ok(Some(bytes)))
    }
}

fn sending(status: u16, body: impl Into<Vec<u8>>) -> Server {
    let body = body.into();
    Server {
        script: Box::new(move |_| Ok((status, body.clone()))),
        step: 7,
        end: Ok(None),
        asked: Vec::new(),
        unread: VecDeque::new(),
    }
}

fn client(key: &str) -> Client {
    Client::new(
        "m",
        &Endpoint {
            url: "http://localhost:1".into(),
            tier: String::new(),
            key: key.into(),
        },
        Caller::Page,
    )
}

fn request() -> CompletionRequest {
    CompletionRequest::plain(Prompt::chat("", &[], "Hi", false), 8, Sampling::GREEDY)
}

fn complete(server: &mut Server) -> Result<Completion, Error> {
    block_on(client("Bearer e").complete(server, &request(), &|_| ()))
}

fn failure(mut server: Server) -> String {
    let Err(Error::Failed(message)) = complete(&mut server) else {
        panic!("it answered")
    };
    message
}

const GOOD: &str = concat!(
    "\u{feff}",
    r#": ping

data: {"choices":[{"delta":{"reasoning_content":"Hm"}}]}

event: x
data: {"choices":
data:[{"delta":{"content":"é"},"finish_reason":"length"}]}

data: {"usage":{"completion_tokens":5,"completion_tokens_details":{"reasoning_tokens":3}}}

data: [DONE]

data: half"#
);

#[test]
fn reasoning_counts_as_tokens_and_stays_apart_wherever_the_stream_is_cut() {
    for (end, step) in ["\n", "\r\n", "\r"]
        .into_iter()
        .flat_map(|end| (1..40).map(move |step| (end, step)))
    {
        let answer = complete(&mut Server {
            step,
            ..sending(200, GOOD.replace('\n', end))
        })
        .unwrap();
        assert_eq!(
            (
                &answer.text[..],
                &answer.reasoning[..],
                answer.ids.len(),
                answer.stop.name()
            ),
            ("é", "Hm", 5, "length")
        );
    }
    let mut musing = sending(200, GOOD.replace("\"content\"", "\"reasoning\""));
    let outcome = block_on(client("").consult(&mut musing, &request(), &|_| ()));
    assert!(
        matches!(outcome, Err(Error::Failed(message)) if message.contains("all of its tokens on reasoning"))
    );
}

#[test]
fn only_what_was_asked_for_is_sent() {
    let mut server = sending(200, r#"{"choices": [{"message": {"content": "whole"}}]}"#);
    assert_eq!(complete(&mut server).unwrap().text, "whole");
    let messages = json!([{"role": "user", "content": "Hi"}]);
    let options = json!({"include_usage": true});
    let known = json!({"model": "m", "messages": messages, "max_tokens": 8, "temperature": 0, "stream": true, "stream_options": options});
    assert_eq!(server.asked, [known]);
}

#[test]
fn a_refusals_hint_is_followed_and_remembered() {
    let script = |body: &Value| {
        let has = |name: &str| !body[name].is_null();
        let (status, refusal) = match () {
            () if has("max_tokens") => (
                400,
                json!({"error": {"message": "Use 'max_completion_tokens' instead.", "param": "max_tokens"}}),
            ),
            () if has("top_p") => (
                400,
                json!({"error": {"message": "Not with this model.", "param": "top_p"}}),
            ),
            () if has("seed") => (
                422,
                json!({"detail": [{"loc": ["body", "seed"], "msg": "Extra input", "input": body}]}),
            ),
            () => return Ok((200, GOOD.into())),
        };
        Ok((status, refusal.to_string().into_bytes()))
    };
    let client = client("");
    let mut server = Server {
        script: Box::new(script),
        ..sending(0, "")
    };
    let notices = RefCell::new(Vec::new());
    let mut request = CompletionRequest {
        sampling: Sampling {
            temperature: 0.7,
            top_p: 0.5,
            seed: 7,
            ..Sampling::GREEDY
        },
        ..request()
    };
    request.constraints.stop.push("\n".into());
    for _ in 0..2 {
        assert_eq!(
            block_on(client.consult(&mut server, &request, &|notice| {
                notices.borrow_mut().push(notice)
            }))
            .unwrap(),
            "é"
        );
    }
    let [first, .., last] = &server.asked[..] else {
        panic!("it asked once")
    };
    assert_eq!([&first["top_p"], &first["seed"]], [&json!(0.5), &json!(7)]);
    assert_eq!(
        [
            &last["max_completion_tokens"],
            &last["temperature"],
            &last["stop"]
        ],
        [&json!(8), &json!(0.7), &json!(["\n"])]
    );
    assert_eq!(server.asked.len(), 5);
    assert_eq!(
        notices.take(),
        ["top_p", "seed"].map(|name| format!(
            "http://localhost:1 refused the setting {name}, so it answers without that."
        ))
    );
}

#[test]
fn each_fault_is_named_with_the_servers_reason() {
    let piece = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n";
    let failing = |fault: Fault| Server {
        script: Box::new(move |_| Err(fault.clone())),
        ..sending(0, "")
    };
    for (server, cause) in [
        (
            sending(401, r#"{"error":{"message":"The key e was never issued"}}"#),
            "“The key [key] was never issued”",
        ),
        (
            sending(422, r#"{"detail":[{"msg":"one"},{"msg":"two"}]}"#),
            "“one; two”",
        ),
        (
            sending(
                400,
                r#"[{"error":{"message":"temperature, seed and max_completion_tokens"}}]"#,
            ),
            "“temperature, seed",
        ),
        (
            sending(503, "Loading\n"),
            "HTTP 503. Try again later. It said: “Loading”",
        ),
        (sending(307, ""), "a redirect"),
        (
            sending(200, r#"{"error":"full"}"#),
            "no whole answer. Check that the address is an OpenAI-compatible endpoint’s. It said: \
             “full”",
        ),
        (
            sending(200, format!("{piece}data: {{\"cho")),
            "broke off its answer after piece 1",
        ),
        (
            sending(
                200,
                format!("{piece}event: error\ndata: {{\"message\":\"busy\"}}\n\n"),
            ),
            "“busy”",
        ),
        (sending(200, "data: <html>\n\n"), "not JSON"),
        (sending(200, "data: [DONE]\n\n"), "wrote nothing"),
        (sending(200, piece.repeat(40)), "far past Max tokens"),
        (
            Server {
                end: Err(Fault::Silence),
                ..sending(200, piece)
            },
            "silent for 30 s within its answer",
        ),
        (failing(Fault::Silence), "silent for 30 s before its answer"),
        (failing(Fault::Broken(String::new())), "OLLAMA_ORIGINS"),
    ] {
        let message = failure(server);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(complete(&mut failing(Fault::Stopped)), Err(Error::Stopped));
}

#[test]
fn fuzz() {
    let good = [
        GOOD,
        r#"{"choices": [{"text": "a"}], "usage": {"completion_tokens": 1}}"#,
        r#"{"detail": [{"loc": ["seed"], "msg": "e"}]}"#,
    ];
    photofinish_fuzz::fuzz("endpoint", 3000, &good.map(str::as_bytes), |bytes| {
        let is_read = |status| match complete(&mut Server {
            step: 97,
            ..sending(status, bytes)
        }) {
            Err(Error::Failed(message)) => message.contains("It said"),
            outcome => outcome.is_ok(),
        };
        [400, 200].map(is_read)[1]
    });
}

#[test]
fn a_sampled_request_leaves_the_server_no_default_and_says_what_it_passed_over() {
    let sampling = Sampling {
        temperature: 1.0,
        repetition_penalty: 1.5,
        ..Sampling::READABLE
    };
    let request = CompletionRequest::plain(Prompt::chat("", &[], "Hi", true), 8, sampling);
    let mut server = sending(
        200,
        GOOD.replace(
            "{\"usage\"",
            "{\"system_fingerprint\":\"fp_ollama\",\"usage\"",
        ),
    );
    let notices = RefCell::new(String::new());
    block_on(client("").consult(&mut server, &request, &|notice| {
        *notices.borrow_mut() += &notice
    }))
    .unwrap();
    let sent = [
        "top_k",
        "top_p",
        "seed",
        "min_p",
        "repeat_penalty",
        "reasoning_effort",
    ]
    .map(|name| server.asked[0][name].clone());
    assert_eq!(json!(sent), json!([40, 0.95, 1, 0, 1.5, "none"]));
    assert!(
        notices.borrow().contains("Ollama takes neither")
            && notices.borrow().contains("thought first")
    );
}

#[test]
fn a_stream_that_comes_in_one_burst_has_no_speed() {
    let body = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n".repeat(8) + "data: [DONE]\n\n";
    let answer = complete(&mut Server {
        step: body.len(),
        ..sending(200, body.clone())
    })
    .unwrap();
    assert_eq!(
        (answer.ids.len(), answer.timing.decode_tokens_per_s),
        (8, None)
    );
}
