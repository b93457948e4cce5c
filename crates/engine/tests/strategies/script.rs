//! A scripted backend: a Markov chain over the tiny models' tokens, which notes its passes.

use std::cell::RefCell;
use std::rc::Rc;

use photofinish_engine::conformance::fixtures;
use photofinish_engine::self_check::{SMALL, gpt2};
use photofinish_engine::{
    Backend, Error, Lane, Listener, Output, Part, SequenceInput, Sizes, Spec, TokenId, Tokenizer,
};
use photofinish_protocol::{Note, StreamedToken};

/// The tokens of each input of each pass.
pub type Passes = Rc<RefCell<Vec<Vec<Vec<TokenId>>>>>;

pub struct Script {
    spec: Spec,
    /// The tokens that it can write.
    letters: Vec<TokenId>,
    /// The probabilities of the letters after each letter. Any other token counts as the first.
    chain: Vec<Vec<f32>>,
    pub passes: Passes,
}

/// A lane that writes the letters a, b, c and so on.
pub fn scripted(chain: &[&[f32]]) -> Lane<Script> {
    let tokenizer =
        Tokenizer::from_json(&std::fs::read(fixtures().join("tiny-gpt2/tokenizer.json")).unwrap())
            .unwrap();
    let letters = ('a'..)
        .take(chain.len())
        .map(|letter| tokenizer.encode(&letter.to_string()).unwrap()[0])
        .collect();
    let spec = gpt2(Sizes {
        vocabulary: 331,
        context: 512,
        ..SMALL
    });
    let chain = chain.iter().map(|row| row.to_vec()).collect();
    Lane::new(
        Script {
            spec,
            letters,
            chain,
            passes: Passes::default(),
        },
        tokenizer,
    )
}

impl Backend for Script {
    /// The tokens that it holds.
    type Cache = usize;

    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn weight_bytes(&self) -> u64 {
        1
    }

    fn set_experts(&mut self, _: usize) {}

    fn fork(&mut self, cache: &Self::Cache) -> Result<Self::Cache, Error> {
        Ok(*cache)
    }

    fn restore(&mut self, cache: &mut Self::Cache, tokens: usize) -> usize {
        *cache = tokens.min(*cache);
        *cache
    }

    fn set_logit_bias(&mut self, _: Vec<f32>) -> Result<(), Error> {
        unreachable!("a script is not calibrated")
    }

    fn swap_part(&mut self, _: &mut Self, _: Part) {
        unreachable!("a script has no parts")
    }

    async fn run_into(
        &mut self,
        inputs: &mut [SequenceInput<'_, Self::Cache>],
        _: Output,
        rows: &mut Vec<f32>,
    ) -> Result<(), Error> {
        rows.clear();
        self.passes
            .borrow_mut()
            .push(inputs.iter().map(|input| input.tokens.to_vec()).collect());
        for SequenceInput {
            cache,
            tokens,
            outputs,
        } in inputs
        {
            **cache += tokens.len();
            assert!(**cache <= self.spec.sizes.context);
            for token in &tokens[tokens.len() - *outputs..] {
                let mut row = vec![-80.0; self.spec.sizes.vocabulary];
                let shares = &self.chain[self
                    .letters
                    .iter()
                    .position(|letter| letter == token)
                    .unwrap_or(0)];
                for (letter, share) in self.letters.iter().zip(shares) {
                    row[letter.index()] = share.ln().max(-80.0);
                }
                rows.extend(row);
            }
        }
        Ok(())
    }
}

/// Keeps the notes, and says Stop once its patience is gone.
pub struct Watcher {
    pub notes: Vec<Note>,
    pub patience: usize,
}

impl Default for Watcher {
    fn default() -> Self {
        Self {
            notes: Vec::new(),
            patience: usize::MAX,
        }
    }
}

impl Listener for Watcher {
    async fn on_tokens(&mut self, _: Vec<StreamedToken>) -> Result<(), Error> {
        self.patience = self.patience.checked_sub(1).ok_or(Error::Stopped)?;
        Ok(())
    }

    fn note(&mut self, note: Note) {
        self.notes.push(note);
    }
}
