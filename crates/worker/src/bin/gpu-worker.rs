//! The worker of a GPU lane.

use js_sys::{Function, Reflect};
use wasm_bindgen::prelude::*;

fn main() -> Result<(), JsValue> {
    // `build.rs` says why these are run by hand.
    let constructors: Function = Reflect::get(&wasm_bindgen::exports(), &"__wasm_call_ctors".into())?.dyn_into()?;
    constructors.call0(&JsValue::NULL)?;
    photofinish_worker::serve(photofinish_gpu::GpuDevice::open);
    Ok(())
}
