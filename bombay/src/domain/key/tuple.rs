//! Keys with several parts. Each part but the last is escaped and ended, so that the bytes sort as the tuples do.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{Key, bytes_of};

/// A key that is a `K`, or a tuple whose first part is one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not start with the partition key `{K}`",
    label = "is neither `{K}` nor a tuple whose first part is `{K}`",
    note = "every row's key must start with it; so must an aggregate's id, unless its `#[on]` has `correlate = f`"
)]
pub trait StartsWith<K> {
    /// The key itself, or its first part.
    fn start(&self) -> &K;
}

#[diagnostic::do_not_recommend]
impl<K> StartsWith<K> for K {
    fn start(&self) -> &K {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<K, B> StartsWith<K> for (K, B) {
    fn start(&self) -> &K {
        &self.0
    }
}

#[diagnostic::do_not_recommend]
impl<K, B, C> StartsWith<K> for (K, B, C) {
    fn start(&self) -> &K {
        &self.0
    }
}

/// What ends a part. No escaped value has it inside.
const END: [u8; 2] = [0, 0];

/// Appends `value`, with each zero byte written `00 FF`.
pub(crate) fn escape(value: &[u8], bytes: &mut Vec<u8>) {
    bytes.extend(value.iter().flat_map(|byte| [Some(*byte), (*byte == 0).then_some(0xFF)]).flatten());
}

/// Appends `value` as a part that others follow.
pub(crate) fn push_part(value: &[u8], bytes: &mut Vec<u8>) {
    escape(value, bytes);
    bytes.extend(END);
}

/// The length of the part that `bytes` starts with, its end included.
pub(crate) fn part_length(bytes: &[u8]) -> Option<usize> {
    bytes.windows(END.len()).position(|pair| pair == END).map(|start| start + END.len())
}

/// Any key of this type, to stand beside the examples of another part.
fn filler<K: Key>() -> Option<K> {
    K::__examples().pop().or_else(|| K::parse("1")).or_else(|| K::read(&[1; 16])).or_else(|| K::parse("1/1"))
}

/// In a pair's text, a `/` separates the two parts. A `%` or `/` inside the first part is written `%25` or `%2F`.
impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, bytes: &mut Vec<u8>) {
        push_part(&bytes_of(&self.0), bytes);
        self.1.write(bytes);
    }

    fn read(mut bytes: &[u8]) -> Option<Self> {
        let mut first = Vec::new();
        loop {
            match bytes {
                [0, 0, second @ ..] => return Some((A::read(&first)?, B::read(second)?)),
                [byte @ 0, 0xFF, rest @ ..] | [byte @ 1..=0xFF, rest @ ..] => {
                    first.push(*byte);
                    bytes = rest;
                }
                _ => return None,
            }
        }
    }

    fn text(&self) -> String {
        format!("{}/{}", self.0.text().replace('%', "%25").replace('/', "%2F"), self.1.text())
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, second) = text.split_once('/')?;
        Some((A::parse(&first.replace("%2F", "/").replace("%25", "%"))?, B::parse(second)?))
    }

    fn __examples() -> Vec<Self> {
        let firsts = A::__examples().into_iter().filter_map(|first| Some((first, filler()?)));
        firsts.chain(B::__examples().into_iter().filter_map(|second| Some((filler()?, second)))).collect()
    }
}

impl<A: Key, B: Key, C: Key> Key for (A, B, C) {
    fn write(&self, bytes: &mut Vec<u8>) {
        let (a, b, c) = self.clone();
        (a, (b, c)).write(bytes);
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        <(A, (B, C))>::read(bytes).map(|(a, (b, c))| (a, b, c))
    }

    fn text(&self) -> String {
        let (a, b, c) = self.clone();
        (a, (b, c)).text()
    }

    fn parse(text: &str) -> Option<Self> {
        <(A, (B, C))>::parse(text).map(|(a, (b, c))| (a, b, c))
    }

    fn __examples() -> Vec<Self> {
        <(A, (B, C))>::__examples().into_iter().map(|(a, (b, c))| (a, b, c)).collect()
    }
}
