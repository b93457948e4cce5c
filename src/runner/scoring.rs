//! Has every lane read the same text, for the lens.

use std::sync::Arc;

use photofinish_protocol::lens::{Position, Window};
use photofinish_protocol::{Prompt, Reply, Request, TokenId};

use super::{Job, LaneSet, Work};
use crate::runner::lane_worker::Interruption;
use crate::state::lens::{Lens, Predictions, SHOWN_TOKENS, clipped};
use crate::state::race::{Event, Panel, Phase};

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
            let predicted: String = windows.iter().flat_map(|window| &window.texts).map(String::as_str).collect();
            let given = self.0.strip_suffix(&predicted).unwrap_or_default().to_owned();
            lanes.emit(Event::Scored(Arc::new(lanes.score(None, given, &self.0, &windows, &[]).await?)));
            Ok(())
        })
    }
}

impl LaneSet<'_> {
    pub async fn cut(&self, lane: usize, prompt: Option<Prompt>, text: &str) -> Result<Vec<Window>, Interruption> {
        match self.ask_quietly(lane, &Request::Cut { prompt, text: text.to_owned() }).await? {
            Reply::Cut(windows) => Ok(windows),
            _ => Err(Interruption::out_of_turn()),
        }
    }

    /// `windows` are the text in the reference's tokens. A lane with another tokenizer cuts it its own way.
    /// `written` are the tokens on which lanes parted from the text, by their index in its window.
    pub async fn score(
        &self,
        prompt: Option<Prompt>,
        given: String,
        text: &str,
        windows: &[Window],
        written: &[(usize, TokenId)],
    ) -> Result<Lens, Interruption> {
        let reference = self.lineup.reference;
        let (alike, others): (Vec<_>, Vec<_>) =
            self.lineup.rivals().partition(|&lane| self.has_reference_tokenizer(lane) && self.lineup.has_lens(lane));
        let mut context = usize::MAX;
        for &lane in &alike {
            context = context.min(self.outline(lane)?.context);
        }
        let windows: Vec<_> = windows.iter().map(|window| clipped(window, context.saturating_add(1))).collect();
        let mut groups = vec![(reference, alike, windows.clone())];
        for lane in others {
            let windows =
                if self.lineup.has_lens(lane) { self.cut(lane, prompt.clone(), text).await? } else { Vec::new() };
            groups.push((lane, Vec::new(), windows));
        }

        let all = groups.iter().flat_map(|group| &group.2).map(|window| window.texts.len()).sum();
        let (mut done, mut predictions) = (0, self.lanes().map(|_| None).collect::<Vec<_>>());
        for (leader, followers, windows) in &groups {
            let mut positions = vec![Vec::new(); 1 + followers.len()];
            for window in windows {
                for from in (window.first_scored()..window.ids.len()).step_by(ROWS) {
                    let stretch = from..window.ids.len().min(from + ROWS);
                    let read = |logits, wants_logits| Request::Read {
                        experts: self.lineup.lanes[*leader].strategy.experts(),
                        ids: window.ids.clone(),
                        from,
                        to: stretch.end,
                        reference: logits,
                        wants_logits,
                        written: if *leader == reference { written.to_vec() } else { Vec::new() },
                    };
                    let logits =
                        self.read(*leader, &read(Vec::new(), !followers.is_empty()), &mut positions[0]).await?;
                    let mut request = read(logits, false);
                    for (&lane, positions) in followers.iter().zip(&mut positions[1..]) {
                        if let Request::Read { experts, .. } = &mut request {
                            *experts = self.lineup.lanes[lane].strategy.experts();
                        }
                        self.read(lane, &request, positions).await?;
                    }
                    done += stretch.len();
                    self.emit(Event::Advanced(done, all));
                }
            }
            for (&lane, mut positions) in std::iter::once(leader).chain(followers).zip(positions) {
                if self.has_same_weights(lane) {
                    positions.iter_mut().for_each(|position| position.score = None);
                }
                predictions[lane] = Some(Predictions::of(windows, positions, *leader == reference));
            }
        }

        Ok(Lens { prompt, given, windows, predictions: predictions.into_iter().flatten().collect() })
    }

    /// Returns the logits, if the request wants them.
    pub async fn read(
        &self,
        lane: usize,
        request: &Request,
        kept: &mut Vec<Position>,
    ) -> Result<Vec<u8>, Interruption> {
        let Reply::Read { mut positions, logits } = self.ask_quietly(lane, request).await? else {
            return Err(Interruption::out_of_turn());
        };
        if kept.len() >= SHOWN_TOKENS {
            positions.iter_mut().for_each(|position| position.top = Vec::new());
        }
        kept.extend(positions);
        Ok(logits)
    }
}
