//! Checks that a type's current shape can read, with no loss, the data that was stored in an earlier shape.

use std::collections::BTreeSet;

use super::candidates::integer_range;
use super::sampler::Samples;
use super::{join_path, place};
use crate::domain::shape::{Fields, Shape};

/// Names the place that has changed, and the cure.
pub(super) enum Mismatch {
    Certain(String),
    /// The old data may happen to fit: a type may use less than its shape allows, or take more than it shows.
    Likely(String),
}

pub(super) struct Comparison<'a> {
    /// The places in the stored shape that were never written.
    pub(super) aliases: &'a BTreeSet<String>,
    /// What the current type makes of values in the stored shape.
    pub(super) trial: &'a dyn Fn() -> &'a Samples,
}

impl Comparison<'_> {
    pub(super) fn check(&self, path: &str, current: &Shape, stored: &Shape) -> Result<(), Mismatch> {
        match (current, stored) {
            (Shape::Option(current) | Shape::Default(current), Shape::Default(stored))
            | (Shape::Option(current), Shape::Option(stored)) => self.check(path, current, stored),
            (Shape::Option(current) | Shape::Default(current), stored) => self.check(path, current, stored),
            (Shape::Personal(current), Shape::Personal(stored)) => self.check(path, current, stored),
            (Shape::List(current), Shape::List(stored)) => self.check(&format!("{path}[]"), current, stored),
            (Shape::Map(key, value), Shape::Map(stored_key, stored_value)) => {
                self.check(&format!("{path}[key]"), key, stored_key)?;
                self.check(&format!("{path}[]"), value, stored_value)
            }
            (Shape::Tuple(current), Shape::Tuple(stored)) if current.len() == stored.len() => {
                current.iter().zip(stored).enumerate().try_for_each(|(index, (current, stored))| {
                    self.check(&join_path(path, &index.to_string()), current, stored)
                })
            }
            (Shape::Struct(current), Shape::Struct(stored)) => {
                self.check_members(path, current, stored, |path, name| {
                    format!(
                        "the field `{path}` is no longer read; after a rename, add `was = \"{name}\"` on an event's own \
                         field, or else `#[serde(alias = \"{name}\")]`"
                    )
                })?;
                self.check_new_fields(path, current, stored)
            }
            (Shape::Enum(current), Shape::Enum(stored)) => self.check_members(path, current, stored, |path, name| {
                format!("the variant `{path}` is gone; after a rename, add `#[serde(alias = \"{name}\")]`")
            }),
            // Such an enum has no values, as `Never` has none.
            (_, Shape::Enum(stored)) if stored.by_name.is_empty() => Ok(()),
            (Shape::Recursive(_), Shape::Recursive(_)) | (Shape::F64, Shape::F32) | (Shape::Text, Shape::Char) => {
                Ok(())
            }
            _ if current == stored || widens(current, stored) => Ok(()),
            _ => Err(Mismatch::Likely(format!(
                "{} was {} and is now {}; change it back",
                place(path),
                describe(stored),
                describe(current)
            ))),
        }
    }

    fn check_members(
        &self,
        path: &str,
        current: &Fields,
        stored: &Fields,
        gone: fn(&str, &str) -> String,
    ) -> Result<(), Mismatch> {
        let mut members = stored.by_name.iter().map(|(name, stored)| (name, join_path(path, name), stored));
        members.try_for_each(|(name, path, stored)| match current.by_name.get(name) {
            Some(current) => self.check(&path, current, stored),
            None if self.aliases.contains(&path) => Err(Mismatch::Likely(format!(
                "the alias `{path}` is gone, and data from before this line may have that name; put it back"
            ))),
            None => Err(Mismatch::Certain(gone(&path, name))),
        })
    }

    fn check_new_fields(&self, path: &str, current: &Fields, stored: &Fields) -> Result<(), Mismatch> {
        let is_new = |names: &&Vec<&str>| !names.iter().any(|name| stored.by_name.contains_key(*name));
        let required = current.aliases.iter().filter(is_new).filter(|names| !current.by_name[names[0]].is_optional());
        let required: Vec<_> = required.map(|names| place(&join_path(path, names[0]))).collect();
        let Some(mut field) = required.first().cloned() else { return Ok(()) };
        if current.may_hide_defaults {
            let Samples { filled, unfilled, .. } = (self.trial)();
            if filled.contains(path) {
                return Ok(());
            }
            if !unfilled.contains(path) {
                let other = unfilled.iter().find(|other| other.starts_with(path)).or(unfilled.first());
                return Err(Mismatch::Certain(format!(
                    "the lock cannot judge whether old data may lack the field {field}, since it finds no sample of {}; \
                     add a line to the lock with a value that fits there, such as {{\"try\":\"AB-1234\"}}",
                    place(other.map_or(path, String::as_str))
                )));
            }
            field = required.join(" or ");
        }
        Err(Mismatch::Certain(format!(
            "old data lacks the field {field}; make it an `Option` or give it `#[serde(default)]`"
        )))
    }
}

