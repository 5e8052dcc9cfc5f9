//! Support for `#[derive(Msg)]`: the types that store a variant inline or boxed, and the compile-time size checks.

use alloc::boxed::Box;

use crate::signal::Signal;

/// The most bytes that a variant's fields may take without being boxed, unless the enum sets `#[msg(budget = ..)]`.
pub const DEFAULT_BUDGET: usize = 64;

/// Selects the [`Store`] impl that boxes a variant's fields if `BOXED` is true, and keeps them inline otherwise.
pub struct Pick<const BOXED: bool>;

/// Stores a variant's fields in a mailbox slot, either inline or boxed.
pub trait Store<Fields> {
    /// The stored form of the fields: `Fields` or `Box<Fields>`.
    type Repr;
    /// Stores the fields.
    fn put(fields: Fields) -> Self::Repr;
    /// Returns the stored fields.
    fn take(repr: Self::Repr) -> Fields;
}

impl<Fields> Store<Fields> for Pick<false> {
    type Repr = Fields;

    #[inline(always)]
    fn put(fields: Fields) -> Fields {
        fields
    }

    #[inline(always)]
    fn take(repr: Fields) -> Fields {
        repr
    }
}

impl<Fields> Store<Fields> for Pick<true> {
    type Repr = Box<Fields>;

    #[inline]
    fn put(fields: Fields) -> Box<Fields> {
        Box::new(fields)
    }

    #[inline]
    fn take(repr: Box<Fields>) -> Fields {
        *repr
    }
}

/// A variant's fields as a mailbox stores them, boxed if `BOXED` is true. `BOXED` is part of the type, so generated
/// code need not repeat it at each use.
pub struct Kept<const BOXED: bool, Fields>(<Pick<BOXED> as Store<Fields>>::Repr)
where
    Pick<BOXED>: Store<Fields>;

impl<const BOXED: bool, Fields> Kept<BOXED, Fields>
where
    Pick<BOXED>: Store<Fields>,
{
    /// Stores the fields.
    #[inline(always)]
    pub fn put(fields: Fields) -> Self {
        Self(Pick::<BOXED>::put(fields))
    }

    /// Returns the stored fields.
    #[inline(always)]
    pub fn take(self) -> Fields {
        Pick::<BOXED>::take(self.0)
    }
}

/// Fails the build if a variant of a `#[msg(strict)]` enum takes more than `budget` bytes.
#[track_caller]
pub const fn check_variant(name: &str, bytes: usize, budget: usize) {
    if bytes > budget {
        let advice = "-byte slot budget; box its large field or raise `#[msg(budget = ..)]`";
        Text::new().push("`").push(name).push("` is ").over(bytes, budget).push(advice).fail();
    }
}

/// Returns true, or fails the build if a mailbox's `Signal<Slot>` is larger than `bound`. By default the bound is the
/// budget plus two enum tags: the slot's and the signal's.
///
/// It reports nothing if any of `variants_fit` is false, because `check_variant` reports that variant.
#[track_caller]
pub const fn signal_fits<Slot>(name: &str, budget: usize, bound: Option<usize>, mut variants_fit: &[bool]) -> bool {
    while let [true, rest @ ..] = variants_fit {
        variants_fit = rest;
    }
    let (bytes, tag) = (size_of::<Signal<Slot>>(), align_of::<Signal<Slot>>());
    let bound = match bound {
        Some(bound) => bound,
        None => (budget.saturating_add(tag - 1) / tag).saturating_add(2).saturating_mul(tag),
    };
    if bytes > bound && variants_fit.is_empty() {
        let advice = "-byte bound; mark its largest variant `#[msg(boxed)]` or raise `#[msg(slot = ..)]`";
        let text = Text::new().push("the mailbox slot of `").push(name).push("` is ");
        text.over(bytes, bound).push(advice).fail();
    }
    true
}

/// An error message that is built in a constant, where `format!` cannot run. It is cut off at 512 bytes.
struct Text {
    bytes: [u8; 512],
    len: usize,
}

impl Text {
    const fn new() -> Self {
        Self { bytes: [0; 512], len: 0 }
    }

    const fn byte(mut self, byte: u8) -> Self {
        if self.len < self.bytes.len() {
            self.bytes[self.len] = byte;
            self.len += 1;
        }
        self
    }

    const fn push(mut self, text: &str) -> Self {
        let mut rest = text.as_bytes();
        while let [first, tail @ ..] = rest {
            self = self.byte(*first);
            rest = tail;
        }
        self
    }

    const fn number(self, number: usize) -> Self {
        let head = if number < 10 { self } else { self.number(number / 10) };
        head.byte(b'0' + (number % 10) as u8)
    }

    const fn over(self, bytes: usize, bound: usize) -> Self {
        self.number(bytes).push(" bytes, over the ").number(bound)
    }

    #[track_caller]
    const fn fail(&self) -> ! {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => panic!("{}", text),
            Err(_) => panic!("a message is too large for its mailbox slot"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "`Order::Import` is 4096 bytes, over the 64-byte slot budget; box its large field")]
    fn m04_a_strict_variant_over_its_budget_is_named_with_its_size() {
        check_variant("Order::Fits", 64, 64);
        check_variant("Order::Import", 4096, 64);
    }

    #[test]
    fn numbers_are_spelled_out_and_a_long_text_is_cut() {
        let text = Text::new().number(9).number(10).number(100);
        assert_eq!(&text.bytes[..text.len], b"910100");
        assert_eq!(text.push(&"x".repeat(600)).len, 512);
    }

    #[test]
    #[should_panic(expected = "the mailbox slot of `Order` is 88 bytes, over the 80-byte bound")]
    fn m04_a_slot_may_take_the_budget_and_two_tags() {
        assert!(signal_fits::<[u64; 9]>("Fits", 64, None, &[]));
        signal_fits::<[u64; 10]>("Order", 64, None, &[]);
    }
}
