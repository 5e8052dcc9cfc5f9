//! Types with serde's attributes, the types that people store, and seeded values of each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::ops::{Bound, Range};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize};

pub trait Random: Sized {
    fn random(rng: &mut Rng) -> Self;
}

fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

fn one_of<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    rng.choice(choices).unwrap().clone()
}

fn some<T: Random, C: FromIterator<T>>(rng: &mut Rng) -> C {
    (0..one_of(rng, &[0, 1, 2, 5])).map(|_| any(rng)).collect()
}

macro_rules! random {
    ($($([$($generics:tt)*])? for $ty:ty = |$rng:pat_param| $value:expr;)*) => {$(
        impl $(<$($generics)*>)? Random for $ty {
            fn random($rng: &mut Rng) -> Self { $value }
        }
    )*};
}

macro_rules! integers {
    ($($ty:ident)*) => { random! { $(for $ty = |rng| {
        let wide = rng.$ty(..) >> rng.u32(..$ty::BITS);
        one_of(rng, &[0, 1, $ty::MIN, $ty::MAX, wide, wide])
    };)* } };
}
integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

fn nanos(rng: &mut Rng) -> i64 {
    let unit = one_of(rng, &[1, 1_000, 1_000_000_000]);
    rng.i64(-2e18 as i64..4e18 as i64) / unit * unit
}

random! {
    for () = |_| ();
    for bool = |rng| rng.bool();
    for char = |rng| one_of(rng, &['a', 'é', '\0', '"', '🦀']);
    for String = |rng| one_of(rng, &["", "a", "null", "12", " Zoë \"\\\n", "a/b~c", "🦀"]).into();
    for f64 = |rng| { let bits = f64::from_bits(rng.u64(..0x7FF << 52)); one_of(rng, &[0.0, -0.1, 1.0, f64::MAX, bits, -bits]) };
    for f32 = |rng| { let bits = f32::from_bits(rng.u32(..0xFF << 23)); one_of(rng, &[0.0, -0.1, 1.0, f32::MAX, bits]) };
    for NonZeroU32 = |rng| NonZeroU32::new(any(rng)).unwrap_or(NonZeroU32::MIN);
    for PathBuf = |rng| any::<String>(rng).into();
    for IpAddr = |rng| if rng.bool() { rng.u32(..).to_be_bytes().into() } else { rng.u128(..).to_be_bytes().into() };
    for SocketAddr = |rng| SocketAddr::new(any(rng), any(rng));
    for Duration = |rng| Duration::new(any(rng), rng.u32(..1_000_000_000));
    for SystemTime = |rng| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos(rng).unsigned_abs());
    for Decimal = |rng| -Decimal::new(any(rng), rng.u32(..8));
    for uuid::Uuid = |rng| uuid::Uuid::from_u128(any(rng));
    for url::Url = |rng| format!("https://example.com/{}", any::<String>(rng)).parse().unwrap();
    for bombay::Timestamp = |rng| bombay::Timestamp::from_unix_micros(nanos(rng) / 1_000);
    for chrono::DateTime<chrono::Utc> = |rng| chrono::DateTime::from_timestamp_nanos(nanos(rng));
    for chrono::DateTime<chrono::FixedOffset> = |rng| {
        any::<chrono::DateTime<chrono::Utc>>(rng).with_timezone(&chrono::FixedOffset::east_opt(rng.i32(-12..12) * 1_800).unwrap())
    };
    for chrono::NaiveDate = |rng| any::<chrono::DateTime<chrono::Utc>>(rng).date_naive();
    for chrono::NaiveTime = |rng| any::<chrono::DateTime<chrono::Utc>>(rng).time();
    for time::OffsetDateTime = |rng| time::OffsetDateTime::from_unix_timestamp_nanos(nanos(rng).into()).unwrap();
    for time::Date = |rng| any::<time::OffsetDateTime>(rng).date();
    for jiff::Timestamp = |rng| jiff::Timestamp::from_nanosecond(nanos(rng).into()).unwrap();
    for jiff::ZonedDateTime = |rng| any::<jiff::Timestamp>(rng).in_tz("UTC").unwrap();
    for jiff::civil::DateTime = |rng| any::<jiff::ZonedDateTime>(rng).datetime();
    for jiff::civil::Date = |rng| any::<jiff::ZonedDateTime>(rng).date();
    for jiff::SignedDuration = |rng| jiff::SignedDuration::from_nanos(nanos(rng));
    for serde_bytes::ByteBuf = |rng| any::<Vec<u8>>(rng).into();
    for serde_json::Value = |rng| serde_json::json!({ any::<String>(rng): any::<(Option<i64>, f64, Vec<String>)>(rng) });
    [T: Random] for Option<T> = |rng| (rng.u8(..4) > 0).then(|| any(rng));
    [T: Random] for Box<T> = |rng| Box::new(any(rng));
    [T: Random] for Vec<T> = |rng| some::<T, _>(rng);
    [T: Random] for VecDeque<T> = |rng| some::<T, _>(rng);
    [T: Random] for [T; 2] = |rng| [any(rng), any(rng)];
    [T: Random] for Range<T> = |rng| any(rng)..any(rng);
    [T: Random + Clone] for Bound<T> = |rng| { let bounds = [Bound::Included(any(rng)), Bound::Excluded(any(rng)), Bound::Unbounded]; one_of(rng, &bounds) };
    [T: Random, E: Random] for Result<T, E> = |rng| if rng.bool() { Ok(any(rng)) } else { Err(any(rng)) };
    [T: Random + Ord] for BTreeSet<T> = |rng| some::<T, _>(rng);
    [T: Random + Eq + std::hash::Hash] for HashSet<T> = |rng| some::<T, _>(rng);
    [K: Random + Ord, V: Random] for BTreeMap<K, V> = |rng| some::<(K, V), _>(rng);
    [K: Random + Eq + std::hash::Hash, V: Random] for HashMap<K, V> = |rng| some::<(K, V), _>(rng);
    [A: Random, B: Random] for (A, B) = |rng| (any(rng), any(rng));
    [A: Random, B: Random, C: Random] for (A, B, C) = |rng| (any(rng), any(rng), any(rng));
}

