use std::rc::Rc;

use photofinish_protocol::{Completion, StopReason, ToolCall, Tools};
use serde_json::{Value, json};

use super::{Dialect, Offer, ReplyReader};
use crate::Template;

const TOOLS: &str = r#"[
    {"name": "book", "parameters": {"properties": {
        "city": {"type": "string"}, "code": {"type": "string"}, "nights": {"type": "integer"},
        "extras": {"type": "array"}, "pets": {"type": "boolean"}
    }}},
    {"name": "time"}
]"#;

fn offer(dialect: Dialect) -> Option<Rc<Offer>> {
    Some(
        Offer::new(dialect, &Tools::of(TOOLS.into()))
            .unwrap()
            .into(),
    )
}

/// However the text is cut into pieces, it reads the same, and the stream adds up to the whole.
fn read(offer: Option<Rc<Offer>>, is_thinking: bool, text: &str) -> Completion {
    let mut random = fastrand::Rng::with_seed(3);
    let mut in_pieces = |most: usize| {
        let mut reader = ReplyReader::starting(offer.clone(), is_thinking);
        let mut streamed = [String::new(), String::new()];
        let mut rest = text;
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rest.ceil_char_boundary(random.usize(1..=most)));
            let fresh = reader.push(piece, later.is_empty());
            streamed[0] += &fresh.text;
            streamed[1] += &fresh.reasoning;
            rest = later;
        }
        let mut answer = Completion::default();
        reader.finish(&mut answer);
        assert_eq!(streamed, [answer.text.clone(), answer.reasoning.clone()]);
        answer
    };
    let answer = in_pieces(1);
    for most in [3, 8, 20, 1000] {
        assert_eq!(in_pieces(most), answer);
    }
    answer
}

fn calls(answer: &Completion) -> Value {
    answer.tool_calls.iter().map(ToolCall::to_json).collect()
}

#[test]
fn each_dialect_gives_the_same_calls() {
    let arguments = json!({"city": "L'Aquila, é", "code": "12", "nights": 2, "extras": ["a", {"b": -1.5}], "pets": true});
    let known =
        json!([{"name": "book", "arguments": arguments}, {"name": "time", "arguments": {}}]);
    let [book, time] = [&known[0], &known[1]];
    for (dialect, text) in [
        (Dialect::Tagged, format!("<tool_call>\n{book}\n</tool_call>\n<tool_call>\n{time}\n</tool_call>")),
        (Dialect::Listed, format!("<|tool_call|>{known}")),
        (
            Dialect::Nested,
            "<tool_call>\n<function=book>\n<parameter=city>\nL'Aquila, é\n</parameter>\n<parameter=code>\n12\n</parameter>\n\
             <parameter=nights>\n2\n</parameter>\n<parameter=extras>\n[\"a\", {\"b\": -1.5}]\n</parameter>\n\
             <parameter=pets>\nTrue\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=time>\n</function>\n</tool_call>".into(),
        ),
        (
            Dialect::Python,
            r#"<|tool_call_start|>[book(city='L\'Aquila, \u00e9', code="12", nights=2, extras=['a', {'b': -1.5}], pets=True), time()]<|tool_call_end|>"#.into(),
        ),
        (
            Dialect::Gemma,
            "<start_function_call>call:book{city:<escape>L'Aquila, é<escape>,code:<escape>12<escape>,nights:2,\
             extras:[<escape>a<escape>,{b:-1.5}],pets:true}<end_function_call><start_function_call>call:time{}<end_function_call>".into(),
        ),
    ] {
        let answer = read(offer(dialect), false, &format!("<think>\nWhy < not\n</think>\n\nOne moment. {text}"));
        assert_eq!(calls(&answer), known, "{dialect:?}");
        assert_eq!([&answer.reasoning, &answer.text], ["Why < not", "One moment."]);
        if matches!(dialect, Dialect::Tagged | Dialect::Listed | Dialect::Python) {
            let again = read(offer(dialect), false, &dialect.write(&answer.tool_calls));
            assert_eq!(calls(&again), known, "{dialect:?}");
        }
    }
}

#[test]
fn bare_json_is_a_call_only_if_it_names_a_tool() {
    let call = r#"{"name": "time", "parameters": {}}"#;
    for text in [call.to_owned(), format!("<|python_tag|>{call}")] {
        let answer = read(offer(Dialect::Bare), false, &text);
        assert_eq!(calls(&answer), json!([{"name": "time", "arguments": {}}]));
        assert_eq!(answer.text, "");
    }
    let other = r#"{"name": "Ada"}"#;
    assert_eq!(read(offer(Dialect::Bare), false, other).text, other);
}

#[test]
fn what_only_looks_like_a_mark_stays_text() {
    for text in [" A <think> tag. ", "<thin", "a <tool_cal", "  "] {
        assert_eq!(read(offer(Dialect::Tagged), false, text).text, text);
    }
    let unoffered = "<tool_call>{}</tool_call>";
    assert_eq!(read(None, false, unoffered).text, unoffered);
    let answer = read(
        offer(Dialect::Tagged),
        true,
        "No <tool_call> yet.\n</think>\nHi",
    );
    assert_eq!(
        [answer.reasoning, answer.text],
        ["No <tool_call> yet.", "Hi"]
    );
    let spelled =
        r#"<tool_call>{"name": "book", "arguments": {"city": "</tool_call>"}}</tool_call>"#;
    assert_eq!(
        calls(&read(offer(Dialect::Tagged), false, spelled))[0]["arguments"]["city"],
        "</tool_call>"
    );
}

#[test]
fn a_call_that_cannot_be_read_makes_the_answer_invalid() {
    let deep = format!("<|tool_call_start|>[book(extras={})]", "[".repeat(100_000));
    for text in ["<|tool_call_start|>[book(Rome)]<|tool_call_end|>", &deep] {
        let mut reader = ReplyReader::starting(offer(Dialect::Python), false);
        let mut answer = Completion::default();
        reader.push(text, true);
        reader.finish(&mut answer);
        assert_eq!(
            (answer.stop, answer.tool_calls.len()),
            (StopReason::Invalid, 0)
        );
    }
}

#[test]
fn a_dialect_is_told_by_the_template_and_the_vocabulary() {
    for (source, token, known) in [
        (
            "{% if tools %}<tool_call>{% endif %}",
            "",
            Some(Dialect::Tagged),
        ),
        (
            "{% if tools %}<tool_call><function=a><parameter=b>{% endif %}",
            "",
            Some(Dialect::Nested),
        ),
        (
            "{% if tools %}<|tool_call|>{% endif %}",
            "",
            Some(Dialect::Listed),
        ),
        (
            "{% if tools %}Environment: ipython{% endif %}",
            "",
            Some(Dialect::Bare),
        ),
        (
            "{% if tools %}List of tools{% endif %}",
            "<|tool_call_start|>",
            Some(Dialect::Python),
        ),
        (
            "{% if tools %}<start_function_call>{% endif %}",
            "",
            Some(Dialect::Gemma),
        ),
        ("{% if tools %}[TOOL_CALLS]{% endif %}", "", None),
        (
            "{% if messages %}No tools, no <tool_call>{% endif %}",
            "<tool_call>",
            None,
        ),
    ] {
        let template = Template {
            source: source.into(),
            tokens: Vec::new(),
        };
        assert_eq!(
            Dialect::of(&template, |own| own == token),
            known,
            "{source}"
        );
    }
}
