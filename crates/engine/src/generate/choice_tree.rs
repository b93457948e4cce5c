//! Choices as a tree of their tokens, in which one prediction serves every branch below it.

use photofinish_protocol::TokenId;

use crate::lens::Distribution;

struct Branch<'a> {
    ids: &'a [TokenId],
    /// Among the choices as they were given.
    place: usize,
    /// How many of its tokens the log-probability has.
    scored: usize,
    logprob: f64,
}

/// In the order of their tokens, so those that begin alike are neighbours.
pub struct ChoiceTree<'a>(Vec<Branch<'a>>);

impl<'a> ChoiceTree<'a> {
    pub fn new(choices: &'a [Vec<TokenId>]) -> Self {
        let branch = |(place, ids): (usize, &'a Vec<TokenId>)| Branch {
            ids,
            place,
            scored: 0,
            logprob: 0.0,
        };
        let mut branches: Vec<_> = choices.iter().enumerate().map(branch).collect();
        branches.sort_by_key(|branch| branch.ids);
        Self(branches)
    }

    /// The first such choice, and how many of its tokens are scored.
    pub fn unfinished(&self) -> Option<(&'a [TokenId], usize)> {
        let mut branches = self.0.iter().map(|branch| (branch.ids, branch.scored));
        branches.find(|(ids, scored)| *scored < ids.len())
    }

    /// `row` is what is predicted after `start`.
    pub fn add(&mut self, start: &[TokenId], row: &Distribution) {
        let first = self.0.partition_point(|branch| branch.ids <= start);
        let below = self.0[first..].iter_mut();
        for branch in below.take_while(|branch| branch.ids.starts_with(start)) {
            branch.logprob += row.logprob(branch.ids[start.len()]);
            branch.scored += 1;
        }
    }

    pub fn logprobs(mut self) -> Vec<f64> {
        self.0.sort_by_key(|branch| branch.place);
        self.0.iter().map(|branch| branch.logprob).collect()
    }
}
