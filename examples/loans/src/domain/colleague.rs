//! The bank's officers, as its staff directory offers them.

use serde::{Deserialize, Serialize};

use super::officer::OfficerId;

// ANCHOR: mirror
#[bombay::mirror(name = "colleague", key = OfficerId, from = "staff", offer = "officers")]
#[derive(Serialize, Deserialize)]
pub struct Colleague {
    pub name: String,
    pub is_active: bool,
}
// ANCHOR_END: mirror
