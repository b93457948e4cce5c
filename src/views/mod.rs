//! The components of the page and the widget.

mod app;
mod benchmark;
mod blame;
mod chat;
mod composer;
mod console;
mod controls;
mod figures_table;
mod inspector;
mod lab;
mod lane;
mod later;
mod model_line;
mod plot;
mod quality;
mod remote;
mod results;
mod settings;
mod status;
mod test_set;
mod track;
mod widget;

pub use app::App;
pub use console::{Console, Setting};
pub use lab::Lab;
pub use test_set::read_tasks;
pub use widget::Widget;
