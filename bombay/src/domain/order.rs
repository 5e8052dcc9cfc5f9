//! The two numbers that order events: a version within one stream, and a position in the whole log.

use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

macro_rules! counter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(u64);

        impl $name {
            /// The value that comes before the first event.
            pub const ZERO: Self = Self(0);

            /// Wraps a plain number.
            pub const fn new(number: u64) -> Self {
                Self(number)
            }

            /// The plain number.
            pub const fn get(self) -> u64 {
                self.0
            }

            pub(crate) const fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

counter! {
    /// An event's place in its own stream. Versions start at 1 and step by 1.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// library.ask(&Barcode(1), Shelve).await?;
    /// let other = library.ask(&Barcode(2), Shelve).await?;
    /// assert_eq!(other.version(), bombay::Version::new(1)); // It is the first event of this book,
    /// assert!(other.position() > bombay::Position::new(1)); // but not of the log.
    /// # Ok(()) }
    /// ```
    Version
}

counter! {
    /// An event's place in the whole log. A later event has a higher position, but some numbers may be skipped.
    ///
    /// See [`Version`] for an example.
    Position
}

#[cfg(feature = "engine")]
impl Position {
    pub(crate) const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

/// Names one life of a shared store. It changes whenever the stored data may have been replaced, as by a restore, a
/// failover or a restart of the server. What was read in one incarnation must not decide a commit in another.
#[cfg(feature = "engine")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Incarnation(pub(crate) i64);
