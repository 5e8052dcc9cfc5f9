//! Each enum is written in a way that the derive could get wrong, and goes through its slot.

#![deny(warnings)]
#![allow(non_camel_case_types)]

use std::fmt::Debug;

use bombay::Msg;

#[derive(Msg, Clone, Debug, PartialEq)]
enum Generic<'a, T: Clone, const N: usize = 2>
where
    Self: Sized,
    T: 'a,
{
    Borrowed(&'a T),
    #[msg(boxed)]
    Many([T; N]),
    Large([u8; 100]),
}

#[derive(Msg, Clone, Debug, PartialEq)]
pub(crate) enum Tree {
    /// Documented.
    r#loop {
        r#in: Vec<Self>,
    },
    Both(Box<Self>, Box<Tree>),
    #[cfg(false)]
    Absent(Nowhere),
    Partly(#[cfg(false)] Nowhere, u8),
}

#[derive(Msg)]
pub enum Empty {}

macro_rules! message {
    ($visibility:vis $name:ident, $budget:expr, $field:ty) => {
        #[derive(Msg, Clone, Debug, PartialEq)]
        #[msg(budget = $budget, strict)]
        $visibility enum $name {
            Only($field),
        }
    };
}
message!(pub Made, 2 * 64, [u8; 128]);

fn survives<M: Msg + Clone + Debug + PartialEq>(message: M) {
    assert_eq!(M::unpack(message.clone().pack()), message);
}

fn boxed<M: Msg>() -> Vec<(&'static str, bool)> {
    M::VARIANTS.iter().map(|variant| (variant.name, variant.boxed)).collect()
}

fn main() {
    let text = String::from("borrowed");
    survives(Generic::<_, 2>::Borrowed(&text));
    survives(Generic::Many([1, 2, 3]));
    survives(Generic::<u8>::Large([7; 100]));
    assert_eq!(boxed::<Generic<u8>>(), [("Borrowed", false), ("Many", true), ("Large", true)]);

    let leaf = Box::new(Tree::Partly(1));
    survives(Tree::r#loop { r#in: vec![Tree::Both(leaf.clone(), leaf)] });
    assert_eq!(boxed::<Tree>(), [("loop", false), ("Both", false), ("Partly", false)]);

    assert_eq!(boxed::<Empty>(), []);
    survives(Made::Only([9; 128]));

    let print = shop::TillMsg::VARIANTS[2];
    assert_eq!((print.name, print.bytes, print.boxed), ("Print", 4096, true));
    assert!(size_of::<<shop::TillMsg as Msg>::Slot>() <= 32);
}
