//! The schema lock's verdict on a change of type, against what really becomes of the old type's values.

use bombay::__private::{LockOf, cbor};
use bombay::{Key, Stored};
use ciborium::Value;
use serde::{Deserialize, Serialize};

const VALUES: usize = 60;

struct Type {
    name: &'static str,
    lock: LockOf,
    values: fn(&mut fastrand::Rng) -> Vec<u8>,
    rewrite: fn(&[u8]) -> Option<Value>,
}

fn of<T: Stored + Random>() -> Type {
    Type {
        name: std::any::type_name::<T>(),
        lock: LockOf::value::<T>(),
        values: |rng| cbor::encode(&T::random(rng)).unwrap(),
        rewrite: |bytes| Value::serialized(&cbor::decode::<T>(bytes).ok()?).ok(),
    }
}

macro_rules! types {
    ($($name:ident: $ty:ty,)*) => {
        fn bare() -> Vec<Type> { vec![$(of::<$ty>(),)*] }
    };
}
super::zoo::every_type!(types);

macro_rules! nested {
    ($($ty:ty),*) => { vec![$(of::<Field<$ty>>(), of::<Field<Option<$ty>>>(), of::<Vec<Variant<$ty>>>(),)*] };
}

/// Every scalar in a value, with the keys of its maps left out, since those may be renamed.
fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Map(entries) => entries.iter().flat_map(|(_, value)| scalars(value)).collect(),
        // Libraries differ in how many zeros they write at the end of a time.
        Value::Text(text) if let Ok(time) = text.parse::<jiff::Timestamp>() => vec![time.to_string()],
        // A decimal's negative zero is zero.
        Value::Text(text) if text.parse() == Ok(0.0) => vec!["0".into()],
        scalar => vec![format!("{scalar:?}")],
    }
}

/// Whether `new` reads the value, and keeps all of its content.
fn keeps(new: &Type, bytes: &[u8]) -> bool {
    let Some(mut kept) = (new.rewrite)(bytes).as_ref().map(scalars) else { return false };
    let old = scalars(&cbor::decode(bytes).unwrap());
    old.iter()
        .all(|scalar| kept.iter().position(|other| other == scalar).map(|index| kept.swap_remove(index)).is_some())
}

#[test]
fn a_pair_of_types_that_passes_reads_all_old_values_and_one_that_fails_has_a_proof_or_is_a_blind_spot() {
    let mut rng = fastrand::Rng::with_seed(17);
    let nested = nested![
        u8,
        i32,
        u64,
        std::num::NonZeroU32,
        String,
        Email,
        Paid,
        PaidMore,
        PaidFee,
        Colour,
        Internal,
        InternalLess
    ];
    let (mut passed, mut proved, mut blind, mut wrong) = (0, 0, 0, Vec::new());
    for types in [bare(), nested] {
        for old in &types {
            let (text, _) = old.lock.check("", true).unwrap();
            assert!(old.lock.check(&text, false).is_ok(), "{} fails its own lock: {text}", old.name);
            let values = Vec::from_iter((0..VALUES).map(|_| (old.values)(&mut rng)));
            for new in &types {
                let is_kept = values.iter().all(|bytes| keeps(new, bytes));
                match new.lock.check(&text, true) {
                    Ok(_) if is_kept => passed += 1,
                    Err(_) if !is_kept => proved += 1,
                    // The lock's own samples are values of the old type too.
                    Err(why) if why.contains("a stored value such as") => proved += 1,
                    Err(why) if why.contains("cannot judge") => blind += 1,
                    verdict => wrong.push(format!("{} to {}: {verdict:?}", old.name, new.name)),
                }
            }
        }
    }
    println!("{passed} pairs passed, {proved} failed with a proof, and {blind} were named as blind spots");
    assert!(wrong.is_empty(), "{} wrong verdicts:\n{}", wrong.len(), wrong.join("\n"));
    assert!(passed > 200 && blind < proved / 20, "{passed} passed, {proved} proved, {blind} blind");
}

fn verdict(old: LockOf, new: LockOf) -> Result<Vec<String>, String> {
    new.check(&old.check("", true)?.0, true).map(|(_, remarks)| remarks)
}

#[track_caller]
fn assert_fails<Old: Stored, New: Stored>(words: &str) {
    let verdict = verdict(LockOf::value::<Old>(), LockOf::value::<New>());
    assert!(verdict.as_ref().is_err_and(|why| why.contains(words)), "{verdict:?}");
}

#[test]
fn any_change_to_the_bytes_of_an_id_fails_and_a_newtype_around_it_passes() {
    #[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
    struct Wrapped((String, u32));

    let ids: [fn() -> LockOf; 11] = [
        LockOf::id::<String>,
        LockOf::id::<u32>,
        LockOf::id::<i32>,
        LockOf::id::<u8>,
        LockOf::id::<()>,
        LockOf::id::<(String, u32)>,
        LockOf::id::<(String, u64)>,
        LockOf::id::<(u32, String)>,
        LockOf::id::<(String, String)>,
        LockOf::id::<(String, String, u8)>,
        LockOf::id::<((String, String), u8)>,
    ];
    for (old, new) in (0..ids.len()).flat_map(|old| (0..ids.len()).map(move |new| (old, new))) {
        assert_eq!(verdict(ids[old](), ids[new]()).is_ok(), old == new, "from {old} to {new}");
    }
    assert_eq!(verdict(LockOf::id::<(String, u32)>(), LockOf::id::<Wrapped>()), Ok(Vec::new()));
}

