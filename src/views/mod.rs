//! The page's components.

mod app;
mod console;
mod controls;
mod lane;
mod model_line;
mod quality;
mod settings;
mod status;
mod track;

pub use app::App;
