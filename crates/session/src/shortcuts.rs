//! Gives a loaded lane its screen, and the precision of its keys and values.

use photofinish_engine::screen::{self, Outcome, Screen, Sketch};
use photofinish_engine::{Backend, Error, KvPrecision, Lane, Precision};

use crate::{Session, Source};

/// Up to this context, keys and values are too few beside the weights for 16 bits to gain.
const SHORT_CONTEXT: usize = 2048;
/// A lane takes the first that its backend has.
const USUAL_KV: [KvPrecision; 2] = [KvPrecision::Int16, KvPrecision::F16];

impl<S: Source> Session<S> {
    /// `precision` is what the lane really runs in. One that is not quantized stays exact unless
    /// it is asked.
    pub(crate) async fn take_shortcuts<B: Backend>(
        &self,
        lane: &mut Lane<B>,
        precision: Precision,
    ) -> Result<(), Error> {
        let is_fast = precision.is_quantized() && lane.backend.spec().encoder.is_none();
        let can_screen = self.can_screen && lane.backend.projection().is_some();
        let screen = match self.shortcuts.screen {
            Some(true) if can_screen => self.screen_for(lane, true).await?,
            None if can_screen && is_fast => self.screen_for(lane, false).await?,
            _ => None,
        };
        lane.set_screen(screen);
        if self.shortcuts.screen == Some(true) && !lane.is_screened() {
            S::tell(NO_SCREEN.into());
        }

        let is_long = lane.backend.sizes().context > SHORT_CONTEXT;
        let backend = &mut lane.backend;
        match self.shortcuts.kv {
            None if is_fast && is_long => _ = USUAL_KV.into_iter().any(|kv| backend.set_kv(kv)),
            None | Some(KvPrecision::F32) => {}
            Some(kv) if backend.set_kv(kv) => {}
            Some(kv) => S::tell(format!(
                "This backend has no kv={kv}, so it keeps its keys and values in f32."
            )),
        }
        Ok(())
    }

    /// Unless it `is_asked` for, only one that has passed its check. The outcome is kept, and a
    /// failure as no bytes.
    async fn screen_for<B: Backend>(
        &self,
        lane: &mut Lane<B>,
        is_asked: bool,
    ) -> Result<Option<Screen>, Error> {
        if !screen::is_worth_trying(&mut lane.backend).await? {
            let made = if is_asked {
                lane.make_screen().await?
            } else {
                None
            };
            return Ok(made.map(|outcome| outcome.screen));
        }
        let files = &self.model.files;
        let sizes = lane.backend.sizes();
        let key = format!("{}-{}", screen::VERSION, lane.fingerprint().await?);
        if let Some(kept) = files.recall_screen(&key).await {
            match Sketch::from_bytes(&kept, sizes) {
                Some(sketch) => return Ok(Some(Screen::new(sketch, sizes.vocabulary))),
                None if kept.is_empty() && !is_asked => return Ok(None),
                None => {}
            }
        }
        let Some(Outcome { screen, has_passed }) = lane.make_screen().await? else {
            return Ok(None);
        };
        let bytes = if has_passed {
            screen.to_bytes()
        } else {
            Vec::new()
        };
        files.keep_screen(&key, bytes).await;
        Ok((has_passed || is_asked).then_some(screen))
    }
}

const NO_SCREEN: &str = "screen=on has no effect here. Only a lane that writes token by token, \
                         on the CPU or the GPU, screens its vocabulary.";
