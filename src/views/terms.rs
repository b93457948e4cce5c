//! Text whose terms are explained where they first come, to whoever points at one, taps it or tabs
//! to it. `www/embed/terms.js` has them, since a replay needs them without WebAssembly.

use js_sys::{Array, Set};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "./embed/terms.js")]
extern "C" {
    #[wasm_bindgen(js_name = splitTerms)]
    fn split_terms(text: &str, met: &Set) -> Vec<Array>;
}

/// Texts that are read one after another.
#[derive(Default)]
pub struct Passage {
    met: Set,
}

impl Passage {
    pub fn explained(&self, text: &str) -> AnyView {
        let draw = |piece: Array| {
            let text = piece.get(0).as_string().filter(|text| !text.is_empty())?;
            Some(match piece.get(1).as_string() {
                Some(meaning) => view! { <dfn tabindex="0" title=meaning>{text}</dfn> }.into_any(),
                None => text.into_any(),
            })
        };
        let pieces = split_terms(text, &self.met).into_iter();
        pieces.filter_map(draw).collect_view().into_any()
    }
}

pub fn explained(text: &str) -> AnyView {
    Passage::default().explained(text)
}
