//! A finished race as the `result` event gives it.

use photofinish_protocol::{LaneReport, LensReport, RaceReport, ScreenReport};

use super::Race;

impl Race {
    pub fn report(&self) -> Option<RaceReport> {
        if !self.is_finished {
            return None;
        }
        let lanes = (0..self.lanes.len()).map(|lane| self.lane_report(lane));
        let lanes: Vec<_> = lanes.collect::<Option<_>>()?;
        let lens = lanes.iter().find_map(|lane| lane.lens)?;
        Some(RaceReport {
            version: RaceReport::VERSION,
            prompt: self.start.asked().to_owned(),
            lanes,
            lens,
            fairly_timed: !self.is_unfair,
            quantized_reference: self.quantized_reference(),
        })
    }

    fn lane_report(&self, index: usize) -> Option<LaneReport> {
        let lane = &self.lanes[index];
        let spec = &self.lineup.lanes[index];
        let completion = lane.completion.clone()?;
        let timing = lane.solo()?;
        let is_local = !lane.is_remote();
        Some(LaneReport {
            model: spec.source.id.clone(),
            precision: is_local.then(|| self.precision(index)),
            strategy: Some(spec.settings.clone()).filter(|settings| !settings.is_empty()),
            backend: lane.processor.as_ref()?.backend,
            weight_bytes: lane.weight_bytes,
            active_bytes: lane.active_bytes,
            screen: self.screen_report(index),
            work: completion.work,
            choices: completion.choices,
            reasoning: completion.reasoning,
            threads: lane.threads,
            tokens: completion.ids.len(),
            ids: if is_local { completion.ids } else { Vec::new() },
            text: completion.text,
            stop: completion.stop,
            ttft_ms: timing.ttft_ms,
            decode_tokens_per_s: timing.decode_tokens_per_s.filter(|_| !lane.picks_answers()),
            messages_per_s: timing.decode_tokens_per_s.filter(|_| lane.picks_answers()),
            lens: self.lens_report(index),
        })
    }

    /// Of a lane that screens.
    pub fn screen_report(&self, index: usize) -> Option<ScreenReport> {
        let lane = &self.lanes[index];
        let predictions = &self.lens.as_ref()?.predictions[index];
        Some(ScreenReport {
            bytes: lane.screen_bytes?,
            unscreened_tokens_per_s: lane.unscreened()?.decode_tokens_per_s,
            steps: predictions.tokens,
            changed_steps: predictions.changed_by_screen?,
        })
    }

    /// The reference has none.
    fn lens_report(&self, lane: usize) -> Option<LensReport> {
        let reading = &self.lens.as_ref()?.predictions[lane];
        (lane != self.lineup.reference).then(|| LensReport {
            tokens: reading.tokens,
            mean_kl: reading.divergence.map(|found| found.mean_kl.value),
            top1_agreement: reading.divergence.map(|found| found.same_top.value),
            first_divergence: self.parting(lane),
            same_weights: self.has_same_weights(lane),
        })
    }
}
