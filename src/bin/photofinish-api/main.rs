//! The JavaScript API's module. It reads options as the page reads its form, and loads lanes with
//! the page's client.
//!
//! It is a module of its own, so that an app ships no page. It also runs in a worker and in
//! Node.js. `www/photofinish-api.d.ts` has the types of what it exports.

mod errors;
mod lane;
mod loader;
mod options;
mod stored;

fn main() {}
