//! Checks that a type's current shape can read, with no loss, the data that was stored in an earlier shape.

use crate::domain::shape::{Fields, Shape};

/// Fails if `current` cannot read data that was written as `stored`. The error names the field and what has changed.
pub(super) fn check_readable(current: &Shape, stored: &Shape) -> Result<(), String> {
    check_at("", current, stored)
}

fn check_at(path: &str, current: &Shape, stored: &Shape) -> Result<(), String> {
    match (current, stored) {
        (Shape::Option(current) | Shape::Default(current), Shape::Default(stored))
        | (Shape::Option(current), Shape::Option(stored)) => check_at(path, current, stored),
        (Shape::Option(current) | Shape::Default(current), stored) => check_at(path, current, stored),
        (Shape::List(current), Shape::List(stored)) => check_at(&format!("{path}[]"), current, stored),
        (Shape::Map(key, value), Shape::Map(stored_key, stored_value)) => {
            check_at(&format!("{path}[key]"), key, stored_key)
                .and_then(|()| check_at(&format!("{path}[]"), value, stored_value))
        }
        (Shape::Tuple(current), Shape::Tuple(stored)) if current.len() == stored.len() => {
            current.iter().zip(stored).enumerate().try_for_each(|(index, (current, stored))| {
                check_at(&join_path(path, &index.to_string()), current, stored)
            })
        }
        (Shape::Struct(current), Shape::Struct(stored)) => check_fields(path, current, stored),
        (Shape::Enum(current), Shape::Enum(stored)) => stored.by_name.iter().try_for_each(|(name, stored)| {
            let path = join_path(path, name);
            let gone = || format!("the variant `{path}` is gone; after a rename, add `#[serde(alias = \"{name}\")]`");
            check_at(&path, current.by_name.get(name).ok_or_else(gone)?, stored)
        }),
        (Shape::Recursive(_), Shape::Recursive(_)) => Ok(()),
        _ if current == stored || widens(current, stored) => Ok(()),
        _ if path.is_empty() => {
            Err(format!("it was {} and is now {}; change it back", describe(stored), describe(current)))
        }
        _ => Err(format!("`{path}` was {} and is now {}; change it back", describe(stored), describe(current))),
    }
}

fn check_fields(path: &str, current: &Fields, stored: &Fields) -> Result<(), String> {
    for (name, stored) in &stored.by_name {
        let path = join_path(path, name);
        let remedy = format!(
            "after a rename, add `was = \"{name}\"` on an event's own field, or else `#[serde(alias = \"{name}\")]`"
        );
        check_at(
            &path,
            current.by_name.get(name).ok_or_else(|| format!("the field `{path}` is no longer read; {remedy}"))?,
            stored,
        )?;
    }
    let is_new = |names: &&Vec<&str>| !names.iter().any(|name| stored.by_name.contains_key(*name));
    let is_required = |name: &&str| !matches!(current.by_name[*name], Shape::Option(_) | Shape::Default(_));
    match current.aliases.iter().filter(is_new).map(|names| names[0]).find(is_required) {
        Some(name) => Err(format!(
            "old data lacks the field `{}`; make it an `Option` or give it `#[serde(default)]`",
            join_path(path, name)
        )),
        None => Ok(()),
    }
}

fn join_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

/// Whether both are integers and `current` covers the range of `stored`. CBOR encodes all integers of up to 64 bits
/// alike, so such a change is safe.
fn widens(current: &Shape, stored: &Shape) -> bool {
    let range = |shape: &Shape| -> Option<(i128, i128)> {
        Some(match shape {
            Shape::U8 => (0, u8::MAX.into()),
            Shape::U16 => (0, u16::MAX.into()),
            Shape::U32 => (0, u32::MAX.into()),
            Shape::U64 => (0, u64::MAX.into()),
            Shape::I8 => (i8::MIN.into(), i8::MAX.into()),
            Shape::I16 => (i16::MIN.into(), i16::MAX.into()),
            Shape::I32 => (i32::MIN.into(), i32::MAX.into()),
            Shape::I64 => (i64::MIN.into(), i64::MAX.into()),
            _ => return None,
        })
    };
    range(current).zip(range(stored)).is_some_and(|(current, stored)| current.0 <= stored.0 && current.1 >= stored.1)
}

fn describe(shape: &Shape) -> String {
    match shape {
        Shape::Option(_) | Shape::Default(_) => "optional".into(),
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
        let verdict = check_readable(&Shape::of::<Current>(), &shape_of(&old));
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
