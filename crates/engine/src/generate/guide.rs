//! Holds a sampler to a schema, by masking the tokens that would leave it.

use std::fmt;
use std::rc::Rc;

use photofinish_protocol::{Grammar, TokenId};

use crate::Error;

pub(crate) struct Guide {
    start: Rc<dyn Grammar>,
    position: Box<dyn Grammar>,
    end_tokens: Vec<TokenId>,
}

impl Guide {
    pub fn new(start: Box<dyn Grammar>, end_tokens: Vec<TokenId>) -> Self {
        Self {
            position: start.fork(),
            start: start.into(),
            end_tokens,
        }
    }

    pub fn mask(&mut self, logits: &mut [f32]) -> Result<(), Error> {
        let mut allowed = self.position.allowed().map_err(Error::Constraint)?;
        let may_end = allowed[logits.len() / 32] >> (logits.len() % 32) & 1;
        for id in self
            .end_tokens
            .iter()
            .filter(|id| id.index() < logits.len())
        {
            let word = &mut allowed[id.index() / 32];
            *word = *word & !(1 << (id.0 % 32)) | may_end << (id.0 % 32);
        }
        for (logits, word) in logits.chunks_mut(32).zip(allowed) {
            for (bit, logit) in logits.iter_mut().enumerate() {
                *logit = if word >> bit & 1 == 1 {
                    *logit
                } else {
                    f32::NEG_INFINITY
                };
            }
        }
        Ok(())
    }

    /// A timed run, a draft and a batch's other requests go on past the end, with another value.
    pub fn advance(&mut self, id: TokenId) -> Result<(), Error> {
        if self.end_tokens.contains(&id) {
            self.position = self.start.fork();
            return Ok(());
        }
        self.position.advance(id.0).map_err(Error::Constraint)
    }
}

impl Clone for Guide {
    fn clone(&self) -> Self {
        Self {
            start: self.start.clone(),
            position: self.position.fork(),
            end_tokens: self.end_tokens.clone(),
        }
    }
}

impl fmt::Debug for Guide {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Guide")
    }
}
