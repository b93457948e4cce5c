//! Has a worker make a file or a student. It takes the lanes' place in memory.

use std::rc::Rc;

use photofinish_protocol::making::{Milestone, Order};
use photofinish_protocol::requests::{Make, Open, Update};
use photofinish_protocol::{BackendKind, FailureCode, Precision, Strategy, figures};
use wasm_bindgen::prelude::*;
use web_sys::File;

use crate::device::memory::WORKER_BYTES;
use crate::pool::Maker;
use crate::worker::Worker;
use crate::{Interruption, Lanes};

#[wasm_bindgen(raw_module = "./embed/start-maker.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = startMaker)]
    fn start_maker(trains: bool) -> Result<web_sys::Worker, JsValue>;
}

impl Lanes<'_> {
    /// Carries out the order on the first lane's model. `on_milestone` gets each with its files.
    pub async fn make(
        &self,
        order: Order,
        on_milestone: &dyn Fn(Milestone, Vec<File>),
    ) -> Result<(), Interruption> {
        self.context.go_on()?;
        let slot = &self.context.pool.maker;
        let keeps_measurements = matches!(order, Order::File { .. });
        let earlier = slot
            .borrow()
            .clone()
            .filter(|maker| keeps_measurements && maker.source == self.lineup.lanes[0].source);
        let maker = match earlier {
            Some(maker) => maker,
            None => self
                .open_maker(&order)
                .await
                .inspect_err(|_| drop(slot.take()))?,
        };
        let on_news = |news| self.context.tell_news(0, news);
        let outcome = maker
            .worker
            .ask_for_milestones(Make(order), &on_news, on_milestone)
            .await;
        // After a size that it refuses, it still has its measurements.
        let is_sound = match &outcome {
            Err(Interruption::Failed(failure)) => failure.code == FailureCode::Input,
            other => other.is_ok(),
        };
        if !(keeps_measurements && is_sound) {
            slot.take();
        }
        outcome
    }

    async fn open_maker(&self, order: &Order) -> Result<Rc<Maker>, Interruption> {
        let source = Box::new(self.lineup.lanes[0].source.clone());
        let trains = order.needs_gpu();
        let backend = if trains {
            BackendKind::Gpu
        } else {
            BackendKind::Cpu
        };
        let maker = Rc::new(Maker {
            worker: Worker::over(start_maker(trains), backend)?,
            source: *source.clone(),
        });
        self.context.pool.maker.replace(Some(maker.clone()));
        maker.worker.ready().await?;
        let on_news = |news| self.context.tell_news(0, news);
        // A student is trained from the teacher that its start was made of.
        if !trains {
            maker.worker.ask(Update(source.clone()), &on_news).await?;
        }
        let request = Open {
            source,
            precision: Precision::F32,
            strategy: Strategy::Plain,
            shortcuts: Default::default(),
            partner: None,
            is_comparison: false,
        };
        let outline = maker.worker.ask(request, &on_news).await?;
        // Beside the model in f32, the worker holds what it makes of it. Training has as much again
        // on the GPU.
        let needed = outline.peak_bytes * 5 / 2;
        check_worker_memory(needed, &maker.source.title)?;
        self.check_shortage(if trains { 2 * needed } else { needed })?;
        Ok(maker)
    }
}

fn check_worker_memory(needed: u64, title: &str) -> Result<(), Interruption> {
    if needed <= WORKER_BYTES {
        return Ok(());
    }
    let message = format!(
        "This would need about {} of memory for {title}, estimated from its sizes, and a browser \
         gives a worker at most {}. Choose a smaller model, or use the command.",
        figures::bytes(needed),
        figures::bytes(WORKER_BYTES),
    );
    Err(Interruption::failure(FailureCode::Input, message))
}
