//! Views: a page through an index, what indexes cost a projection, and what live windows cost an event.

mod domain;
pub mod indexes;
pub mod live;
pub mod page;
mod service;
