//! Leaves a model free until it opens a call, and then holds it to its tools.

use std::rc::Rc;

use photofinish_protocol::{Grammar, TokenId, ToolChoice};

use super::reply::{THINKING, is_thinking_after};
use super::{Dialect, Offer};
use crate::{Error, Tokenizer};

/// A bare call is told from other JSON by this.
const BARE_START: &str = "{\"name\"";

/// `answer` is at the start of the schema for an answer that is no call, if it has one.
pub fn call_grammar(
    offer: Rc<Offer>,
    tokenizer: &Tokenizer,
    answer: Option<Box<dyn Grammar>>,
    (prompt, rows): (&[TokenId], usize),
) -> Result<Box<dyn Grammar>, Error> {
    let dialect = offer.dialect;
    let name = match &offer.choice {
        ToolChoice::Named(name) => Some(&name[..]),
        _ => None,
    };
    let schema = offer.schema().filter(|_| offer.choice != ToolChoice::None);
    let rules = Rules {
        opening: tokenizer.encode_sequel(dialect.opening())?,
        closing: tokenizer.encode_sequel(dialect.closing().unwrap_or_default())?,
        forced: tokenizer.encode_sequel(&dialect.forced_start(name))?,
        call: schema
            .map(|schema| tokenizer.compile(&schema))
            .transpose()?,
        tokenizer: tokenizer.clone(),
        answer,
        offer,
        rows,
    };
    let phase = match is_thinking_after(prompt, tokenizer) {
        true => Phase::Thinking,
        false => rules.first_phase().map_err(Error::Constraint)?,
    };
    Ok(Box::new(CallGrammar {
        rules: rules.into(),
        phase,
        written: String::new(),
    }))
}

struct Rules {
    offer: Rc<Offer>,
    tokenizer: Tokenizer,
    /// The length of a row of logits. The bit after those is for an end token.
    rows: usize,
    opening: Vec<TokenId>,
    closing: Vec<TokenId>,
    /// What a call that is demanded starts with.
    forced: Vec<TokenId>,
    /// At the start of a call's JSON, and of an answer's.
    call: Option<Box<dyn Grammar>>,
    answer: Option<Box<dyn Grammar>>,
}

/// A place in a schema, and the tokens that may follow there.
struct Position {
    grammar: Box<dyn Grammar>,
    allowed: Vec<u32>,
}

impl Position {
    fn at(start: &dyn Grammar) -> Result<Self, String> {
        let mut grammar = start.fork();
        let allowed = grammar.allowed()?;
        Ok(Self { grammar, allowed })
    }

    fn allows(&self, bit: usize) -> bool {
        self.allowed[bit / 32] >> (bit % 32) & 1 == 1
    }

    fn after(mut self, id: TokenId) -> Result<Self, String> {
        self.grammar.advance(id.0)?;
        self.allowed = self.grammar.allowed()?;
        Ok(self)
    }
}

impl Clone for Position {
    fn clone(&self) -> Self {
        Self {
            grammar: self.grammar.fork(),
            allowed: self.allowed.clone(),
        }
    }
}

#[derive(Clone)]
enum Phase {
    Thinking,
    Text,
    /// The answer so far could be the start of a bare call.
    PerhapsBare(Position),
    /// Either a call opens, or an answer that fits its schema.
    Choosing(Position),
    Answer(Position),
    /// These tokens come next, and then a call.
    Opening(Vec<TokenId>),
    Json(Position),
    /// A call that is not JSON.
    Unheld,
    Closing(Vec<TokenId>),
    Ended,
}

impl Rules {
    /// That of the answer's start, after any thinking.
    fn first_phase(&self) -> Result<Phase, String> {
        Ok(match (&self.answer, &self.call) {
            _ if self.offer.choice.is_forced() => self.opening_with(&self.forced)?,
            (Some(answer), _) if self.offer.choice == ToolChoice::None => {
                Phase::Answer(Position::at(&**answer)?)
            }
            (Some(answer), _) => Phase::Choosing(Position::at(&**answer)?),
            (None, Some(call)) if self.offer.dialect == Dialect::Bare => {
                Phase::PerhapsBare(Position::at(&**call)?)
            }
            _ => Phase::Text,
        })
    }

    fn opening_with(&self, tokens: &[TokenId]) -> Result<Phase, String> {
        Ok(match (tokens, &self.call) {
            ([], Some(call)) => Phase::Json(Position::at(&**call)?),
            ([], None) => Phase::Unheld,
            _ => Phase::Opening(tokens.to_vec()),
        })
    }

