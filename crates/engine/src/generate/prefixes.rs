//! The other prompts that a lane can go on from: a few in memory, and long system prompts in a store.
//!
//! A stored prefix, version 1, is a checksum of four bytes and then what `Backend::export` gave. Its
//! key starts with the version, and it has no tokens.

use std::pin::Pin;
use std::rc::Rc;

use photofinish_protocol::TokenId;

use super::answer::TokenizedRequest;
use crate::{Backend, Error, KvPrefix, Lane, Listener, Output, SequenceInput, sha256};

const VERSION: u32 = 1;

/// Fewer tokens are quick enough to read again.
const WORTH_KEEPING: usize = 128;
const MOST_IN_MEMORY: usize = 3;
/// Of those, as if in f32.
const MOST_BYTES: u64 = 256_000_000;

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Keeps prefixes from one visit to the next, under keys of digits, letters and dashes. What it
/// cannot keep is read again, so it has no errors.
pub trait PrefixStore {
    fn recall<'a>(&'a self, key: &'a str) -> Pending<'a, Option<Vec<u8>>>;

    fn keep<'a>(&'a self, key: &'a str, bytes: Vec<u8>) -> Pending<'a, ()>;
}

pub(crate) struct Prefixes<B: Backend> {
    /// The one that was used longest ago comes first.
    parked: Vec<KvPrefix<B>>,
    store: Option<Rc<dyn PrefixStore>>,
}

impl<B: Backend> Default for Prefixes<B> {
    fn default() -> Self {
        Self {
            parked: Vec::new(),
            store: None,
        }
    }
}

impl<B: Backend> Prefixes<B> {
    pub fn clear(&mut self) {
        self.parked.clear();
    }

    fn park(&mut self, prefix: KvPrefix<B>, backend: &B) {
        let spec = backend.spec();
        let bytes =
            |one: &KvPrefix<B>| spec.most_cache_bytes(spec.sizes.capacity_for(one.read.len()));
        if prefix.read.len() >= WORTH_KEEPING && bytes(&prefix) <= MOST_BYTES {
            self.parked.push(prefix);
        }
        while self.parked.len() > MOST_IN_MEMORY
            || self.parked.iter().map(bytes).sum::<u64>() > MOST_BYTES
        {
            self.parked.remove(0);
        }
    }
}

/// A prefix that is still to be stored.
pub(super) struct Unstored {
    key: String,
    bytes: Vec<u8>,
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    simd_adler32::adler32(&bytes).to_le_bytes()
}

impl<B: Backend> Lane<B> {
    /// From now on the keys and values of a long system prompt and its tools are kept there.
    pub fn set_prefix_store(&mut self, store: Rc<dyn PrefixStore>) {
        self.others.store = Some(store);
    }

    /// Makes the lane go on from whatever has most of the prompt.
    pub(super) async fn take_best_prefix(
        &mut self,
        request: &TokenizedRequest<'_>,
        listener: &mut impl Listener,
    ) -> Result<Option<Unstored>, Error> {
        let ids = &request.prompt_ids;
        let shared = self.take_from_memory(ids);
        let Some(store) = self.others.store.clone() else {
            return Ok(None);
        };
        if ids.len() < WORTH_KEEPING || 2 * shared > ids.len() {
            return Ok(None);
        }
        let context = self.backend.sizes().context;
        let opening = &ids[..self
            .tokenizer
            .opening_length(&request.request.prompt, ids, context)];
        if opening.len() < WORTH_KEEPING || 2 * shared > opening.len() {
            return Ok(None);
        }
        // A used cache can still have what a user wrote, past its tokens.
        if let Some(used) = self.prefix.take() {
            self.others.park(used, &self.backend);
        }
        let key = self.key_of(opening).await?;
        if let Some(stored) = store.recall(&key).await {
            self.prefix = self.import(&stored, opening);
        }
        if self.prefix.is_some() {
            return Ok(None);
        }
        let (prefix, backend) = self.resume();
        prefix.hold(backend, opening, listener).await?;
        let exported = backend.export(&prefix.cache).await?;
        Ok(exported.map(|bytes| Unstored { key, bytes }))
    }

    pub(super) async fn store_prefix(&self, unstored: Option<Unstored>) {
        if let Some((store, Unstored { key, mut bytes })) = self.others.store.as_ref().zip(unstored)
        {
            bytes.splice(..0, checksum(&bytes));
            store.keep(&key, bytes).await;
        }
    }

    /// Returns how many tokens the lane then has of the prompt.
    fn take_from_memory(&mut self, ids: &[TokenId]) -> usize {
        let Self {
            others, backend, ..
        } = self;
        let mut best = self.prefix.take().unwrap_or_default();
        let places = 0..others.parked.len();
        if let Some(place) = places.max_by_key(|&place| others.parked[place].shared(ids))
            && others.parked[place].shared(ids) > best.shared(ids)
        {
            let used = std::mem::replace(&mut best, others.parked.remove(place));
            others.park(used, backend);
        }
        let shared = best.shared(ids);
        // Going on from there would throw most of it away.
        if best.read.len() - shared >= WORTH_KEEPING.max(shared) {
            let branch = branch_of(&best, shared, backend);
            others.park(std::mem::replace(&mut best, branch), backend);
        }
        self.prefix.insert(best).shared(ids)
    }

    /// The logits of a few tokens differ for other weights, kernels and precisions of the cache.
    async fn key_of(&mut self, opening: &[TokenId]) -> Result<String, Error> {
        let input = SequenceInput {
            cache: &mut B::Cache::default(),
            tokens: &opening[..3],
            outputs: 1,
        };
        let logits = self.backend.run(&mut [input], Output::Logits).await?;
        let words = logits.iter().map(|logit| logit.to_bits());
        let words: Vec<u32> = words.chain(opening.iter().map(|id| id.0)).collect();
        let spec = format!("{:?}", self.backend.spec().layers);
        let hash = sha256(&[bytemuck::cast_slice(&words), spec.as_bytes()].concat());
        Ok(format!("{VERSION}-{hash}"))
    }

    fn import(&mut self, stored: &[u8], opening: &[TokenId]) -> Option<KvPrefix<B>> {
        let (sum, bytes) = stored.split_first_chunk()?;
        if *sum != checksum(bytes) {
            return None;
        }
        let mut cache = self.backend.import(bytes, opening.len())?;
        self.backend.save(&mut cache).ok()?;
        Some(KvPrefix {
            cache,
            read: opening.to_vec(),
        })
    }
}

/// A copy to go on from after its first tokens, or an empty one where that gains nothing.
fn branch_of<B: Backend>(prefix: &KvPrefix<B>, tokens: usize, backend: &mut B) -> KvPrefix<B> {
    let is_useful =
        tokens >= B::PREFILL_TOKENS.min(WORTH_KEEPING) && !backend.spec().is_recurrent();
    let cache = is_useful
        .then(|| backend.fork(&prefix.cache).ok())
        .flatten();
    cache.map_or_else(KvPrefix::default, |cache| KvPrefix {
        cache,
        read: prefix.read[..tokens].to_vec(),
    })
}
