//! The schema compiler as a module of its own, which `www/worker/schemas.js` loads into a lane's
//! worker.

use photofinish_protocol::SchemaCompiler;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Compiler(photofinish_schema::Compiler);

#[wasm_bindgen]
impl Compiler {
    pub fn open(tokenizer: &str, rows: usize) -> Result<Self, String> {
        photofinish_schema::Compiler::new(tokenizer, rows).map(Self)
    }

    pub fn compile(&self, schema: &str) -> Result<Grammar, String> {
        self.0.compile(schema).map(Grammar)
    }
}

#[wasm_bindgen(js_name = faultIn)]
pub fn fault_in(schema: &str, answer: &str) -> Result<Option<String>, String> {
    photofinish_schema::fault_in(schema, answer)
}

#[wasm_bindgen]
pub struct Grammar(Box<dyn photofinish_protocol::Grammar>);

#[wasm_bindgen]
impl Grammar {
    pub fn allowed(&mut self) -> Result<Vec<u32>, String> {
        self.0.allowed()
    }

    pub fn advance(&mut self, id: u32) -> Result<(), String> {
        self.0.advance(id)
    }

    pub fn fork(&self) -> Self {
        Self(self.0.fork())
    }
}

fn main() {}