    fn closing_with(&self, tokens: &[TokenId]) -> Phase {
        match tokens {
            [] if self.offer.takes_one_call => Phase::Ended,
            [] => Phase::Text,
            _ => Phase::Closing(tokens.to_vec()),
        }
    }
}

#[derive(Clone)]
struct CallGrammar {
    rules: Rc<Rules>,
    phase: Phase,
    /// All of the answer so far.
    written: String,
}

fn set(mut bits: Vec<u32>, bit: usize, is_allowed: bool) -> Vec<u32> {
    let word = &mut bits[bit / 32];
    *word = *word & !(1 << (bit % 32)) | u32::from(is_allowed) << (bit % 32);
    bits
}

impl CallGrammar {
    fn has_written(&self, mark: &str) -> bool {
        self.written.trim_end().ends_with(mark)
    }

    fn after_text(&self) -> Result<Phase, String> {
        let offer = &self.rules.offer;
        if self.written.trim() == THINKING[0] {
            Ok(Phase::Thinking)
        } else if self.has_written(offer.dialect.opening()) && offer.choice != ToolChoice::None {
            self.rules.opening_with(&[])
        } else {
            Ok(Phase::Text)
        }
    }

    fn after(&self, phase: Phase, id: TokenId) -> Result<Phase, String> {
        let rules = &self.rules;
        let is_closed = || {
            rules
                .offer
                .dialect
                .closing()
                .is_some_and(|mark| self.has_written(mark))
        };
        Ok(match phase {
            Phase::Thinking if self.has_written(THINKING[1]) => rules.first_phase()?,
            Phase::PerhapsBare(position) if position.allows(id.index()) => {
                match self
                    .written
                    .replace(char::is_whitespace, "")
                    .starts_with(BARE_START)
                {
                    true => Phase::Json(position.after(id)?),
                    false => Phase::PerhapsBare(position.after(id)?),
                }
            }
            Phase::Text | Phase::PerhapsBare(_) => self.after_text()?,
            Phase::Choosing(_) if id == rules.opening[0] => {
                rules.opening_with(&rules.opening[1..])?
            }
            Phase::Choosing(position) | Phase::Answer(position) => {
                Phase::Answer(position.after(id)?)
            }
            Phase::Opening(tokens) => rules.opening_with(&tokens[1..])?,
            Phase::Json(position)
                if position.allows(rules.rows) && rules.closing.first() == Some(&id) =>
            {
                rules.closing_with(&rules.closing[1..])
            }
            Phase::Json(position) => Phase::Json(position.after(id)?),
            Phase::Unheld if is_closed() => rules.closing_with(&[]),
            Phase::Closing(tokens) => rules.closing_with(&tokens[1..]),
            Phase::Thinking | Phase::Unheld | Phase::Ended => phase,
        })
    }
}

impl Grammar for CallGrammar {
    fn allowed(&mut self) -> Result<Vec<u32>, String> {
        let rules = &self.rules;
        let end = rules.rows;
        let only = |bit| set(vec![0; end / 32 + 1], bit, true);
        let any = || vec![u32::MAX; end / 32 + 1];
        Ok(match &self.phase {
            Phase::Text if rules.offer.choice == ToolChoice::None => match rules.opening[..] {
                [opening] => set(any(), opening.index(), false),
                _ => any(),
            },
            Phase::Thinking => set(any(), end, !rules.offer.choice.is_forced()),
            Phase::Text | Phase::PerhapsBare(_) | Phase::Unheld => any(),
            Phase::Choosing(position) => {
                set(position.allowed.clone(), rules.opening[0].index(), true)
            }
            Phase::Opening(tokens) | Phase::Closing(tokens) => only(tokens[0].index()),
            Phase::Json(position) | Phase::Answer(position) => {
                let allowed = position.allowed.clone();
                let is_whole_call = matches!(self.phase, Phase::Json(_)) && position.allows(end);
                match rules.closing.first().filter(|_| is_whole_call) {
                    Some(closing) => set(set(allowed, end, false), closing.index(), true),
                    None => allowed,
                }
            }
            Phase::Ended => only(end),
        })
    }

    fn advance(&mut self, id: u32) -> Result<(), String> {
        self.written += &self.rules.tokenizer.spell(TokenId(id));
        let phase = std::mem::replace(&mut self.phase, Phase::Ended);
        self.phase = self.after(phase, TokenId(id))?;
        Ok(())
    }

    fn fork(&self) -> Box<dyn Grammar> {
        Box::new(self.clone())
    }
}
