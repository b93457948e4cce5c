//! The encoder's gradients that are written out, against burn's.

use photofinish_engine::conformance::{files, fixtures, load};
use photofinish_engine::plain::PlainDevice;
use photofinish_engine::{Description, Precision};
use photofinish_finetune::{Example, Finding, Job, Parameter, Row, Rows, Settings};
use photofinish_train::{BurnDevice, Layers};
use pollster::block_on;

fn job(model: &str) -> Job {
    let folder = fixtures().join(model);
    let base = block_on(Description::read(&mut files(&folder))).unwrap();
    let row = |line: usize| Row {
        line,
        message: format!("the wind{} {line}", " and".repeat(line % 4)),
        answer: ["calm", "rough"][line % 2].into(),
    };
    let rows = Rows {
        rows: (0..12).map(row).collect(),
        system: String::new(),
        notes: Vec::new(),
    };
    let finding = Finding::of(&rows.rows);
    let settings = Settings {
        most_bytes: None,
        epochs: Some(1),
        seed: 0,
        threads: 1,
    };
    let whole = load(PlainDevice, &folder, Precision::F32);
    Job::new(&base, whole, rows, &finding, settings).unwrap()
}

/// Adam's means are then a tenth of the gradients.
fn after_one_step(job: &Job, mut layers: Layers) -> Vec<Parameter> {
    let batch = job.batch(&job.batches(false), 0);
    let mut loss = |scored: &[(&Example, &[f32])]| {
        let states = scored.iter().flat_map(|(_, states)| *states);
        (0..)
            .zip(states)
            .map(|(at, state)| state * (at as f32).cos())
            .collect()
    };
    block_on(layers.step(job.spec(), &Vec::from_iter(&batch), 1e-4, &mut loss)).unwrap();
    block_on(layers.parameters()).unwrap()
}

#[test]
fn the_gradients_that_are_written_out_are_burns() {
    for model in ["tiny-bert", "tiny-distilbert"] {
        let job = job(model);
        let device = BurnDevice::cpu(1);
        let direct = Layers::new(&job, &device);
        assert!(matches!(direct, Layers::Direct(_)));
        let found = after_one_step(&job, direct);
        let known = after_one_step(&job, Layers::in_burn(&job, &device));
        assert_eq!(found.len(), known.len());
        for (at, (found, known)) in found.iter().zip(&known).enumerate() {
            let largest = known
                .means
                .iter()
                .fold(0.0, |most, mean| mean.abs().max(most));
            let is_near = |(found, known): (&f32, &f32)| (found - known).abs() < 1e-3 * largest;
            assert_eq!(found.means.len(), known.means.len());
            assert!(
                found.means.iter().zip(&known.means).all(is_near),
                "{model}, parameter {at}"
            );
        }
    }
}
