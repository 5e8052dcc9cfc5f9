//! Finds `Some(None)` and `Some(())`, which CBOR would silently turn into `None`.

use core::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

#[derive(Debug, thiserror::Error)]
#[error("a `Some` around nothing would read back as `None`; use an enum with a variant for each case")]
pub(super) struct Lossy;

// `custom` can discard its message: a value is encoded before it is checked, so the encoder has already reported any
// error from its `Serialize` impl.
impl ser::Error for Lossy {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Result<(), Lossy> {
    value.serialize(Walk { is_in_some: false })
}

/// A serializer that writes nothing, and only looks for a null directly inside a `Some`.
struct Walk {
    is_in_some: bool,
}

macro_rules! pass {
    ($answer:ty, $value:expr; $($method:ident($($argument:ty),*))*) => {$(
        fn $method(self $(, _: $argument)*) -> Result<$answer, Lossy> {
            $value(self)
        }
    )*};
}

type Name = &'static str;

impl Serializer for Walk {
    type Ok = ();
    type Error = Lossy;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    pass! { (), |walk: Self| if walk.is_in_some { Err(Lossy) } else { Ok(()) };
        serialize_none() serialize_unit() serialize_unit_struct(Name)
    }

    pass! { (), |_| Ok(());
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_f32(f32) serialize_f64(f64) serialize_unit_variant(Name, u32, Name)
    }

    pass! { Self, Ok;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(Name, usize) serialize_tuple_struct(Name, usize)
        serialize_tuple_variant(Name, u32, Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Lossy> {
        value.serialize(Self { is_in_some: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<(), Lossy> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<(), Lossy> {
        check(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! containers {
    ($($container:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$container for Walk {
            type Ok = ();
            type Error = Lossy;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<(), Lossy> {
                check(value)
            })*

            fn end(self) -> Result<(), Lossy> {
                Ok(())
            }
        }
    )*};
}

containers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
