//! Tools for testing a domain and its bus.

mod clock;

pub use self::clock::TestClock;
