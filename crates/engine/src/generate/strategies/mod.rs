//! The ways to go fast. Each writes into an `AnswerWriter`, over any backend.

mod batch;
mod best_of;
mod draft_length;
mod queue;
mod refine;
mod routing;
mod speculation;
mod together;
mod unmasking;

use std::pin::Pin;

use photofinish_protocol::{CompletionRequest, Prompt, Strategy};

pub(crate) use self::unmasking::Canvas;
use crate::files::description::vocabulary;
use crate::generate::answer::{AnswerWriter, TokenizedRequest};
use crate::{Backend, Description, Error, Lane, Listener, TokenId, TokenSink};

/// Gives an endpoint's answer. The caller does the I/O.
pub type Remote =
    Box<dyn Fn(CompletionRequest) -> Pin<Box<dyn Future<Output = Result<String, Error>>>>>;

/// A partner that is ready to work.
pub enum LoadedPartner<B: Backend> {
    Local {
        lane: Box<Lane<B>>,
        shares_tokens: bool,
    },
    Remote(Remote),
}

impl Description {
    pub fn check_partner(&self, partner: &Self, strategy: &Strategy) -> Result<(), Error> {
        if self.spec.heads().is_some() && partner.spec.heads().is_some() {
            return Ok(());
        }
        partner
            .spec
            .check_causal("be a draft, a judge, a strong lane or a planner")?;
        let [ours, theirs] =
            [self, partner].map(|model| vocabulary(model.spec.sizes, &model.tokenizer));
        strategy
            .partner_sharing_tokens()
            .filter(|_| ours != theirs)
            .map_or(Ok(()), |role| Err(Error::PartnerTokenizer(role)))
    }

    /// Fails if the request's drafts outgrow the context, or its batch needs more than `room`
    /// bytes.
    pub fn check_room(&self, request: &CompletionRequest, room: u64) -> Result<(), Error> {
        let context = self.spec.sizes.context;
        let width = request.strategy.width();
        if width == 1 {
            return Ok(());
        }
        let mut tokens = self
            .tokenizer
            .encode_prompt(&request.prompt, context)?
            .len()
            .saturating_add(request.max_tokens);
        if let Strategy::Refine { workspace, .. } = request.strategy {
            refine::check_room(&self.tokenizer, context, request, workspace)?;
            tokens += workspace;
        }
        self.spec.check_batch(width, tokens.min(context), room)
    }
}

impl<B: Backend> Lane<B> {
    pub fn set_partner(&mut self, lane: Self) {
        let shares_tokens = vocabulary(self.backend.sizes(), &self.tokenizer)
            == vocabulary(lane.backend.sizes(), &lane.tokenizer);
        self.partner = Some(LoadedPartner::Local {
            lane: Box::new(lane),
            shares_tokens,
        });
    }

    pub fn local_partner(&mut self) -> Option<&mut Self> {
        if let Some(LoadedPartner::Local { lane, .. }) = &mut self.partner {
            Some(lane)
        } else {
            None
        }
    }

    pub(crate) async fn follow_strategy(
        &mut self,
        partner: Option<&mut LoadedPartner<B>>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let strategy = &answer.tokenized.request.strategy;
        let (twin, other) = match (strategy.partner_sharing_tokens(), partner) {
            (None, partner) => (None, partner),
            (
                Some(_),
                Some(LoadedPartner::Local {
                    lane,
                    shares_tokens: true,
                }),
            ) => (Some(&mut **lane), None),
            (Some(role), Some(_)) => return Err(Error::PartnerTokenizer(role)),
            (Some(_), None) => return Err(Error::NoPartner),
        };
        match (strategy, twin, other) {
            (Strategy::Plain | Strategy::Experts(_), ..) => {
                self.stream(&answer.tokenized.clone(), answer).await
            }
            (Strategy::Draft | Strategy::Lookup, draft, _) => self.speculate(draft, answer).await,
            (&Strategy::Batch(requests), ..) => self.share(requests, answer).await,
            (Strategy::BestOf { samples, picker }, judge, _) => {
                self.best_of(*samples, picker, judge, answer).await
            }
            (
                &Strategy::Refine {
                    rounds,
                    drafts,
                    workspace,
                },
                ..,
            ) => self.refine(rounds, drafts, workspace, answer).await,
            (&Strategy::Route { threshold, .. }, Some(strong), _) => {
                self.route_tokens(threshold, strong, answer).await
            }
            (&Strategy::Route { threshold, .. }, _, Some(strong)) => {
                self.route_request(threshold, strong, answer).await
            }
            (&Strategy::Passes { by_confidence, .. }, ..) => {
                self.unmask(by_confidence, answer).await
            }
            (Strategy::Plan, _, Some(planner)) => self.follow_plan(planner, answer).await,
            (Strategy::Route { .. } | Strategy::Plan, ..) => Err(Error::NoPartner),
        }
    }

