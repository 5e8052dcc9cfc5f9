//! Compares values that need not be `PartialEq`, by a hash of all that their `Serialize` tells a serializer.
//!
//! That is more than an encoding keeps: `Some(None)` differs from `None`, and a `u32` from a `u64`. The order of the
//! items of a list or a map is left out, since a hash table has none. No fingerprint is ever stored.

use alloc::string::String;
use alloc::vec::Vec;
use core::any::type_name;
use core::cell::{Cell, RefCell};
use core::fmt::Display;

use serde::ser::{self, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

type Name = &'static str;

/// One pass over a value.
#[derive(Default)]
pub(super) struct Walk<'a> {
    /// Whether the value is to write itself as it does for CBOR, and not as it does for JSON.
    pub(super) is_binary: bool,
    /// Struct fields of which only the name counts.
    pub(super) ignored: &'a [String],
    /// Collecting the details allocates, so it is done only on request.
    pub(super) details: Option<RefCell<Details>>,
    pub(super) has_hash_set: Cell<bool>,
    pub(super) has_empty_some: Cell<bool>,
    /// The field that holds a NaN or an infinity. The name is empty for a number outside any struct.
    pub(super) not_finite: Cell<Option<Name>>,
    /// The name of the flattened field whose value comes next. It is kept only if names are looked at.
    pub(super) flattened_name: RefCell<String>,
}

/// The parts of a value, each list in the order in which they are encoded.
#[derive(Default)]
pub(super) struct Details {
    /// Each struct field with the fingerprint of its value. A field comes after the fields inside it.
    pub(super) fields: Vec<(String, u64)>,
    /// For each null, whether it is a struct field that is `None`.
    pub(super) nulls: Vec<bool>,
    /// For each array, whether it is a hash set.
    pub(super) arrays: Vec<bool>,
}

impl Walk<'_> {
    pub(super) fn fingerprint<T: Serialize + ?Sized>(&self, value: &T) -> u64 {
        Place { walk: self, field: "", role: Role::Other }.of(value)
    }

    pub(super) fn details<T: Serialize + ?Sized>(self, value: &T) -> Details {
        let walk = Self { details: Some(RefCell::default()), ..self };
        walk.fingerprint(value);
        walk.details.unwrap_or_default().into_inner()
    }

    fn ignores(&self, field: &str) -> bool {
        self.ignored.iter().any(|ignored| ignored == field)
    }

    fn note(&self, note: impl FnOnce(&mut Details)) {
        if let Some(details) = &self.details {
            note(&mut details.borrow_mut());
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the value cannot be serialized")]
struct Failed;

impl ser::Error for Failed {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

/// The serializer of one part of the value.
#[derive(Clone, Copy)]
struct Place<'a> {
    walk: &'a Walk<'a>,
    /// The innermost struct field around the part.
    field: Name,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Field,
    FlattenedName,
    InSome,
    Other,
}

/// What serde calls a value. It is the seed of the value's hash.
enum Kind {
    None,
    Some,
    Unit,
    Text,
    Bytes,
    Number,
    List,
    Tuple,
    Map,
    Struct,
    Variant,
}

fn chain(left: u64, right: u64) -> u64 {
    hash(&right.to_le_bytes(), left)
}

fn named(kind: Kind, name: &str) -> u64 {
    hash(name.as_bytes(), kind as u64)
}

impl<'a> Place<'a> {
    /// A part that fails counts as zero. It may fail only in its form for JSON, which must not keep it from being stored.
    fn of<T: Serialize + ?Sized>(self, value: &T) -> u64 {
        value.serialize(self).unwrap_or(0)
    }

    fn of_field<T: Serialize + ?Sized>(self, name: &str, value: &T) -> u64 {
        let value = if self.walk.ignores(name) { 0 } else { Self { role: Role::Field, ..self }.of(value) };
        self.walk.note(|details| details.fields.push((name.into(), value)));
        value
    }

    fn inner(self) -> Self {
        Self { role: Role::Other, ..self }
    }

    fn null(self, kind: Kind) -> Result<u64, Failed> {
        let is_none = matches!(kind, Kind::None);
        self.walk.has_empty_some.update(|has| has || self.role == Role::InSome);
        self.walk.note(|details| details.nulls.push(is_none && self.role == Role::Field));
        Ok(named(kind, ""))
    }

    fn float(self, number: f64, width: &str) -> Result<u64, Failed> {
        if !number.is_finite() {
            self.walk.not_finite.set(Some(self.field));
        }
        // CBOR need not keep the bits that tell one NaN from another.
        Ok(chain(named(Kind::Number, width), if number.is_nan() { u64::MAX } else { number.to_bits() }))
    }

    fn parts(self, kind: Kind, name: Name) -> Result<Parts<'a>, Failed> {
        Ok(Parts { place: self.inner(), ordered: named(kind, name), unordered: 0, key: 0, is_flattened: false })
    }

    fn array(self, kind: Kind, name: Name, is_hash_set: bool) -> Result<Parts<'a>, Failed> {
        self.walk.note(|details| details.arrays.push(is_hash_set));
        self.parts(kind, name)
    }
}

