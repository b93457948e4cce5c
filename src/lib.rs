//! What the page and the planner of the JavaScript API share: the form, and what they ask of the browser.

pub mod browser;
pub mod figures;
pub mod state;
