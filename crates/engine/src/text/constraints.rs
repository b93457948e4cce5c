//! A request's choices and schema, in a model's tokens.

use std::rc::Rc;

use photofinish_protocol::{CompletionRequest, Grammar, SchemaCompiler, Strategy, TokenId};

use crate::calls::{Offer, call_grammar};
use crate::generate::strategies::Canvas;
use crate::{Description, Error, Tokenizer};

/// Makes a compiler from JSON and the length of a row of logits. The JSON has the `decoder` and the
/// `added_tokens` of a `tokenizer.json`, and in `tokens` the spelling of each id.
pub type OpenCompiler = fn(&str, usize) -> Result<Rc<dyn SchemaCompiler>, String>;

impl Description {
    /// Fails if the model cannot keep to them. Lanes that get its tokenizer afterwards can follow a
    /// schema.
    pub fn check_constraints(
        &mut self,
        request: &CompletionRequest,
        open: OpenCompiler,
    ) -> Result<(), Error> {
        if let Some(heads) = self.spec.heads() {
            request
                .constraints
                .check(&Strategy::Plain)
                .map_err(Error::Constraint)?;
            return self.spec.check_for_heads(heads, request);
        }
        let constraints = &request.constraints;
        let sizes = self.spec.sizes;
        let tokenizer = &mut self.tokenizer;
        constraints
            .check(&request.strategy)
            .map_err(Error::Constraint)?;
        self.spec.check_strategy(&request.strategy)?;
        if request.strategy.unmasks() {
            Canvas::new(tokenizer, request, sizes.context)?;
        }
        if !constraints.choices.is_empty() {
            let prompt = tokenizer.encode_prompt(&request.prompt, sizes.context)?;
            tokenizer.encode_choices(&constraints.choices, prompt.len(), sizes.context)?;
        }
        if !request.needs_schemas() {
            return Ok(());
        }
        if self.spec.end_tokens.is_empty()
            && tokenizer
                .turn_end()
                .filter(|_| request.prompt.is_chat())
                .is_none()
        {
            return Err(Error::Constraint(
                "This model has no end token, so it cannot end its JSON. Add eos_token_id to its \
                 config."
                    .into(),
            ));
        }
        if tokenizer.schemas.is_none() {
            tokenizer.schemas =
                Some(open(&tokenizer.spellings(), sizes.vocabulary).map_err(Error::Constraint)?);
        }
        let answer = constraints
            .schema
            .as_ref()
            .map(|schema| tokenizer.compile(schema));
        let answer = answer.transpose()?;
        match Offer::of(request, tokenizer)? {
            Some(offer) => {
                call_grammar(offer, tokenizer, answer, (&[], sizes.vocabulary)).map(drop)
            }
            None => Ok(()),
        }
    }
}

impl Tokenizer {
    fn compiler(&self) -> Result<&dyn SchemaCompiler, Error> {
        self.schemas.as_deref().ok_or_else(|| {
            Error::Constraint("The schema has not been checked for this lane.".into())
        })
    }

    pub(crate) fn compile(&self, schema: &str) -> Result<Box<dyn Grammar>, Error> {
        self.compiler()?.compile(schema).map_err(Error::Constraint)
    }

    pub(crate) fn fault_in(&self, schema: &str, answer: &str) -> Result<Option<String>, Error> {
        self.compiler()?
            .fault_in(schema, answer)
            .map_err(Error::Constraint)
    }

    /// Each has a token, and fits in the context after a prompt of this many.
    pub(crate) fn encode_choices(
        &self,
        texts: &[String],
        prompt: usize,
        context: usize,
    ) -> Result<Vec<Vec<TokenId>>, Error> {
        let encode = |text: &String| match self.encode_sequel(text)? {
            ids if ids.is_empty() => Err(Error::Constraint(format!(
                "This model has no token for the choice “{text}”. Reword it."
            ))),
            ids if prompt + ids.len() > context => Err(Error::PromptTooLong {
                tokens: prompt + ids.len(),
                context,
            }),
            ids => Ok(ids),
        };
        texts.iter().map(encode).collect()
    }
}
