//! A KV cache that knows its tokens, so that what two sequences start with is run once.

use photofinish_protocol::TokenId;

use crate::lens::Distribution;
use crate::{Backend, Error, Listener, Output, SequenceInput};

/// The positions that are scored in one pass. Their logits are its memory.
const SCORED_TOKENS: usize = 16;

/// How many of its unread tokens a recurrent model reads before its state is saved.
fn before_snapshot(unread: usize) -> usize {
    /// A chat's next turn can spell this many of a prompt's last tokens otherwise.
    const TURN_START: usize = 12;
    /// So many cost less as part of the next pass than in one of their own.
    const FEW: usize = 3;
    match unread {
        ..=FEW => 0,
        _ if unread <= TURN_START => unread,
        _ => unread - TURN_START,
    }
}

pub struct KvPrefix<B: Backend> {
    pub(crate) cache: B::Cache,
    /// The cache holds at least these.
    pub(super) read: Vec<TokenId>,
}

impl<B: Backend> Default for KvPrefix<B> {
    fn default() -> Self {
        Self {
            cache: B::Cache::default(),
            read: Vec::new(),
        }
    }
}

impl<B: Backend> KvPrefix<B> {
    pub(super) fn shared(&self, ids: &[TokenId]) -> usize {
        self.read
            .iter()
            .zip(ids)
            .take_while(|(read, id)| read == id)
            .count()
    }

    /// Reads up to the pass that has position `from`, and returns the tokens that are left.
    pub(crate) async fn prefill_before<'a>(
        &mut self,
        backend: &mut B,
        ids: &'a [TokenId],
        from: usize,
        listener: &mut impl Listener,
    ) -> Result<&'a [TokenId], Error> {
        let shared = self.shared(&ids[..from]);
        let restored = backend.restore(&mut self.cache, shared);
        self.read.truncate(restored);
        let unread = from - restored;
        let lead = match backend.spec().is_recurrent() {
            true => before_snapshot(unread),
            false => unread - unread % B::PREFILL_TOKENS,
        };
        for tokens in ids[restored..][..lead].chunks(B::PREFILL_TOKENS) {
            self.read(backend, tokens).await?;
            listener.on_tokens(Vec::new()).await?;
        }
        backend.save(&mut self.cache)?;
        Ok(&ids[self.read.len()..])
    }

    /// Notes what `Backend::decode` has run: its tokens, and all that it wrote but the newest.
    pub(crate) fn record(&mut self, tokens: &[TokenId], written: &[TokenId]) {
        if let Some((_, run)) = written.split_last() {
            self.read.extend(tokens.iter().chain(run));
        }
    }

    /// Reads all of `ids`, and predicts nothing.
    pub(crate) async fn prefill(
        &mut self,
        backend: &mut B,
        ids: &[TokenId],
        listener: &mut impl Listener,
    ) -> Result<(), Error> {
        let tokens = self
            .prefill_before(backend, ids, ids.len() - 1, listener)
            .await?;
        self.read(backend, tokens).await
    }

    /// Afterwards the cache has these tokens and no others.
    pub(crate) async fn hold(
        &mut self,
        backend: &mut B,
        ids: &[TokenId],
        listener: &mut impl Listener,
    ) -> Result<(), Error> {
        let rest = self
            .prefill_before(backend, ids, ids.len(), listener)
            .await?;
        if !rest.is_empty() {
            self.read(backend, rest).await?;
        }
        backend.save(&mut self.cache)
    }

    async fn read(&mut self, backend: &mut B, tokens: &[TokenId]) -> Result<(), Error> {
        let input = SequenceInput {
            cache: &mut self.cache,
            tokens,
            outputs: 0,
        };
        backend.run(&mut [input], Output::Logits).await?;
        self.read.extend_from_slice(tokens);
        Ok(())
    }

    /// Shows `on_token` each of `ids[from..]`, with what was predicted in its place.
    pub(crate) async fn score(
        &mut self,
        backend: &mut B,
        ids: &[TokenId],
        from: usize,
        listener: &mut impl Listener,
        on_token: &mut dyn FnMut(TokenId, &Distribution),
    ) -> Result<(), Error> {
        for (before, next) in (from - 1..)
            .step_by(SCORED_TOKENS)
            .zip(ids[from..].chunks(SCORED_TOKENS))
        {
            let logits = self
                .predict(backend, &ids[..before + next.len()], before, listener)
                .await?;
            for (row, &id) in logits.chunks(backend.sizes().vocabulary).zip(next) {
                on_token(id, &Distribution::of(row)?);
            }
        }
        Ok(())
    }

    /// The logits after each of `ids[from..]`. What it has already read of `ids[..from]` is not run
    /// again.
    pub async fn predict(
        &mut self,
        backend: &mut B,
        ids: &[TokenId],
        from: usize,
        listener: &mut impl Listener,
    ) -> Result<Vec<f32>, Error> {
        self.run(backend, (ids, from), Output::Logits, listener)
            .await
    }

    /// Like `predict`, for any output.
    pub(crate) async fn run(
        &mut self,
        backend: &mut B,
        (ids, from): (&[TokenId], usize),
        output: Output,
        listener: &mut impl Listener,
    ) -> Result<Vec<f32>, Error> {
        listener.on_tokens(Vec::new()).await?;
        let tokens = self.prefill_before(backend, ids, from, listener).await?;
        let input = SequenceInput {
            cache: &mut self.cache,
            tokens,
            outputs: ids.len() - from,
        };
        let rows = backend.run(&mut [input], output).await?;
        self.read.extend_from_slice(tokens);
        Ok(rows)
    }
}