macro_rules! integers {
    ($($method:ident($integer:ty))*) => {$(
        fn $method(self, number: $integer) -> Result<u64, Failed> {
            Ok(hash(&number.to_le_bytes(), named(Kind::Number, stringify!($integer))))
        }
    )*};
}

impl<'a> Serializer for Place<'a> {
    type Ok = u64;
    type Error = Failed;
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeTupleVariant = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeStructVariant = Parts<'a>;

    integers! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
    }

    fn serialize_bool(self, value: bool) -> Result<u64, Failed> {
        Ok(chain(named(Kind::Number, "bool"), value.into()))
    }

    fn serialize_char(self, value: char) -> Result<u64, Failed> {
        Ok(chain(named(Kind::Number, "char"), value.into()))
    }

    fn serialize_f32(self, number: f32) -> Result<u64, Failed> {
        self.float(number.into(), "f32")
    }

    fn serialize_f64(self, number: f64) -> Result<u64, Failed> {
        self.float(number, "f64")
    }

    fn serialize_str(self, text: &str) -> Result<u64, Failed> {
        if self.role == Role::FlattenedName && (self.walk.details.is_some() || !self.walk.ignored.is_empty()) {
            self.walk.flattened_name.replace(text.into());
        }
        // A decimal's negative zero is written with its sign, and is read back as the equal zero without one.
        let zero =
            text.strip_prefix('-').filter(|zero| zero.starts_with('0') && zero.chars().all(|c| "0.".contains(c)));
        Ok(named(Kind::Text, zero.unwrap_or(text)))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<u64, Failed> {
        Ok(hash(bytes, Kind::Bytes as u64))
    }

    fn serialize_none(self) -> Result<u64, Failed> {
        self.null(Kind::None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<u64, Failed> {
        Ok(chain(Kind::Some as u64, Self { role: Role::InSome, ..self }.of(value)))
    }

    fn serialize_unit(self) -> Result<u64, Failed> {
        self.null(Kind::Unit)
    }

    fn serialize_unit_struct(self, name: Name) -> Result<u64, Failed> {
        Ok(chain(named(Kind::Struct, name), self.null(Kind::Unit)?))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<u64, Failed> {
        Ok(named(Kind::Variant, variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<u64, Failed> {
        if name == super::OPAQUE_NEWTYPE {
            return Ok(Walk { is_binary: true, ..Walk::default() }.fingerprint(value));
        }
        Ok(chain(named(Kind::Struct, name), self.of(value)))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<u64, Failed> {
        Ok(chain(named(Kind::Variant, variant), self.inner().of(value)))
    }

    /// serde has no word for a set, so a hash set is known only by the name of its type.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<u64, Failed> {
        let is_hash_set = type_name::<I>().split('<').next().is_some_and(|name| name.ends_with("HashSet"));
        let mut parts = self.array(Kind::List, "", is_hash_set)?;
        for (index, item) in items.into_iter().enumerate() {
            self.walk.has_hash_set.update(|has| has || (is_hash_set && index > 0));
            parts.item(&item);
        }
        Ok(parts.finish())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Failed> {
        self.array(Kind::List, "", false)
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Failed> {
        self.array(Kind::Tuple, "", false)
    }

    fn serialize_tuple_struct(self, name: Name, _: usize) -> Result<Parts<'a>, Failed> {
        self.array(Kind::Tuple, name, false)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Result<Parts<'a>, Failed> {
        self.array(Kind::Variant, variant, false)
    }

    /// serde writes a struct that has a flattened field as a map of unknown length.
    fn serialize_map(self, length: Option<usize>) -> Result<Parts<'a>, Failed> {
        Ok(Parts { is_flattened: length.is_none(), ..self.parts(Kind::Map, "")? })
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<Parts<'a>, Failed> {
        self.parts(Kind::Struct, name)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, variant: Name, _: usize) -> Result<Parts<'a>, Failed> {
        self.parts(Kind::Variant, variant)
    }

    fn is_human_readable(&self) -> bool {
        !self.walk.is_binary
    }
}

/// The hashes of a container's parts so far.
struct Parts<'a> {
    place: Place<'a>,
    ordered: u64,
    unordered: u64,
    /// The hash of the map key whose value comes next.
    key: u64,
    is_flattened: bool,
}

impl Parts<'_> {
    fn add(&mut self, part: u64) {
        self.unordered = self.unordered.wrapping_add(part);
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.add(self.place.of(value));
    }

    fn element<T: Serialize + ?Sized>(&mut self, value: &T) {
        self.ordered = chain(self.ordered, self.place.of(value));
    }

    fn key<T: Serialize + ?Sized>(&mut self, key: &T) {
        self.key =
            Place { role: if self.is_flattened { Role::FlattenedName } else { Role::Other }, ..self.place }.of(key);
    }

    fn value<T: Serialize + ?Sized>(&mut self, value: &T) {
        let value = match self.is_flattened {
            true => self.place.of_field(&self.place.walk.flattened_name.take(), value),
            false => self.place.of(value),
        };
        self.add(chain(self.key, value));
    }

    fn field<T: Serialize + ?Sized>(&mut self, field: Name, value: &T) {
        self.add(hash(field.as_bytes(), Place { field, ..self.place }.of_field(field, value)));
    }

    /// An ignored field counts the same, whether `skip_serializing_if` leaves it out or not.
    fn skip(&mut self, field: Name) {
        if self.place.walk.ignores(field) {
            self.field(field, &());
        }
    }

    fn finish(self) -> u64 {
        chain(self.ordered, self.unordered)
    }
}

macro_rules! containers {
    ($($container:ident { $($method:ident => $part:ident($($name:ident)?))* } $(+ $skip:ident)?)*) => {$(
        impl ser::$container for Parts<'_> {
            type Ok = u64;
            type Error = Failed;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), Failed> {
                self.$part($($name,)? value);
                Ok(())
            })*

            $(fn $skip(&mut self, field: Name) -> Result<(), Failed> {
                self.skip(field);
                Ok(())
            })?

            fn end(self) -> Result<u64, Failed> {
                Ok(self.finish())
            }
        }
    )*};
}

containers! {
    SerializeSeq { serialize_element => item() }
    SerializeTuple { serialize_element => element() }
    SerializeTupleStruct { serialize_field => element() }
    SerializeTupleVariant { serialize_field => element() }
    SerializeMap { serialize_key => key() serialize_value => value() }
    SerializeStruct { serialize_field => field(name) } + skip_field
    SerializeStructVariant { serialize_field => field(name) } + skip_field
}