    /// The request for a prompt that a strategy has composed. If it is too long, it loses its
    /// start.
    fn retokenize<'a>(
        &self,
        tokenized: &TokenizedRequest<'a>,
        prompt: &Prompt,
        limit: usize,
    ) -> Result<TokenizedRequest<'a>, Error> {
        let context = self.backend.sizes().context;
        let mut prompt_ids = self.tokenizer.encode_prompt(prompt, 16 * context)?;
        let limit = limit.min(context - 1);
        prompt_ids.drain(..(prompt_ids.len() + limit).saturating_sub(context));
        Ok(TokenizedRequest {
            prompt_ids,
            limit,
            ..tokenized.clone()
        })
    }

    /// The request's prompt, as words that a strategy can add to.
    fn spoken(&self, request: &CompletionRequest) -> Result<Prompt, Error> {
        Ok(if let Prompt::Tokens(ids) = &request.prompt {
            Prompt::Text(self.tokenizer.decode(ids)?)
        } else {
            request.prompt.clone()
        })
    }

    /// Writes what is not the answer, and returns its text and its count of tokens.
    async fn write_hidden(
        &mut self,
        tokenized: &TokenizedRequest<'_>,
        listener: &mut impl Listener,
    ) -> Result<(String, usize), Error> {
        let prompt = &tokenized.prompt_ids;
        let (prefix, backend) = self.resume();
        let last = prefix
            .prefill_before(backend, prompt, prompt.len() - 1, listener)
            .await?;
        let mut hidden = HiddenSink {
            tokenized,
            listener,
            ids: Vec::new(),
        };
        backend
            .decode(
                &mut prefix.cache,
                last,
                tokenized.sampler(),
                tokenized.limit,
                &mut hidden,
            )
            .await?;
        prefix.record(last, &hidden.ids);
        Ok((
            self.tokenizer.pieces(&hidden.ids)?.concat(),
            hidden.ids.len(),
        ))
    }
}

struct HiddenSink<'a, L> {
    tokenized: &'a TokenizedRequest<'a>,
    listener: &'a mut L,
    ids: Vec<TokenId>,
}

impl<L: Listener> TokenSink for HiddenSink<'_, L> {
    async fn accept(&mut self, tokens: &[TokenId]) -> Result<bool, Error> {
        for &id in tokens {
            self.ids
                .extend((!self.tokenized.is_over(&self.ids)).then_some(id));
        }
        self.listener
            .on_tokens(Vec::new())
            .await
            .map(|()| !self.tokenized.is_over(&self.ids))
    }
}

/// Rewrites a text, or a chat's newest message. A chat's answer starts afresh if `keeps_start` is
/// false.
fn reword(
    prompt: &Prompt,
    keeps_start: bool,
    text: impl FnOnce(&str) -> String,
    chat: impl FnOnce(&str) -> String,
) -> Prompt {
    let mut prompt = prompt.clone();
    match &mut prompt {
        Prompt::Text(own) => *own = text(own),
        Prompt::Chat {
            messages, begun, ..
        } => {
            if let Some(last) = messages.last_mut() {
                last.content = chat(&last.content);
            }
            begun.truncate(if keeps_start { begun.len() } else { 0 });
        }
        Prompt::Tokens(_) => {}
    }
    prompt
}

/// The prompt with a workspace or a plan to go by. A model that only continues text sees it as an
/// earlier try.
fn with_notes(prompt: &Prompt, heading: &str, notes: &str) -> Prompt {
    reword(
        prompt,
        true,
        |text| format!("{text}{notes}\n{}", tail(text)),
        |asked| format!("{heading}: {}\n\n{asked}", notes.trim()),
    )
}

/// The end of a text, from the start of a word.
fn tail(text: &str) -> &str {
    const BYTES: usize = 100;
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(BYTES))..];
    end.split_once(' ')
        .filter(|_| end.len() < text.len())
        .map_or(end, |(_, words)| words)
}