#[test]
fn a_default_beside_a_validated_field_passes_and_a_required_field_does_not() {
    assert_eq!(verdict(LockOf::value::<Paid>(), LockOf::value::<PaidMore>()), Ok(Vec::new()));
    assert_fails::<Paid, PaidFee>("old data lacks the field `fee`");
    assert_fails::<Paid, PaidNote>("is no longer read (missing field `note`)");
}

#[test]
fn a_rename_passes_with_a_warning_for_the_release_before() {
    let remarks = verdict(LockOf::value::<Paid>(), LockOf::value::<PaidAs>()).unwrap();
    assert!(remarks[0].contains("is written under a new name"), "{remarks:?}");
}

#[test]
fn samples_show_what_shapes_cannot() {
    assert_fails::<Field<String>, Field<Email>>(
        r#"such as {"value":" Any text é"} is no longer read (no e-mail address)"#,
    );
    assert_fails::<chrono::NaiveDate, chrono::NaiveTime>("is no longer read");
    assert_fails::<Field<jiff::civil::DateTime>, Field<jiff::civil::Date>>(r#"`value` is read as "2001-02-03""#);
    assert_fails::<Internal, InternalLess>("unknown variant `Bill`");
    assert_fails::<FlatMore, Flat>("loses its field `fee`");
    assert_fails::<Vec<u8>, BTreeSet<u8>>("it is read as [0]");
    assert_fails::<chrono::DateTime<chrono::FixedOffset>, chrono::DateTime<chrono::Utc>>("changes");
    assert_fails::<PaidAs, PaidAmount>("cannot judge this, since its samples still read: the alias `cents` is gone");

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged<T> {
        At { at: T },
    }
    assert_fails::<Tagged<jiff::civil::DateTime>, Tagged<jiff::civil::Date>>("`at` is read as");
}

#[test]
fn a_type_that_writes_the_offset_of_its_machine_has_the_same_lock_everywhere() {
    #[derive(Deserialize)]
    struct Local<const HOURS: i32>(chrono::DateTime<chrono::Utc>);

    impl<const HOURS: i32> Serialize for Local<HOURS> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0.with_timezone(&chrono::FixedOffset::east_opt(HOURS * 3_600).unwrap()).serialize(serializer)
        }
    }
    let (text, _) = LockOf::value::<Local<9>>().check("", true).unwrap();
    assert_eq!(LockOf::value::<Local<0>>().check(&text, false), Ok((text, Vec::new())));
}

#[test]
fn a_type_that_takes_no_usual_sample_is_named_until_the_lock_is_given_a_value() {
    #[derive(Serialize, Deserialize)]
    #[serde(try_from = "String")]
    struct Sku(String);

    impl TryFrom<String> for Sku {
        type Error = &'static str;

        fn try_from(text: String) -> Result<Self, Self::Error> {
            text.starts_with("SKU:").then_some(Self(text)).ok_or("no article")
        }
    }

    #[derive(Serialize, Deserialize)]
    struct Added {
        sku: Sku,
    }

    #[derive(Serialize, Deserialize)]
    struct AddedMany {
        sku: Sku,
        #[serde(default)]
        count: u8,
    }

    let (text, remarks) = LockOf::value::<Added>().check("", true).unwrap();
    assert!(text.contains(r#""blind":["no sample of `sku` was found"]"#) && remarks[0].contains("`sku`"), "{text}");
    let unsure = LockOf::value::<AddedMany>().check(&text, true).unwrap_err();
    assert!(
        unsure.contains("cannot judge whether old data may lack the field `count`, since it finds no sample of `sku`"),
        "{unsure}"
    );
    let (text, _) = LockOf::value::<AddedMany>().check(&(text + r#"{"try":"SKU:1"}"#), true).unwrap();
    assert!(text.contains(r#"{"count":255,"sku":"SKU:1"}"#), "{text}");

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Plain { paid: Field<Paid>, colour: Colour },
        Article { id: uuid::Uuid, added: Added },
    }
    let remarks = |text: &str| LockOf::value::<Tagged>().check(text, true).unwrap().1.join("\n");
    assert!(
        remarks("").contains("no sample of `Article` was found") && !remarks("").contains("Plain"),
        "{}",
        remarks("")
    );
    assert!(remarks(r#"{"try":"SKU-1"}"#).contains("line 1 adds no sample"));
    let whole = r#"{"try":{"kind":"Article","id":"01234567-89ab-4def-8123-456789abcdef","added":{"sku":"SKU:1"}}}"#;
    for own in [r#"{"try":"SKU:1"}"#, whole] {
        assert!(!remarks(own).contains("no sample"), "{}", remarks(own));
    }
}
