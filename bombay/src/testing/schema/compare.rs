//! Whether one shape reads, with no loss, what another wrote.

use crate::domain::shape::{Fields, Shape};

/// The error names the place and the change.
pub(super) fn reads(today: &Shape, stored: &Shape) -> Result<(), String> {
    at("", today, stored)
}

fn at(place: &str, today: &Shape, stored: &Shape) -> Result<(), String> {
    match (today, stored) {
        (Shape::Option(today) | Shape::Default(today), Shape::Default(stored))
        | (Shape::Option(today), Shape::Option(stored)) => at(place, today, stored),
        (Shape::Option(today) | Shape::Default(today), stored) => at(place, today, stored),
        (Shape::List(today), Shape::List(stored)) => at(&format!("{place}[]"), today, stored),
        (Shape::Map(key, value), Shape::Map(stored_key, stored_value)) => {
            at(&format!("{place}[key]"), key, stored_key).and_then(|()| at(&format!("{place}[]"), value, stored_value))
        }
        (Shape::Tuple(today), Shape::Tuple(stored)) if today.len() == stored.len() => today
            .iter()
            .zip(stored)
            .enumerate()
            .try_for_each(|(index, (today, stored))| at(&within(place, &index.to_string()), today, stored)),
        (Shape::Struct(today), Shape::Struct(stored)) => fields(place, today, stored),
        (Shape::Enum(today), Shape::Enum(stored)) => stored.by_name.iter().try_for_each(|(name, stored)| {
            let place = within(place, name);
            let gone = || format!("the variant `{place}` is gone; after a rename, add `#[serde(alias = \"{name}\")]`");
            at(&place, today.by_name.get(name).ok_or_else(gone)?, stored)
        }),
        (Shape::Recursive(_), Shape::Recursive(_)) => Ok(()),
        _ if today == stored || widens(today, stored) => Ok(()),
        _ if place.is_empty() => Err(format!("it was {} and is now {}; change it back", words(stored), words(today))),
        _ => Err(format!("`{place}` was {} and is now {}; change it back", words(stored), words(today))),
    }
}

fn fields(place: &str, today: &Fields, stored: &Fields) -> Result<(), String> {
    for (name, stored) in &stored.by_name {
        let place = within(place, name);
        let cure = format!(
            "after a rename, add `was = \"{name}\"` on an event's own field, or else `#[serde(alias = \"{name}\")]`"
        );
        at(
            &place,
            today.by_name.get(name).ok_or_else(|| format!("the field `{place}` is no longer read; {cure}"))?,
            stored,
        )?;
    }
    let is_new = |names: &&Vec<&str>| !names.iter().any(|name| stored.by_name.contains_key(*name));
    let is_required = |name: &&str| !matches!(today.by_name[*name], Shape::Option(_) | Shape::Default(_));
    match today.aliases.iter().filter(is_new).map(|names| names[0]).find(is_required) {
        Some(name) => Err(format!(
            "old data lacks the field `{}`; make it an `Option` or give it `#[serde(default)]`",
            within(place, name)
        )),
        None => Ok(()),
    }
}

fn within(place: &str, name: &str) -> String {
    if place.is_empty() { name.into() } else { format!("{place}.{name}") }
}

/// Integers of up to 64 bits share one encoding.
fn widens(today: &Shape, stored: &Shape) -> bool {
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
    range(today).zip(range(stored)).is_some_and(|(today, stored)| today.0 <= stored.0 && today.1 >= stored.1)
}

fn words(shape: &Shape) -> String {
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

    /// Checks the verdict against what the real codec does with `old`.
    #[track_caller]
    fn verdict<Today: Stored>(old: impl Stored) -> Result<(), String> {
        fn shape_of<T: Stored>(_: &T) -> Shape {
            serde_json::from_str(&serde_json::to_string(&Shape::of::<T>()).unwrap()).unwrap()
        }
        let verdict = reads(&Shape::of::<Today>(), &shape_of(&old));
        assert!(verdict.is_err() || codec::decode::<Today>(&codec::encode(&old).unwrap()).is_ok(), "it does not read");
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
