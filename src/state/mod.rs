//! What the app knows of its jobs, as plain values.

pub mod findings;
pub mod gist;
pub mod headline;
pub mod lane;
pub mod lens;
pub mod offer;
pub mod outcomes;
pub mod race;
pub mod record;
pub mod verdict;
