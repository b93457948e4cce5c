//! Finds a stop text in a stream, also across tokens. What could be the start of one is held back.

use photofinish_protocol::Constraints;

#[derive(Default)]
pub(crate) struct StopTexts {
    held: String,
    /// The bytes that it has let through.
    pub released: usize,
    pub is_found: bool,
}

impl StopTexts {
    /// The text that is now sure to be a part of the answer.
    pub fn release(&mut self, constraints: &Constraints, piece: &str, is_last: bool) -> String {
        self.held.push_str(piece);
        let found = constraints.stop_in(&self.held);
        let could_begin = |&at: &usize| {
            constraints
                .stop
                .iter()
                .any(|stop| stop.starts_with(&self.held[at..]))
        };
        let unsure = || {
            self.held
                .char_indices()
                .map(|(at, _)| at)
                .find(could_begin)
                .filter(|_| !is_last)
        };
        let sure = found.or_else(unsure).unwrap_or(self.held.len());
        self.is_found = found.is_some();
        self.released += sure;
        let rest = self.held.split_off(sure);
        std::mem::replace(&mut self.held, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_the_text_before_the_stop_wherever_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut word = |most: usize| -> String {
            (0..random.usize(1..most))
                .map(|_| ['a', 'é', '\n'][random.usize(..3)])
                .collect()
        };
        for _ in 0..2000 {
            let constraints = Constraints {
                stop: vec![word(6)],
                ..Constraints::default()
            };
            let pieces = [(); 6].map(|()| word(4));
            let mut stops = StopTexts::default();
            let mut streamed = String::new();
            for (index, piece) in pieces.iter().enumerate() {
                if !stops.is_found {
                    streamed += &stops.release(&constraints, piece, index == 5);
                }
            }
            let whole = pieces.concat();
            assert_eq!(streamed, whole.split(&constraints.stop[0]).next().unwrap());
            assert_eq!(
                (stops.released, stops.is_found),
                (streamed.len(), streamed != whole)
            );
        }
    }
}
