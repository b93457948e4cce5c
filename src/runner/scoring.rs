//! Has every lane read the same text, for the lens.

use std::sync::Arc;

use photofinish_client::Interruption;
use photofinish_protocol::lens::{Position, Window};
use photofinish_protocol::requests::{Cut, Read, Reading};
use photofinish_protocol::{Prompt, Sampling};

use super::{Job, LaneSet, Work};
use crate::form::panel::Panel;
use crate::state::lens::{Lens, Predictions, SHOWN_TOKENS, clipped};
use crate::state::race::{Event, Phase};

/// Positions per request. The reference's logits pass through the page, at 200 kB each for GPT-2,
/// and more of them would make a long task.
const ROWS: usize = 8;

/// The lens on the visitor's own text.
pub struct OwnText(pub Arc<str>);

impl Job for OwnText {
    fn panel(&self) -> Panel {
        Panel::Text
    }

    fn perform<'a>(&'a self, lanes: &'a LaneSet<'a>) -> Work<'a> {
        Box::pin(async {
            lanes.emit(Event::Entered(Phase::Scoring));
            let windows = lanes.cut(lanes.lineup.reference, None, &self.0).await?;
            let predicted: String = windows
                .iter()
                .flat_map(|window| &window.texts)
                .map(String::as_str)
                .collect();
            let given = self
                .0
                .strip_suffix(&predicted)
                .unwrap_or_default()
                .to_owned();
            let template = Read {
                sampling: Some(Sampling::GREEDY),
                ..Read::default()
            };
            let lens = lanes
                .score(None, given, &self.0, &windows, template)
                .await?;
            lanes.emit(Event::Scored(Arc::new(lens)));
            Ok(())
        })
    }
}

/// Lanes that read the same tokens. The followers are held against the leader.
struct Group {
    leader: usize,
    followers: Vec<usize>,
    windows: Vec<Window>,
}

impl Group {
    fn members(&self) -> impl Iterator<Item = usize> {
        [self.leader]
            .into_iter()
            .chain(self.followers.iter().copied())
    }
}

impl LaneSet<'_> {
    pub async fn cut(
        &self,
        lane: usize,
        prompt: Option<Prompt>,
        text: &str,
    ) -> Result<Vec<Window>, Interruption> {
        self.ask_quietly(
            lane,
            Cut {
                prompt,
                text: text.to_owned(),
            },
        )
        .await
    }

    /// `windows` are the text in the reference's tokens. A lane with another tokenizer cuts it its
    /// own way. `template` has the sampling, and the tokens on which lanes parted from the text.
    pub async fn score(
        &self,
        prompt: Option<Prompt>,
        given: String,
        text: &str,
        windows: &[Window],
        template: Read,
    ) -> Result<Lens, Interruption> {
        let mut groups = self.groups(&prompt, text, windows).await?;
        let all = groups
            .iter()
            .flat_map(|group| &group.windows)
            .map(|window| window.texts.len())
            .sum();
        let mut done = 0;
        let mut positions = vec![Vec::new(); self.lanes().len()];
        for group in &groups {
            let written = if group.leader == self.lineup.reference {
                &template.written[..]
            } else {
                &[]
            };
            for stretch in group.windows.iter().flat_map(stretches) {
                done += stretch.to - stretch.from;
                self.read_in_group(
                    group,
                    Read {
                        written: written.to_vec(),
                        sampling: template.sampling,
                        ..stretch
                    },
                    &mut positions,
                )
                .await?;
                self.emit(Event::Advanced(done, all));
            }
        }
        let predictions = |(lane, positions)| self.predictions(&groups, lane, positions);
        let predictions = positions
            .into_iter()
            .enumerate()
            .filter_map(predictions)
            .collect();
        Ok(Lens {
            prompt,
            given,
            windows: groups.swap_remove(0).windows,
            predictions,
        })
    }

    /// The reference's comes first.
    async fn groups(
        &self,
        prompt: &Option<Prompt>,
        text: &str,
        windows: &[Window],
    ) -> Result<Vec<Group>, Interruption> {
        let follows = |&lane: &usize| self.has_reference_tokenizer(lane) && self.has_lens(lane);
        let (followers, others): (Vec<_>, Vec<_>) = self.lineup.rivals().partition(follows);
        let context = followers
            .iter()
            .map(|&lane| self.outline(lane).context)
            .min()
            .unwrap_or(usize::MAX);
        let windows = windows
            .iter()
            .map(|window| clipped(window, context.saturating_add(1)))
            .collect();
        let mut groups = vec![Group {
            leader: self.lineup.reference,
            followers,
            windows,
        }];
        for leader in others {
            let windows = if self.has_lens(leader) {
                self.cut(leader, prompt.clone(), text).await?
            } else {
                Vec::new()
            };
            groups.push(Group {
                leader,
                followers: Vec::new(),
                windows,
            });
        }
        Ok(groups)
    }

    /// `positions` has each lane's so far.
    async fn read_in_group(
        &self,
        group: &Group,
        stretch: Read,
        positions: &mut [Vec<Position>],
    ) -> Result<(), Interruption> {
        let request = |lane: usize| Read {
            experts: self.lineup.lanes[lane].strategy.experts(),
            ..stretch.clone()
        };
        let leading = Read {
            wants_logits: !group.followers.is_empty(),
            ..request(group.leader)
        };
        let logits = self
            .read(group.leader, leading, &mut positions[group.leader])
            .await?;
        for &lane in &group.followers {
            self.read(
                lane,
                Read {
                    reference: logits.clone(),
                    ..request(lane)
                },
                &mut positions[lane],
            )
            .await?;
        }
        Ok(())
    }

    fn predictions(
        &self,
        groups: &[Group],
        lane: usize,
        mut positions: Vec<Position>,
    ) -> Option<Predictions> {
        let group = groups
            .iter()
            .find(|group| group.members().any(|member| member == lane))?;
        if self.has_same_weights(lane) {
            for position in &mut positions {
                position.score = None;
            }
        }
        Some(Predictions::of(
            &group.windows,
            positions,
            group.leader == self.lineup.reference,
        ))
    }

    /// Returns the logits, if the request wants them.
    pub async fn read(
        &self,
        lane: usize,
        request: Read,
        kept: &mut Vec<Position>,
    ) -> Result<Vec<u8>, Interruption> {
        let Reading {
            mut positions,
            logits,
        } = self.ask_quietly(lane, request).await?;
        if kept.len() >= SHOWN_TOKENS {
            for position in &mut positions {
                position.top = Vec::new();
            }
        }
        kept.extend(positions);
        Ok(logits)
    }
}

/// The requests that predict all of a window's scored tokens, in order.
pub fn stretches(window: &Window) -> impl Iterator<Item = Read> {
    let end = window.ids.len();
    let stretch = move |from: usize| Read {
        ids: window.ids.clone(),
        from,
        to: end.min(from + ROWS),
        ..Read::default()
    };
    (window.first_scored()..end).step_by(ROWS).map(stretch)
}
