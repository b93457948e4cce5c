//! burn's gradients and the student's folder, on the seeded models.

use std::collections::HashMap;

use photofinish_engine::conformance::{assert_near, files, fixtures, load, logits, try_load};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{Checkpoint, Description, Device, Lane, Precision, TokenId};
use photofinish_gpu::GpuDevice;
use photofinish_train::{BurnDevice, Lessons, Schedule, Start, Training};
use pollster::block_on;
use safetensors::SafeTensors;
use serde_json::Value;

fn known() -> Value {
    serde_json::from_slice(&std::fs::read(fixtures().join("gradients.json")).unwrap()).unwrap()
}

fn windows() -> Vec<Vec<TokenId>> {
    serde_json::from_value(known()["windows"].take()).unwrap()
}

/// Of a student that lacks the model's last layer.
fn training(device: BurnDevice, model: &str) -> (Checkpoint, Training<Plain>) {
    let folder = fixtures().join(model);
    let description = block_on(Description::read(&mut files(&folder))).unwrap();
    let mut own = files(&folder);
    let layers: Vec<usize> = (0..description.spec.layers.len() - 1).collect();
    let start = Start::student(
        &description,
        load(PlainDevice, &folder, Precision::F32).backend,
        &layers,
    );
    let teacher = load(device, &folder, Precision::F32).backend;
    let lessons = Lessons::given(windows()).unwrap();
    let checkpoint = block_on(Checkpoint::read(&description, &mut own, layers.len())).unwrap();
    (
        checkpoint,
        Training::new(
            teacher,
            start,
            lessons,
            Schedule {
                tokens: 1000,
                seed: 0,
            },
        ),
    )
}

fn assert_gradients(device: BurnDevice, model: &str) {
    let (checkpoint, mut training) = training(device, model);
    let gradient = block_on(training.gradient(&windows())).unwrap();
    let file = checkpoint
        .weights(&training.student.start.spec, &gradient)
        .unwrap();
    for (name, known) in known()["models"][model].as_object().unwrap() {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(
            SafeTensors::deserialize(&file)
                .unwrap()
                .tensor(name)
                .unwrap()
                .data(),
        );
        // Gemma's files hold each gain less one.
        let offset = f64::from(model.contains("gemma") && name.contains("norm"));
        let values = values.into_iter().map(|value| f64::from(value) + offset);
        let length = values
            .clone()
            .map(|value| value * value)
            .sum::<f64>()
            .sqrt();
        let product: f64 = (0..)
            .zip(values)
            .map(|(at, value)| f64::from(at).cos() * value)
            .sum();
        let known: [f64; 2] = serde_json::from_value(known.clone()).unwrap();
        let error = (length - known[0]).abs().max((product - known[1]).abs());
        assert!(
            error < 1e-3 * known[0],
            "{model}, {name}: {length} and {product}, not {known:?}"
        );
    }
}

#[test]
fn the_gradients_are_pytorchs_for_every_dense_family() {
    for model in known()["models"].as_object().unwrap().keys() {
        assert_gradients(BurnDevice::cpu(2), model);
    }
}

#[test]
fn the_gradients_are_pytorchs_on_the_gpu() {
    let device = block_on(GpuDevice::open()).expect("this test needs a GPU or Mesa's lavapipe");
    assert_gradients(BurnDevice::from(&device), "tiny-llama");
}

#[test]
fn a_trained_students_folder_reads_back_as_that_student() {
    for model in known()["models"].as_object().unwrap().keys() {
        let (checkpoint, mut training) = training(BurnDevice::cpu(2), model);
        let untrained = block_on(training.student.weights()).unwrap();
        while block_on(training.advance(|_| ())).unwrap().is_some() {}
        let spec = training.student.start.spec.clone();
        let weights = block_on(training.student.weights()).unwrap();
        let mut folder: HashMap<_, _> = checkpoint
            .files(&spec)
            .into_iter()
            .map(|(name, bytes)| (name.into(), bytes))
            .collect();
        folder.insert(
            "model.safetensors".into(),
            checkpoint.weights(&spec, &weights).unwrap(),
        );
        let mut back = try_load(PlainDevice, folder, Precision::F32).unwrap();
        let [before, after] = [untrained, weights].map(|weights| {
            logits(&mut Lane::new(
                PlainDevice.assemble(spec.clone(), weights).unwrap(),
                back.tokenizer.clone(),
            ))
        });
        assert!(before != after, "{model}");
        assert_near(&logits(&mut back), &after);
    }
}

#[test]
fn every_encoder_matches_pytorch_in_burn() {
    photofinish_engine::conformance::every_encoder_matches_pytorch(|| BurnDevice::cpu(1));
}
