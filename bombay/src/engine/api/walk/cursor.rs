//! A position in an order of rows, as text. The texts of one order sort as its rows do.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::domain::key_range::Direction;
use crate::engine::consumer::projection::catalog::Catalog;

/// No position is longer than this, as text.
const MAX_CURSOR_BYTES: usize = 8 << 10;
/// Ends the text of a descending order. It sorts after every hex digit, so a position comes after those that extend it.
const DESCENDING_END: &str = "z";
/// Starts a [`Cursor`] that leads backwards.
const BACKWARDS: &str = "-";

/// The place at which the next or previous [`Page`](crate::Page) begins. Its text can be put into a URL, and
/// `Cursor::from` takes it back.
///
/// It names a place in the order and no row, so it stays valid while rows come and go.
///
/// See [`ViewQuery`](crate::ViewQuery) for an example.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(String);

impl Cursor {
    pub(crate) fn new(order: Order, position: &[u8], is_backwards: bool) -> Self {
        Self([if is_backwards { BACKWARDS } else { "" }, &order.cursor(position)].concat())
    }

    /// The position, and whether the cursor leads backwards.
    pub(crate) fn read(&self, order: Order) -> Result<(Vec<u8>, bool), Error> {
        let backwards = self.0.strip_prefix(BACKWARDS);
        Ok((order.position(backwards.unwrap_or(&self.0))?, backwards.is_some()))
    }
}

impl Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Any text is taken. One that is no cursor of its query fails when the page is read.
impl From<String> for Cursor {
    fn from(text: String) -> Self {
        Self(text)
    }
}

/// The parts that rows are sorted by, and the direction. A cursor starts with a hash of those, so that it is not taken
/// for a position in another order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Order {
    tag: [u8; 3],
    pub(crate) direction: Direction,
}

impl Order {
    pub(crate) fn new(catalog: &Catalog, parts: &[usize], direction: Direction) -> Self {
        Self { tag: *catalog.id_of(parts).bytes().last_chunk().unwrap_or(&[0; 3]), direction }
    }

    fn oriented(self, position: &[u8]) -> impl Iterator<Item = u8> {
        position.iter().map(move |byte| if self.direction == Direction::Ascending { *byte } else { !byte })
    }

    fn end(self) -> &'static str {
        if self.direction == Direction::Ascending { "" } else { DESCENDING_END }
    }

    pub(crate) fn cursor(self, position: &[u8]) -> String {
        hex::encode(Vec::from_iter(self.tag.into_iter().chain(self.oriented(position)))) + self.end()
    }

    pub(crate) fn position(self, cursor: &str) -> Result<Vec<u8>, Error> {
        let digits = cursor.strip_suffix(self.end()).filter(|digits| digits.len() <= MAX_CURSOR_BYTES);
        let bytes = digits.and_then(|digits| hex::decode(digits).ok());
        let position = bytes.and_then(|bytes| Some(self.oriented(bytes.strip_prefix(&self.tag)?).collect()));
        position.ok_or_else(|| Error::Invalid("the cursor is none of this order; begin again at the first page".into()))
    }
}
