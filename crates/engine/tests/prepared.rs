//! Recording a model's quantized weights, and loading them again.

use std::cell::RefCell;

use photofinish_engine::conformance::{files, fixtures, logits};
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{
    Description, Error, Format, Lane, MatrixId, Plan, Precision, Rotations, prepared, sha256,
};
use pollster::block_on;

fn record(model: &str, precision: Precision) -> (Description, Lane<Plain>, Vec<Vec<u8>>) {
    record_plan(model, |description| description.plan(precision))
}

fn record_plan(
    model: &str,
    plan: impl Fn(&Description) -> Result<Plan, Error>,
) -> (Description, Lane<Plain>, Vec<Vec<u8>>) {
    let mut files = files(&fixtures().join(model));
    let description = block_on(Description::read(&mut files)).unwrap();
    let records = RefCell::new(Vec::new());
    let sink = |head: &[u8], bytes: &[u8]| records.borrow_mut().push([head, bytes].concat());
    let lane = block_on(description.load_planned(
        &mut files,
        PlainDevice,
        &plan(&description).unwrap(),
        Some(&sink),
    ))
    .unwrap();
    (description, lane, records.take())
}

fn replay(
    description: &Description,
    precision: Precision,
    records: &[Vec<u8>],
) -> Result<Lane<Plain>, Error> {
    let plan = description.plan(precision)?;
    let mut replay = description.replay(PlainDevice, &plan);
    records
        .chunks(3)
        .try_for_each(|piece| block_on(replay.feed(&piece.concat())))?;
    Ok(Lane::new(replay.finish()?, description.tokenizer.clone()))
}

/// As the first release recorded them: the one vector that is now empty had the rotations of the
/// whole context.
fn with_rotations(Description { spec, .. }: &Description, records: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut rotations = Rotations::new(spec, &[]);
    rotations.reach(spec.sizes.context);
    let table: &[u8] = bytemuck::cast_slice(rotations.table());
    let filled =
        |record: &Vec<u8>| [&record[..20], &(table.len() as u32).to_le_bytes(), table].concat();
    records
        .iter()
        .map(|record| {
            if record.len() == 24 {
                filled(record)
            } else {
                record.clone()
            }
        })
        .collect()
}

#[test]
fn a_replay_gives_the_same_bits_and_the_version_follows_them() {
    let mut all = Vec::new();
    for model in ["tiny-gpt2", "tiny-llama"] {
        for precision in [Precision::Int8, Precision::Int4, Precision::Mxfp4] {
            let (description, mut lane, records) = record(model, precision);
            assert!(description.quantizes(precision) && !description.quantizes(Precision::F32));
            let mut released = with_rotations(&description, &records);
            for records in [&records, &released] {
                assert_eq!(
                    logits(&mut replay(&description, precision, records).unwrap()),
                    logits(&mut lane)
                );
            }
            // That release had tiny-llama's values in 4 bits too. Such a recording is refused, and
            // so made again.
            if (model, precision) == ("tiny-llama", Precision::Int4) {
                let format = |id: MatrixId| {
                    if id.layer.is_some() {
                        Format::Q4_0
                    } else {
                        Format::Q8_0
                    }
                };
                released = with_rotations(
                    &description,
                    &record_plan(model, |description| description.plan_by(format)).2,
                );
                assert!(matches!(
                    replay(&description, precision, &released),
                    Err(Error::Stored { .. })
                ));
            }
            all.extend(released.concat());
        }
    }
    // When this fails, browsers hold recordings that a fresh load would no longer give. Raise the
    // version.
    assert_eq!(
        (prepared::VERSION, &sha256(&all)[..16]),
        (1, "a5f0711e0202e9b7")
    );
}

#[test]
fn a_recording_that_lacks_a_record_or_is_of_another_model_or_plan_is_refused() {
    let (description, _, records) = record("tiny-gpt2", Precision::Int8);
    let is_refused = |records: &[Vec<u8>]| {
        matches!(
            replay(&description, Precision::Int8, records),
            Err(Error::Stored { .. })
        )
    };
    assert!(is_refused(&record("tiny-llama", Precision::Int8).2));
    assert!(is_refused(&record("tiny-gpt2", Precision::Int4).2));
    for index in 0..records.len() {
        assert!(
            is_refused(&[&records[..index], &records[index + 1..]].concat()),
            "without {index}"
        );
        let mut cut = records.clone();
        cut[index].pop();
        assert!(is_refused(&cut), "with {index} cut");
    }
}

#[test]
fn a_wrong_word_in_a_head_is_refused_or_harmless() {
    let (description, mut lane, records) = record("tiny-llama", Precision::Int4);
    let known = logits(&mut lane);
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..300 {
        let mut damaged = records.clone();
        damaged[random.usize(..records.len())][random.usize(..24)] ^= 1 << random.u8(..8);
        match replay(&description, Precision::Int4, &damaged) {
            Ok(mut lane) => assert_eq!(logits(&mut lane), known),
            Err(error) => assert!(matches!(error, Error::Stored { .. }), "{error}"),
        }
    }
}
