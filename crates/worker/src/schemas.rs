//! Follows JSON Schemas in the module that `www/worker/schemas.js` loads.

use std::rc::Rc;

use photofinish_engine::Error;
use photofinish_protocol::{Grammar, SchemaCompiler};
use wasm_bindgen::prelude::*;

use crate::port::describe;

#[wasm_bindgen(raw_module = "./worker/schemas.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = loadSchemas)]
    async fn load_module() -> Result<(), JsValue>;

    #[wasm_bindgen(catch, js_name = openCompiler)]
    fn open_compiler(tokenizer: &str, rows: usize) -> Result<Handle, JsValue>;

    #[wasm_bindgen(catch, js_name = faultIn)]
    fn find_fault(schema: &str, answer: &str) -> Result<Option<String>, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    /// A compiler or a grammar in that module's memory.
    type Handle;

    #[wasm_bindgen(method, catch)]
    fn compile(this: &Handle, schema: &str) -> Result<Handle, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn allowed(this: &Handle) -> Result<Vec<u32>, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn advance(this: &Handle, id: u32) -> Result<(), JsValue>;

    #[wasm_bindgen(method)]
    fn fork(this: &Handle) -> Handle;

    #[wasm_bindgen(method, catch)]
    fn free(this: &Handle) -> Result<(), JsValue>;
}

struct Owned(Handle);

impl Drop for Owned {
    fn drop(&mut self) {
        // It fails only for a value that the module has trapped in.
        _ = self.0.free();
    }
}

/// The module throws its own refusals as text. Anything else is a trap.
fn refusal(thrown: JsValue) -> String {
    thrown.as_string().unwrap_or_else(|| {
        format!(
            "The schema cannot be followed ({}). Correct or simplify it.",
            describe(thrown)
        )
    })
}

pub async fn load() -> Result<(), Error> {
    let unloaded = |cause| {
        format!(
            "The code for schemas did not load ({cause}). Check the connection, then try again."
        )
    };
    load_module()
        .await
        .map_err(|thrown| Error::Storage(unloaded(describe(thrown))))
}

pub fn open(tokenizer: &str, rows: usize) -> Result<Rc<dyn SchemaCompiler>, String> {
    Ok(Rc::new(Owned(
        open_compiler(tokenizer, rows).map_err(refusal)?,
    )))
}

/// Once the module is loaded.
pub fn fault_in(schema: &str, answer: &str) -> Result<Option<String>, String> {
    find_fault(schema, answer).map_err(refusal)
}

impl SchemaCompiler for Owned {
    fn compile(&self, schema: &str) -> Result<Box<dyn Grammar>, String> {
        Ok(Box::new(Self(self.0.compile(schema).map_err(refusal)?)))
    }

    fn fault_in(&self, schema: &str, answer: &str) -> Result<Option<String>, String> {
        fault_in(schema, answer)
    }
}

impl Grammar for Owned {
    fn allowed(&mut self) -> Result<Vec<u32>, String> {
        self.0.allowed().map_err(refusal)
    }

    fn advance(&mut self, id: u32) -> Result<(), String> {
        self.0.advance(id).map_err(refusal)
    }

    fn fork(&self) -> Box<dyn Grammar> {
        Box::new(Self(self.0.fork()))
    }
}