/// Declares structs, with random values for all their fields.
macro_rules! structs {
    ($($(#[$attribute:meta])* $name:ident $(<$generic:ident>)? { $($(#[$on_field:meta])* $field:ident: $ty:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $(#[$attribute])*
        pub struct $name $(<$generic>)? { $($(#[$on_field])* pub $field: $ty),* }

        random! { $([$generic: Random])? for $name $(<$generic>)? = |_rng| Self { $($field: any(_rng)),* }; }
    )*};
}

/// Declares enums, with a random variant.
macro_rules! enums {
    ($($(#[$attribute:meta])* $name:ident $(<$generic:ident>)? {
        $($(#[$on_variant:meta])* $variant:ident $(($($item:ty),*))? $({ $($field:ident: $ty:ty),* })?),* $(,)?
    })*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $(#[$attribute])*
        pub enum $name $(<$generic>)? { $($(#[$on_variant])* $variant $(($($item),*))? $({ $($field: $ty),* })?),* }

        random! { $([$generic: Random])? for $name $(<$generic>)? = |rng| {
            let variants: &[fn(&mut Rng) -> Self] =
                &[$(|_rng| Self::$variant $(($(any::<$item>(_rng)),*))? $({ $($field: any(_rng)),* })?),*];
            one_of(rng, variants)(rng)
        }; }
    )*};
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Email(pub String);

impl TryFrom<String> for Email {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.contains('@').then_some(Self(text)).ok_or("no e-mail address")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub u8, pub Vec<Tree>);

random! {
    for Email = |rng| Email(format!("{}@example.com", any::<u8>(rng)));
    for Tree = |rng| Tree(any(rng), (0..rng.u8(..5) / 3).map(|_| any(rng)).collect());
}

structs! {
    Empty {}
    Field<T> { value: T }
    Paid { cents: u32, to: Email }
    PaidMore { cents: u64, to: Email, #[serde(default)] fee: u8, note: Option<String> }
    PaidFee { cents: u32, to: Email, fee: u8 }
    PaidAs { #[serde(alias = "cents")] amount: u32, to: Email }
    PaidAmount { amount: u32, to: Email }
    PaidNote { cents: u32, to: Email, #[serde(deserialize_with = "Option::deserialize")] note: Option<String> }
    #[serde(deny_unknown_fields, rename_all = "kebab-case")]
    Strict { first_name: String, #[serde(rename = "n", alias = "2nd")] number: i16 }
    Sparse {
        #[serde(default, skip_serializing_if = "is_default")] done: bool,
        #[serde(default, skip_serializing_if = "is_default")] count: u64,
        #[serde(default, skip_serializing_if = "is_default")] ratio: f32,
        #[serde(default, skip_serializing_if = "is_default")] text: String,
        #[serde(default, skip_serializing_if = "is_default")] items: Vec<u8>,
        #[serde(default, skip_serializing_if = "is_default")] map: BTreeMap<String, u8>,
        #[serde(default, skip_serializing_if = "is_default")] colour: Colour,
        #[serde(default, skip_serializing_if = "is_default")] price: Decimal,
        #[serde(default, skip_serializing_if = "is_default")] pause: Duration,
        #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8>,
    }
    Flat { id: u8, #[serde(flatten)] rest: Paid }
    FlatMore { id: u8, #[serde(flatten)] rest: PaidFee }
    #[serde(transparent)]
    Transparent { inner: Vec<Option<u8>> }
}

enums! {
    #[derive(Default)]
    Colour { #[default] DarkRed, Green }
    MoreColours { DarkRed, Green, Blue }
    #[serde(rename_all = "snake_case")]
    Status { Open, #[serde(alias = "OnHold", alias = "Paused", alias = "2")] OnHold }
    #[serde(rename_all = "snake_case")]
    Only { #[serde(alias = "OnHold")] OnHold }
    Variant<T> { Nothing, Some(T) }
    Outer { Nothing, One(i64), Maybe(Option<u8>), Perhaps(Option<u8>), Two(u8, String), Named { colour: Colour, at: Option<u8> } }
    #[serde(tag = "kind")]
    Internal { Cash, Card { last4: String, cents: u64 }, Bill(Paid) }
    #[serde(tag = "kind")]
    InternalLess { Cash, Card { last4: String, cents: u64 } }
    #[serde(tag = "kind")]
    InternalTimed { At { at: bombay::Timestamp, id: uuid::Uuid, price: Decimal, day: chrono::NaiveDate } }
    #[serde(tag = "t", content = "c")]
    Adjacent { Nothing, One(u8), Named { text: String } }
    #[serde(untagged)]
    Untagged { Number(i64), Text(String), Named { cents: u32 }, List(Vec<bool>) }
}

/// Calls the macro `$with` with a name for each type that must go through everything unchanged.
macro_rules! every_type {
    ($with:ident) => {
        use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

        use $crate::values::zoo::*;

        $with! {
            truth: bool, byte: u8, short: i16, int: i32, unsigned: u32, long: i64, unsigned_long: u64,
            wide: u128, signed_wide: i128, float: f32, double: f64, letter: char, text: String,
            non_zero: std::num::NonZeroU32, path: std::path::PathBuf, address: std::net::IpAddr,
            socket: std::net::SocketAddr, duration: std::time::Duration, system_time: std::time::SystemTime,
            range: std::ops::Range<u32>, bound: std::ops::Bound<u8>, result: Result<u8, String>,
            decimal: rust_decimal::Decimal, uuid: uuid::Uuid, url: url::Url, timestamp: bombay::Timestamp,
            chrono_utc: chrono::DateTime<chrono::Utc>, chrono_offset: chrono::DateTime<chrono::FixedOffset>,
            chrono_date: chrono::NaiveDate, chrono_time: chrono::NaiveTime,
            time_offset: time::OffsetDateTime, time_date: time::Date,
            jiff_timestamp: jiff::Timestamp, jiff_zoned: jiff::ZonedDateTime, jiff_civil: jiff::civil::DateTime,
            jiff_date: jiff::civil::Date, jiff_duration: jiff::SignedDuration,
            bytes: serde_bytes::ByteBuf, json: serde_json::Value, email: Email,
            list: Vec<u8>, lists: Vec<Vec<Colour>>, queue: VecDeque<Option<Paid>>, pair: [u8; 2], tuple: (Email, u64),
            ordered_set: BTreeSet<String>, set: HashSet<u32>, pairs: HashSet<(bool, bool)>, map: HashMap<String, Outer>, numbered: BTreeMap<i64, f32>,
            boxed: Box<Field<()>>, tree: Tree, empty: Empty, paid: Paid, paid_more: PaidMore, paid_fee: PaidFee,
            paid_as: PaidAs, paid_amount: PaidAmount, paid_note: PaidNote, strict: Strict, sparse: Sparse,
            sparses: Vec<Variant<Sparse>>, flat: Flat, flat_more: FlatMore, transparent: Transparent,
            colour: Colour, more_colours: MoreColours, status: Status, only: Only, outer: Outer, internal: Internal,
            internal_less: InternalLess, internal_timed: InternalTimed, adjacent: Adjacent, untagged: Untagged,
        }
    };
}
pub(super) use every_type;
