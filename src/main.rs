//! The Photofinish page. It draws the race and talks to the workers, which do all the inference.

mod device_files;
mod figures;
mod form;
mod inventory;
mod lane;
mod lane_worker;
mod lens;
mod lineup;
mod processor;
mod race;
mod runner;
mod start;
mod verdict;
mod views;

fn main() {
    if let Some(placeholder) = leptos::prelude::document().get_element_by_id("starting") {
        placeholder.remove();
    }
    leptos::mount::mount_to_body(views::App);
}
