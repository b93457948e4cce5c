//! The page's end of a worker that makes a file or a student. It takes the lanes' place in memory.

use std::rc::Rc;

use futures::StreamExt;
use futures::channel::mpsc::unbounded;
use futures::future::join;
use js_sys::Array;
use photofinish_protocol::making::{News, Order};
use photofinish_protocol::{BackendKind, Failure, ModelSource, Precision, Reply, Request, Strategy};
use wasm_bindgen::prelude::*;
use web_sys::{File, Worker};

use super::lane_worker::LaneWorker;
use super::{Interruption, LaneSet};
use crate::figures;
use crate::state::memory::WORKER_BYTES;

#[wasm_bindgen(raw_module = "./embed/start-maker.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = startMaker)]
    fn start_maker(trains: bool) -> Result<Worker, JsValue>;
}

/// It stays after its job, so that it can go on from what it has measured.
pub struct Maker {
    pub worker: LaneWorker,
    source: ModelSource,
}

impl LaneSet<'_> {
    /// Has a worker carry out the order on the first lane's model. `on_news` gets each piece of news with its files.
    pub async fn make(&self, order: &Order, on_news: &dyn Fn(News, Vec<File>)) -> Result<(), Interruption> {
        self.runner.go_on()?;
        let slot = &self.runner.pool.maker;
        let is_kept = matches!(order, Order::File { .. });
        let earlier = slot.borrow().clone().filter(|maker| is_kept && maker.source == self.lineup.lanes[0].source);
        let made = async {
            let maker = match earlier {
                Some(maker) => maker,
                None => self.open_maker(order).await?,
            };
            let (sender, mut arrays) = unbounded();
            maker.worker.on_array.replace(Some(Box::new(move |array| _ = sender.unbounded_send(array))));
            let ask = async {
                let request = Request::Make(serde_json::to_string(order).unwrap_or_default());
                let outcome = maker.worker.ask(&request, |news| self.hear(0, news)).await;
                maker.worker.on_array.take();
                outcome
            };
            let listen = async {
                while let Some(array) = arrays.next().await {
                    let array: Array = array;
                    if let Ok(news) = serde_wasm_bindgen::from_value(array.shift()) {
                        on_news(news, array.iter().map(JsCast::unchecked_into).collect());
                    }
                }
            };
            let outcome = join(ask, listen).await.0;
            // After a size that it refuses, it still has its measurements.
            let is_sound = matches!(outcome, Ok(_) | Err(Interruption::Failed(Failure::Input(_))));
            Ok((is_kept && is_sound, outcome))
        };
        let (stays, outcome) = made.await.unwrap_or_else(|interruption| (false, Err(interruption)));
        slot.borrow_mut().take_if(|_| !stays);
        outcome.map(drop)
    }

    async fn open_maker(&self, order: &Order) -> Result<Rc<Maker>, Interruption> {
        let (source, trains) = (self.lineup.lanes[0].source.clone(), matches!(order, Order::Train { .. }));
        let worker = LaneWorker::over(start_maker(trains), if trains { BackendKind::Gpu } else { BackendKind::Cpu })?;
        let maker = Rc::new(Maker { worker, source: source.clone() });
        self.runner.pool.maker.replace(Some(maker.clone()));
        maker.worker.ready().await?;
        // A student is trained from the teacher that its start was made of.
        if !trains {
            maker.worker.ask(&Request::Update(source.clone().into()), |news| self.hear(0, news)).await?;
        }
        let request = Request::Open {
            source: source.into(),
            precision: Precision::F32,
            strategy: Strategy::Plain,
            partner: None,
        };
        let Reply::Opened(outline) = maker.worker.ask(&request, |news| self.hear(0, news)).await? else {
            return Err(Interruption::out_of_turn());
        };
        // Beside the model in f32, the worker holds what it makes of it. Training has as much again on the GPU.
        let (own, title) = (outline.peak_bytes * 5 / 2, &maker.source.title);
        if own > WORKER_BYTES {
            let (size, most) = (figures::bytes(own), figures::bytes(WORKER_BYTES));
            return Err(Interruption::Failed(Failure::Input(format!(
                "This would need about {size} of memory for {title}, estimated from its sizes, and a browser gives a worker at \
                 most {most}. Choose a smaller model, or use the command."
            ))));
        }
        self.check_needed(if trains { 2 * own } else { own }).map(|()| maker)
    }
}
