//! A loaded lane. `www/embed/api.js` has its calls take turns.

use std::rc::Rc;

use js_sys::Function;
use photofinish_client::Instance;
use photofinish_client::scope::to_js;
use photofinish_protocol::requests::{Check, Generate};
use photofinish_protocol::{CompletionRequest, News};
use serde_wasm_bindgen::from_value;
use wasm_bindgen::prelude::*;

use crate::errors::thrown;

/// `on_news` catches what an app's own callbacks throw.
pub fn pass_on(on_news: &Function, news: &News) {
    _ = on_news.call1(&JsValue::NULL, &to_js(news));
}

#[wasm_bindgen]
pub struct Lane {
    instance: Rc<Instance>,
}

impl Lane {
    pub fn new(instance: Rc<Instance>) -> Self {
        Self { instance }
    }

    fn with_strategy(&self, request: JsValue) -> Result<CompletionRequest, JsValue> {
        Ok(CompletionRequest {
            strategy: self.instance.spec.strategy.clone(),
            ..from_value(request)?
        })
    }
}

#[wasm_bindgen]
impl Lane {
    #[wasm_bindgen(getter)]
    pub fn backend(&self) -> String {
        self.instance.backend.name().into()
    }

    #[wasm_bindgen(getter)]
    pub fn model(&self) -> String {
        self.instance.spec.source.id.clone()
    }

    #[wasm_bindgen(getter, js_name = taskTokens)]
    pub fn task_tokens(&self) -> Option<usize> {
        self.instance.outline().task?.max_tokens
    }

    pub async fn check(&self, request: JsValue, on_news: Function) -> Result<(), JsValue> {
        let request = Check(self.with_strategy(request)?);
        self.instance
            .ask(request, &|news| pass_on(&on_news, &news))
            .await
            .map_err(thrown)
    }

    pub async fn generate(&self, request: JsValue, on_news: Function) -> Result<JsValue, JsValue> {
        let request = Generate(self.with_strategy(request)?);
        let answer = self
            .instance
            .ask(request, &|news| pass_on(&on_news, &news))
            .await
            .map_err(thrown)?;
        Ok(to_js(&answer))
    }

    /// Ends the request in progress.
    pub fn stop(&self) {
        self.instance.stop();
    }

    /// Ends the worker.
    pub fn terminate(&self) {
        self.instance.terminate();
    }
}
