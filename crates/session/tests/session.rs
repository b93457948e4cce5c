//! What the command and the workers both get from a session, over files in memory.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use photofinish_engine::conformance::{files, fixtures};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{
    CompletionRequest, Consumer, Error, Files, OpenCompiler, Precision, Remote, Renderer, Sampling,
    Strategy, Template,
};
use photofinish_protocol::requests::PlanComparison;
use photofinish_protocol::{Endpoint, FailureCode, Sameness, SetRow};
use photofinish_session::{Model, Pairing, Session, Source};
use pollster::block_on;

/// No two are at the same place.
struct InMemory {
    files: HashMap<String, Vec<u8>>,
    weight_reads: Rc<Cell<usize>>,
}

impl Files for InMemory {
    async fn read(&mut self, name: &str, consumer: &mut impl Consumer) -> Result<(), Error> {
        if name.ends_with(".safetensors") {
            self.weight_reads.update(|reads| reads + 1);
        }
        self.files.read(name, consumer).await
    }

    async fn holds(&mut self, name: &str) -> bool {
        self.files.holds(name).await
    }

    fn gguf(&self) -> Option<String> {
        self.files.gguf()
    }
}

impl Source for InMemory {
    const RENDER_TEMPLATE: Renderer = Template::render;
    const OPEN_SCHEMA_COMPILER: OpenCompiler = |_, _| Err("These tests have no schemas.".into());

    fn tell(_: String) {}

    fn remote(_: &str, _: &Endpoint) -> Remote {
        unreachable!("these tests have no endpoint")
    }

    fn is_same_place(&self, _: &Self) -> bool {
        false
    }
}

fn open(name: &str) -> Model<InMemory> {
    let source = InMemory {
        files: files(&fixtures().join(name)),
        weight_reads: Rc::default(),
    };
    block_on(Model::open(source)).unwrap()
}

fn row(line: usize, prompt: &str) -> SetRow {
    let request = CompletionRequest::plain(prompt.into(), 4, Sampling::GREEDY);
    SetRow {
        line,
        request,
        has_own_messages: false,
        has_own_choices: false,
    }
}

#[test]
fn a_row_that_is_too_long_is_named_before_any_weight_is_read() {
    let mut session = Session::new(open("tiny-gpt2"), &Strategy::Plain, None).unwrap();
    let error = block_on(session.check_rows([row(1, "A"), row(7, &"é".repeat(400))])).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("Line 7 of the test set: The prompt is too long"),
        "{error}"
    );
    assert_eq!(error.code(), FailureCode::Input);
    assert_eq!(session.model.files.weight_reads.get(), 0);
}

#[test]
fn a_mistake_that_all_rows_share_names_no_line() {
    let mut session = Session::new(open("tiny-gpt2"), &Strategy::Plain, None).unwrap();
    let mut shared = row(3, "A");
    shared.request.strategy = Strategy::Experts(2);
    assert_eq!(
        block_on(session.check_rows([shared])),
        Err(Error::NotSparse)
    );
}

#[test]
fn copies_of_a_model_hold_the_same_weights_and_are_hashed_once() {
    let mut model = open("tiny-granitemoe");
    let mut copy = open("tiny-granitemoe");
    let mut sameness = |precision, experts| {
        block_on(Pairing::of(
            (&mut model, precision),
            experts,
            None,
            (&mut copy, Precision::F32),
        ))
        .unwrap()
        .sameness
    };
    assert_eq!(sameness(Precision::F32, None), Sameness::SameOriginal);
    assert_eq!(sameness(Precision::F32, None), Sameness::SameOriginal);
    assert_eq!(sameness(Precision::Int8, None), Sameness::Different);
    assert_eq!(sameness(Precision::F32, Some(1)), Sameness::Different);
    assert_eq!(model.files.weight_reads.get(), 1);
}

#[test]
fn a_quantized_file_against_its_copy_gives_no_quality_figure() {
    let mut session = Session::comparing(open("tiny-llama-v1.gguf"), open("tiny-llama-v1.gguf"));
    let precision = session.model.description.stored_precision().unwrap();
    let request = PlanComparison {
        text: "Once upon a time there was".into(),
        window: 8,
        unscored: 0,
        experts: None,
    };
    let planned = block_on(session.plan_comparison(precision, request)).unwrap();
    let mut lane = block_on(session.load(&PlainDevice, precision.into())).unwrap();
    let json = planned.to_json(&block_on(planned.run(&mut lane, |_| ())).unwrap());
    assert_eq!(json["tokens"], planned.tokens());
    assert_eq!(json["same_weights"], true);
    assert!(json["mean_kl"].is_null());
}
