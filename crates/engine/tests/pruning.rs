//! A tokenizer with fewer tokens.

use photofinish_engine::Description;
use photofinish_engine::conformance::{files, fixtures};
use pollster::block_on;

const OWN: &str = "the yellow harbour wind";
const OTHER: &str = "Their first coffee, already at 0123456789!";

#[test]
fn it_reads_its_own_text_as_before_and_any_other_in_smaller_pieces() {
    for model in ["tiny-bert", "tiny-gpt2", "tiny-llama"] {
        let description = block_on(Description::read(&mut files(&fixtures().join(model))));
        let whole = description.unwrap().tokenizer;
        let own = whole.encode(OWN).unwrap();
        let kept = whole.tokens_to_keep(own.clone(), 0);
        let pruned = whole.pruned(&kept).unwrap();
        let old_ids = |text| {
            let ids = pruned.encode(text).unwrap().into_iter();
            ids.map(|id| kept[id.index()]).collect::<Vec<_>>()
        };
        assert_eq!(
            old_ids(OWN),
            own.iter().map(|id| id.index()).collect::<Vec<_>>()
        );

        let [before, after] = [&whole, &pruned].map(|tokenizer| tokenizer.encode(OTHER).unwrap());
        assert!(before.len() < after.len(), "{model}");
        assert_eq!(
            whole.decode(&before).unwrap(),
            pruned.decode(&after).unwrap()
        );
    }
}
