//! Live views. A *window* is the part of a projection's rows that a request selects, read once or kept up to date.
//!
//! A projection's [`feed`] says which keys changed. One task for each [`window`] reads and renders those rows into a
//! [`window_state`]. Each subscription has a [`session`], which takes its messages from that state at its own pace.

pub(super) mod feed;
pub(super) mod keys;
pub(super) mod options;
pub(super) mod reader;
pub(super) mod session;
pub(super) mod streams;
pub(super) mod view;
pub(super) mod window;
pub(super) mod window_state;