/// Whether both are integers and `current` covers the range of `stored`. CBOR encodes a number alike in any type.
fn widens(current: &Shape, stored: &Shape) -> bool {
    let ranges = integer_range(current).zip(integer_range(stored));
    ranges.is_some_and(|(current, stored)| current.0 <= stored.0 && current.1 >= stored.1)
}

fn describe(shape: &Shape) -> String {
    match shape {
        Shape::Option(_) | Shape::Default(_) => "optional".into(),
        Shape::Personal(_) => "personal".into(),
        Shape::List(_) => "a list".into(),
        Shape::Map(..) => "a map".into(),
        Shape::Tuple(items) => format!("a tuple of {}", items.len()),
        Shape::Struct(_) => "a struct".into(),
        Shape::Enum(_) => "an enum".into(),
        Shape::Recursive(_) => "recursive".into(),
        Shape::Unknown => "of a shape that depends on the data".into(),
        leaf => format!("{leaf:?}").to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::Stored;
    use crate::domain::codec;

    /// Compares the shapes of `Current` and `old`. If they pass, asserts that the real codec does decode `old` as
    /// `Current`.
    #[track_caller]
    fn verdict<Current: Stored>(old: impl Stored) -> Result<(), String> {
        fn shape_of<T: Stored>(_: &T) -> Shape {
            serde_json::from_str(&serde_json::to_string(&Shape::of::<T>()).unwrap()).unwrap()
        }
        let trial = Samples::default();
        let comparison = Comparison { aliases: &BTreeSet::new(), trial: &|| &trial };
        let verdict = comparison.check("", &Shape::of::<Current>(), &shape_of(&old));
        let verdict = verdict.map_err(|(Mismatch::Certain(how) | Mismatch::Likely(how))| how);
        assert!(
            verdict.is_err() || codec::decode::<Current>(&codec::encode(&old).unwrap()).is_ok(),
            "it does not read"
        );
        verdict
    }

    #[derive(Serialize, Deserialize)]
    #[serde(try_from = "String")]
    struct Day(String);

    impl TryFrom<String> for Day {
        type Error = &'static str;

        fn try_from(text: String) -> Result<Self, Self::Error> {
            (text.len() == 10).then_some(Self(text)).ok_or("not a day")
        }
    }

    macro_rules! paid {
        ($($name:ident { $($fields:tt)* })*) => {$( #[derive(Serialize, Deserialize)] struct $name { on: Day, $($fields)* } )*};
    }

    paid! {
        Paid { cents: u32 }
        Optional { cents: u32, note: Option<String>, #[serde(default)] fee: u8 }
        Required { cents: u32, fee: u8 }
        Renamed { #[serde(default)] amount: u32 }
        Aliased { #[serde(alias = "cents")] amount: u32 }
        Narrowed { cents: u16 }
    }

    fn paid() -> Paid {
        Paid { on: Day("2000-01-01".into()), cents: u32::MAX }
    }

    #[test]
    fn harmless_changes_pass_and_really_read() {
        assert_eq!(verdict::<Optional>(paid()), Ok(()));
        assert_eq!(verdict::<Aliased>(paid()), Ok(()));
        assert_eq!(verdict::<Option<i64>>(u32::MAX), Ok(()));
        assert_eq!(verdict::<Vec<(i16, Optional)>>(vec![(i8::MIN, paid())]), Ok(()));
        assert_eq!(verdict::<BTreeMap<String, u64>>(BTreeMap::from([("a".to_owned(), u8::MAX)])), Ok(()));
    }

    #[test]
    fn a_harmful_change_is_named_with_its_place() {
        let starts = |verdict: Result<(), String>, start: &str| {
            assert!(verdict.as_ref().is_err_and(|how| how.starts_with(start)), "{verdict:?}")
        };
        starts(verdict::<Required>(paid()), "old data lacks the field `fee`");
        starts(verdict::<Renamed>(paid()), "the field `cents` is no longer read");
        starts(verdict::<Vec<(Day, Narrowed)>>(vec![(paid().on, paid())]), "`[].1.cents` was u32 and is now u16");
        starts(verdict::<u64>(Some(1u64)), "it was optional and is now u64");
        starts(verdict::<i32>(1u32), "it was u32 and is now i32");
        starts(verdict::<Result<u8, u8>>(std::ops::Bound::Included(1u8)), "the variant `Excluded` is gone");
    }

    #[test]
    fn a_recursive_type_has_a_finite_shape() {
        #[derive(Serialize, Deserialize)]
        enum Tree {
            Fork(Box<Tree>, Vec<Tree>),
            Leaf(u8),
        }
        let shape = serde_json::to_string(&Shape::of::<Vec<Tree>>()).unwrap();
        assert!(shape.contains(r#""Leaf":"u8""#) && shape.contains("recursive"), "{shape}");
        assert_eq!(verdict::<Tree>(Tree::Fork(Box::new(Tree::Leaf(1)), Vec::new())), Ok(()));
    }
}
