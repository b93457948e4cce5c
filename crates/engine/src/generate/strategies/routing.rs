//! A fast lane with a strong one behind it, which takes over where the fast one is unsure, or plans
//! for it.
//!
//! Confidence is the probability of the top token, and for a whole answer the mean of those.

use photofinish_protocol::{CompletionRequest, Note};

use super::{LoadedPartner, reword, with_notes};
use crate::generate::answer::AnswerWriter;
use crate::lens::Distribution;
use crate::{Backend, Error, Lane, Listener, TokenSink};

/// A plan has at most this many tokens, and at most half as many as the answer may.
const PLAN_TOKENS: usize = 32;

impl<B: Backend> Lane<B> {
    /// The fast answer is held back until its confidence is known. At a threshold of 1 it is not
    /// even written.
    pub(super) async fn route_request(
        &mut self,
        threshold: f32,
        strong: &mut LoadedPartner<B>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        if threshold < 1.0 {
            let own = self
                .sample(&answer.tokenized.clone(), 0..1, answer)
                .await?
                .swap_remove(0);
            let confidence = own.confidence / own.ids.len() as f64;
            answer.work.confidence = Some(confidence);
            if confidence >= threshold.into() {
                return answer.accept(&own.ids).await.map(drop);
            }
        }
        answer.listener.note(Note::HandedOver);
        let request = answer.tokenized.request;
        let may_end = !answer.tokenized.end_tokens.is_empty();
        if let LoadedPartner::Local {
            lane,
            shares_tokens: true,
        } = strong
        {
            let tokenized = lane.tokenize(request, may_end)?;
            answer.tokenized.limit = answer.tokenized.limit.min(tokenized.limit);
            answer.tokenized.end_tokens.extend(&tokenized.end_tokens);
            lane.stream(&tokenized, answer).await?;
        } else {
            // Its tokens are not this lane's, so its text is cut anew, and comes in one piece.
            let text = self
                .consult(
                    strong,
                    CompletionRequest::plain(
                        self.spoken(request)?,
                        answer.tokenized.limit,
                        request.sampling,
                    ),
                    answer,
                )
                .await?;
            let mut ids = self.tokenizer.encode_sequel(&text)?;
            ids.extend(
                answer
                    .tokenized
                    .end_tokens
                    .first()
                    .filter(|_| ids.is_empty()),
            );
            answer.take(&ids, true).await?;
        }
        answer.work.handed_over = answer.ids.len();
        Ok(())
    }

    /// The strong lane reads what it has missed only when it is needed.
    pub(super) async fn route_tokens(
        &mut self,
        threshold: f32,
        strong: &mut Self,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        answer.tokenized.fit(strong.backend.sizes().context)?;
        let mut ids = answer.tokenized.prompt_ids.clone();
        let mut sampler = answer.tokenized.sampler();
        let (fast, fast_backend) = self.resume();
        let (strong, strong_backend) = strong.resume();
        let mut confidences = 0.0;
        loop {
            let mut logits = fast
                .predict(fast_backend, &ids, ids.len() - 1, answer.listener)
                .await?;
            let confidence = Distribution::of(&logits)?.confidence();
            confidences += confidence;
            answer.count([1]);
            if confidence < threshold.into() || threshold >= 1.0 {
                logits = strong
                    .predict(strong_backend, &ids, ids.len() - 1, answer.listener)
                    .await?;
                answer.count([1]);
                answer.work.handed_over += 1;
                answer.listener.note(Note::HandedOver);
            }
            ids.push(sampler.pick(&mut logits)?);
            if !answer.accept(&ids[ids.len() - 1..]).await? {
                answer.work.confidence = Some(confidences / answer.ids.len() as f64);
                return Ok(());
            }
        }
    }

    /// A planner that only continues text makes a short first try.
    pub(super) async fn follow_plan(
        &mut self,
        planner: &mut LoadedPartner<B>,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<(), Error> {
        let request = answer.tokenized.request;
        let limit = answer.tokenized.limit;
        let prompt = self.spoken(request)?;
        let ask = |asked: &str| {
            format!("{asked}\n\nDo not answer in full. Give the key points in a few words.")
        };
        let planning = CompletionRequest::plain(
            reword(&prompt, false, str::to_owned, ask),
            PLAN_TOKENS.min(limit.div_ceil(2)),
            request.sampling,
        );
        let plan = self.consult(planner, planning, answer).await?;
        let tokenized = self.retokenize(
            &answer.tokenized,
            &with_notes(&prompt, "Plan", &plan),
            limit,
        )?;
        answer.listener.note(Note::Wrote(plan.clone()));
        answer.work.notes = Some(plan);
        self.stream(&tokenized, answer).await
    }

    /// The partner's text. An endpoint's tokens are counted as this lane would cut them.
    async fn consult(
        &self,
        partner: &mut LoadedPartner<B>,
        request: CompletionRequest,
        answer: &mut AnswerWriter<'_, impl Listener>,
    ) -> Result<String, Error> {
        let (text, tokens) = match partner {
            LoadedPartner::Local { lane, .. } => {
                lane.write_hidden(&lane.tokenize(&request, true)?, answer.listener)
                    .await?
            }
            LoadedPartner::Remote(ask) => {
                let text = ask(request).await?;
                let tokens = self.tokenizer.encode_sequel(&text)?.len();
                (text, tokens)
            }
        };
        answer.count([tokens]);
        Ok(text)
    }
}
