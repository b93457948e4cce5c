//! Choices as a tree of their tokens, in which one prediction serves every branch below it.

use photofinish_protocol::TokenId;

use crate::lens::Distribution;

struct Branch<'a> {
    ids: &'a [TokenId],
    /// Among the choices as they were given.
    place: usize,
    logprob: f64,
}

/// In the order of their tokens, so those that begin alike are neighbours.
pub struct ChoiceTree<'a>(Vec<Branch<'a>>);

impl<'a> ChoiceTree<'a> {
    pub fn new(choices: &'a [Vec<TokenId>]) -> Self {
        let branch = |(place, ids): (usize, &'a Vec<TokenId>)| Branch {
            ids,
            place,
            logprob: 0.0,
        };
        let mut branches: Vec<_> = choices.iter().enumerate().map(branch).collect();
        branches.sort_by_key(|branch| branch.ids);
        Self(branches)
    }

    /// Every start that a choice goes on from, once and depth first. None is empty.
    pub fn starts(&self) -> Vec<&'a [TokenId]> {
        let mut starts: Vec<&[TokenId]> = Vec::new();
        for &Branch { ids, .. } in &self.0 {
            let latest = starts.last().copied().unwrap_or_default();
            let shared = latest.iter().zip(ids).take_while(|(a, b)| a == b).count();
            starts.extend((shared + 1..ids.len()).map(|len| &ids[..len]));
        }
        starts
    }

    /// `row` is what is predicted after `start`.
    pub fn add(&mut self, start: &[TokenId], row: &Distribution) {
        let first = self.0.partition_point(|branch| branch.ids <= start);
        let below = self.0[first..].iter_mut();
        for branch in below.take_while(|branch| branch.ids.starts_with(start)) {
            branch.logprob += row.logprob(branch.ids[start.len()]);
        }
    }

    pub fn logprobs(mut self) -> Vec<f64> {
        self.0.sort_by_key(|branch| branch.place);
        self.0.iter().map(|branch| branch.logprob).collect()
    }
}
