//! What the app knows, as plain values. Nothing here touches the browser.

pub mod form;
pub mod lane;
pub mod lens;
pub mod lineup;
pub mod link;
pub mod offer;
pub mod race;
pub mod record;
pub mod start;
pub mod verdict;
