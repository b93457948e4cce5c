//! Where a lane's error comes from.

use std::sync::Arc;

use photofinish_protocol::Precision;
use photofinish_protocol::lens::Blame;

use crate::state::lens::Lens;

#[derive(Clone, PartialEq)]
pub struct Dissection {
    pub lane: usize,
    pub precision: Precision,
    /// Whose text it measures on.
    pub lens: Arc<Lens>,
    /// The f32 lane that measures.
    pub dissector: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Blames {
    pub of: Option<Dissection>,
    pub found: Vec<Blame>,
}
