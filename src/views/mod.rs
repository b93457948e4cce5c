//! The components of the page and the widget, which the labs are made of too.

mod answers;
mod app;
mod benchmark;
mod blame;
pub mod chat;
mod clicks;
pub mod composer;
pub mod console;
pub mod controls;
mod figures_table;
mod inspector;
mod kl_chart;
mod lane;
pub mod lane_rows;
pub mod later;
pub mod made;
pub mod model_line;
pub mod navigation;
mod picker;
mod plot;
mod quality;
pub mod remote;
mod results;
pub mod scatter;
mod scores;
pub mod settings;
mod sharing;
pub mod status;
mod stored;
pub mod table;
pub mod test_set;
pub mod track;
mod widget;

pub use app::App;
pub use widget::Widget;
