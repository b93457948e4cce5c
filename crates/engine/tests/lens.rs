//! The lens on tiny-gpt2 and the plain backend.

use photofinish_engine::conformance::{fixtures, load};
use photofinish_engine::lens;
use photofinish_engine::plain::{Plain, PlainDevice};
use photofinish_engine::{Error, KvPrefix, Lane, MatrixKind, Part, Precision, Recipe, Silent};
use pollster::block_on;

fn tiny(recipe: impl Into<Recipe>) -> Lane<Plain> {
    load(PlainDevice, &fixtures().join("tiny-gpt2"), recipe)
}

#[test]
fn a_long_text_is_cut_into_bounded_windows_that_predict_all_but_its_first_token() {
    let lane = tiny(Precision::F32);
    let text = format!("a{}", " é👍".repeat(200));
    let windows = lane.cut(None, &text).unwrap();
    assert!(
        windows.len() > 4
            && windows
                .iter()
                .all(|window| window.ids.len() <= 257 && window.first_scored() == 1)
    );
    assert_eq!(
        windows
            .iter()
            .flat_map(|window| window.texts.clone())
            .collect::<String>(),
        text[1..]
    );
    assert_eq!(lane.cut(None, "a"), Err(Error::TextTooShort));

    let [after] = &lane.cut(Some(&"éé".into()), &text).unwrap()[..] else {
        panic!()
    };
    assert_eq!((after.ids.len(), after.first_scored()), (256, 4));
}

#[test]
fn reading_in_stretches_gives_what_one_pass_gives() {
    let mut lane = tiny(Precision::F32);
    let ids = lane.tokenizer.encode(&"é👍 ".repeat(20)).unwrap();
    let backend = &mut lane.backend;
    let whole = block_on(KvPrefix::default().predict(backend, &ids, 0, &mut Silent)).unwrap();
    let mut prefix = KvPrefix::default();
    for (from, to) in [(128, 130), (130, 138), (64, 65), (0, 3)] {
        let stretch = block_on(prefix.predict(backend, &ids[..to], from, &mut Silent)).unwrap();
        assert!(stretch == whole[from * 331..to * 331], "{from}");
    }
}

#[test]
fn dissection_blames_each_part_and_leaves_the_lane_as_it_was() {
    let mut full = tiny(Precision::F32);
    let mut fast = tiny(Precision::Int4);
    let window = full
        .cut(None, "The lighthouse keeper opened the door and")
        .unwrap()
        .remove(0);
    let mut dissect = || {
        let mut blames = Vec::new();
        let tell = |blame| blames.push(blame);
        block_on(lens::dissect(
            &mut full.backend,
            &mut fast.backend,
            &window,
            &mut Silent,
            tell,
        ))
        .unwrap();
        blames
    };
    let blames = dissect();
    assert_eq!(
        (blames.len(), blames[0].parts, blames[6].part),
        (7, 7, Part::Layer(1))
    );
    // This recipe keeps the table in int8, and takes all else to 4 bits.
    assert_eq!(blames[0].part, Part::Kind(MatrixKind::Vocabulary));
    assert!(
        blames[0].mean_kl > 0.0
            && blames[1..]
                .iter()
                .all(|blame| blame.mean_kl > 5.0 * blames[0].mean_kl)
    );
    assert_eq!(dissect(), blames);
}
