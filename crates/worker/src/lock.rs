//! A Web Lock, so that lanes and tabs that want the same file download it once.

use js_sys::{Function, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::port::scope;

#[wasm_bindgen]
extern "C" {
    type LockManager;

    #[wasm_bindgen(method, catch)]
    fn request(this: &LockManager, name: &str, holder: &JsValue) -> Result<Promise, JsValue>;
}

/// Held until it is dropped, or until the worker ends.
pub struct Lock {
    release: Function,
}

impl Lock {
    /// `None` where the browser has no locks or refuses them. Each lane then looks after itself.
    pub async fn take(name: &str) -> Option<Self> {
        let locks = Reflect::get(&scope().navigator(), &"locks".into())
            .ok()
            .filter(JsValue::is_object)?;
        let mut release = None;
        let held = Promise::new(&mut |resolve, _| release = Some(resolve));
        // It is made first, so that a wait that is given up lets go of the lock too.
        let lock = Self { release: release? };
        let mut grant = None;
        let granted = Promise::new(&mut |resolve, _| grant = Some(resolve));
        let grant = grant?;
        let holder = Closure::once_into_js(move || {
            let _ = grant.call0(&JsValue::NULL);
            held
        });
        let refused = locks
            .unchecked_ref::<LockManager>()
            .request(name, &holder)
            .ok()?;
        JsFuture::from(Promise::race(&js_sys::Array::of2(&granted, &refused)))
            .await
            .ok()?;
        Some(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.release.call0(&JsValue::NULL);
    }
}
