//! Views and lists, read once or live. A *window* is the part of a projection's rows that a request selects.
//!
//! A [`request`] is narrowed to its principal's rights by its [`view`], given an index by [`plan`], and read by a
//! [`reader`]. To keep it live, a projection's [`feed`] tells the [`watchers`] which keys changed. One task for each
//! [`window`] reads those rows into a [`window_state`]. Each subscription has a [`session`], which takes its messages from
//! that state at its own pace.

mod examine;
pub(super) mod feed;
pub(super) mod keys;
mod lens;
pub(super) mod locations;
pub(super) mod options;
mod pass;
mod plan;
pub(super) mod reader;
mod related;
pub(super) mod request;
mod retry;
pub(super) mod rows;
pub(super) mod session;
mod sorted;
pub(super) mod streams;
pub(super) mod subset;
pub(super) mod tenant_rows;
mod total;
pub(super) mod view;
pub(super) mod watchers;
pub(super) mod window;
pub(super) mod window_state;
