//! Indexes and lists: the guarantees Q01 to Q08.

mod indexes;
#[cfg(feature = "service")]
mod lists;
#[cfg(feature = "service")]
mod live;
#[cfg(feature = "service")]
pub mod screen;
pub mod tasks;
#[cfg(feature = "service")]
mod windows;
