//! What the page asks of the browser: its address, its files, its history of races and the models
//! that it has made.

pub mod address;
pub mod clipboard;
pub mod device_files;
pub mod gists;
pub mod history;
pub mod made;
pub mod right_calls;
pub mod saved_race;
