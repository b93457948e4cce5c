//! A tokenizer with fewer tokens, which can still read any text that it could read before.

use std::collections::{BTreeSet, HashMap};

use photofinish_protocol::TokenId;
use serde_json::{Value, json};

use super::Tokenizer;
use crate::Error;

/// A character or a byte, from which any word can be put together.
fn is_atom(token: &str) -> bool {
    let bare = token.strip_prefix("##").filter(|rest| !rest.is_empty());
    let is_byte = token.len() == 6 && token.starts_with("<0x");
    is_byte || bare.unwrap_or(token).chars().count() == 1
}

/// By token, the two that each of its merges joins.
fn parts_by_token(json: &Value, ids: &HashMap<&str, usize>) -> HashMap<usize, Vec<usize>> {
    let mut parts = HashMap::<usize, Vec<usize>>::new();
    for merge in json["model"]["merges"].as_array().into_iter().flatten() {
        let sides = sides(merge);
        if let Some(&joined) = ids.get(&sides.concat()[..]) {
            let own = sides.iter().filter_map(|side| ids.get(side));
            parts.entry(joined).or_default().extend(own);
        }
    }
    parts
}

fn sides(merge: &Value) -> [&str; 2] {
    [0, 1].map(|side| merge[side].as_str().unwrap_or_default())
}

impl Tokenizer {
    /// The ids to keep, in order: the `needed` ones, the special ones and the atoms, and then the
    /// commonest others until there are `wanted`. A vocabulary lists those first.
    pub fn tokens_to_keep(
        &self,
        needed: impl IntoIterator<Item = TokenId>,
        wanted: usize,
    ) -> Vec<usize> {
        let tokens: Vec<String> = self
            .tokens()
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect();
        let ids = (0..tokens.len()).map(|id| (&tokens[id][..], id)).collect();
        let parts = parts_by_token(&self.to_json(), &ids);
        let mut kept = BTreeSet::new();
        let keep = |kept: &mut BTreeSet<usize>, id: usize| {
            let mut waiting = vec![id];
            while let Some(id) = waiting.pop() {
                if id < tokens.len() && kept.insert(id) {
                    waiting.extend(parts.get(&id).into_iter().flatten());
                }
            }
        };
        let added = self.inner.get_added_tokens_decoder().into_keys();
        let atoms = (0..tokens.len()).filter(|&id| is_atom(&tokens[id]));
        for id in added
            .map(TokenId)
            .chain(needed)
            .map(TokenId::index)
            .chain(atoms)
        {
            keep(&mut kept, id);
        }
        for (id, token) in tokens.iter().enumerate() {
            if kept.len() < wanted && !token.is_empty() && !token.starts_with("[unused") {
                keep(&mut kept, id);
            }
        }
        kept.into_iter().collect()
    }

    /// With only these ids, which are in order. Each one's place is its new id.
    pub fn pruned(&self, kept: &[usize]) -> Result<Self, Error> {
        let mut json = self.to_json();
        prune_model(&mut json["model"], kept);
        if let Value::Array(added) = &mut json["added_tokens"] {
            added.retain_mut(|token| renumber(&mut token["id"], kept));
        }
        renumber_frame(&mut json["post_processor"], kept);
        Ok(Self {
            template: self.template.clone(),
            renderer: self.renderer,
            ..Self::from_json(json.to_string().as_bytes())?
        })
    }
}

/// Returns whether the id is kept.
fn renumber(id: &mut Value, kept: &[usize]) -> bool {
    let place = id
        .as_u64()
        .and_then(|old| kept.binary_search(&(old as usize)).ok());
    *id = json!(place);
    place.is_some()
}

fn prune_model(model: &mut Value, kept: &[usize]) {
    if let Some(unknown) = model.get_mut("unk_id") {
        renumber(unknown, kept);
    }
    let mut vocabulary = model["vocab"].take();
    match &mut vocabulary {
        Value::Object(ids) => ids.retain(|_, id| renumber(id, kept)),
        Value::Array(scored) => {
            *scored = kept
                .iter()
                .filter_map(|&id| scored.get(id).cloned())
                .collect()
        }
        _ => {}
    }
    if let Some(Value::Array(merges)) = model.get_mut("merges") {
        merges.retain(|merge| vocabulary.get(sides(merge).concat()).is_some());
    }
    model["vocab"] = vocabulary;
}

/// The tokens that a post-processor puts around a text.
fn renumber_frame(step: &mut Value, kept: &[usize]) {
    match step {
        Value::Array(steps) => {
            for step in steps {
                renumber_frame(step, kept);
            }
        }
        Value::Object(fields) => {
            for (name, value) in fields {
                match (&name[..], value) {
                    ("ids" | "cls" | "sep", Value::Array(items)) => {
                        for id in items.iter_mut().filter(|item| item.is_u64()) {
                            renumber(id, kept);
                        }
                    }
                    (_, inner) => renumber_frame(inner, kept),
                }
            }
        }
        _ => {}
    }
}
