//! The probe: a `Deserializer` that has no data. It follows a path into a type, reports what the type's `Deserialize`
//! asks for there, and then stops it with an error.

use alloc::format;
use alloc::string::String;
use core::any::type_name;
use core::cell::RefCell;
use core::fmt::Display;

use bombay_runtime::__private::cbor::OPAQUE_NEWTYPE;
use serde::de::value::{BorrowedStrDeserializer, U64Deserializer};
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::Shape;

/// Texts that the probe tries in turn when it must make up a value. There are several, because a type such as a date
/// accepts only text in its own format.
const SAMPLE_TEXTS: [&str; 9] = [
    "1",
    "2000-01-01T00:00:00",
    "2000-01-01T00:00:00Z",
    "2000-01-01",
    "00:00:00",
    "PT1S",
    "http://example.invalid/",
    "192.0.2.1",
    "00000000-0000-0000-0000-000000000000",
];
pub(super) const SAMPLES: usize = SAMPLE_TEXTS.len();
/// Making up a value is abandoned at this depth, since a value of a recursive type might never end.
const MAX_SAMPLE_DEPTH: usize = 8;

/// The type that is being probed.
#[derive(Clone, Copy)]
pub(super) struct Root {
    pub(super) read: fn(Probe<'_>) -> Result<(), Stop>,
    /// What the probe answers to `is_human_readable`: true to get the shape in JSON, false for the stored one.
    pub(super) is_readable: bool,
}

/// One step of a path into a type.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Some,
    Item(usize),
    Key,
    Value,
    Field(&'static str),
    Variant(&'static str),
    VariantAt(usize),
}

/// What to find out about the type at the end of the path.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// Which kind of value does the type read?
    Kind,
    /// Which field of the struct, or variant of the enum, has this name?
    Identify(&'static str),
    /// Can the struct be built from only these fields? Each name comes with the index of the sample value to give it.
    Build(&'a [(&'static str, usize)]),
}

/// What a probe found at the end of its path.
#[derive(PartialEq)]
pub(super) enum Found {
    Leaf(Shape),
    Option,
    Personal,
    List,
    Map,
    Tuple(usize),
    /// For `Struct` and `Enum`, the type's name and the names of its fields or variants.
    Struct(&'static str, &'static [&'static str]),
    Enum(&'static str, &'static [&'static str]),
    /// Identifies a field or a variant. Two names give the same text if they are aliases.
    Field(String),
    /// The struct could not be built, because this field is required.
    Missing(&'static str),
    Built,
}

/// What a run of the probe found, if anything, with the name of the Rust type at which it found it.
type Answer = Option<(Found, &'static str)>;

pub(super) fn ask(root: Root, path: &[Step], goal: Goal<'_>, sample: usize) -> Answer {
    let answer = RefCell::new(None);
    let _ =
        (root.read)(Probe { task: Task::Follow(path, goal), sample, is_readable: root.is_readable, answer: &answer });
    answer.into_inner()
}

/// The error that ends a run of the probe. It keeps the name of the field, if serde reported one as missing.
#[derive(Debug, thiserror::Error)]
#[error("the probe has stopped")]
pub(super) struct Stop {
    missing: Option<&'static str>,
}

const STOP: Stop = Stop { missing: None };

impl serde::de::Error for Stop {
    fn custom<T: Display>(_: T) -> Self {
        STOP
    }

    fn missing_field(name: &'static str) -> Self {
        Self { missing: Some(name) }
    }
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Follow(&'a [Step], Goal<'a>),
    /// Make up a value. The number is the current depth of nesting within that value.
    Sample(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    task: Task<'a>,
    sample: usize,
    is_readable: bool,
    answer: &'a RefCell<Answer>,
}

impl Probe<'_> {
    fn report<V, T>(self, found: Found) -> Result<T, Stop> {
        self.answer.borrow_mut().get_or_insert((found, type_name::<V>()));
        Err(STOP)
    }

    /// Enters a value of the kind `found`. At the end of the path, this reports `found` and stops. Otherwise it returns
    /// the next step, which is `None` while a value is being made up, and the probe for what is inside.
    fn enter<V>(self, found: Found) -> Result<(Option<Step>, Self), Stop> {
        match self.task {
            Task::Follow([step, rest @ ..], goal) => Ok((Some(*step), Self { task: Task::Follow(rest, goal), ..self })),
            Task::Follow([], _) => self.report::<V, _>(found),
            Task::Sample(depth) if depth < MAX_SAMPLE_DEPTH => {
                Ok((None, Self { task: Task::Sample(depth + 1), ..self }))
            }
            Task::Sample(_) => Err(STOP),
        }
    }

    /// serde's derive reads a name into an enum of at most one byte with a variant for each field or variant, so aliases have the
    /// same discriminant.
    fn identify<Identifier, T>(self, identifier: &Identifier) -> Result<T, Stop> {
        if size_of::<Identifier>() > 1 {
            return Err(STOP);
        }
        self.report::<Identifier, _>(Found::Field(format!("{:?}", core::mem::discriminant(identifier))))
    }

    fn sampling(self) -> Self {
        match self.task {
            Task::Follow(..) => Self { task: Task::Sample(0), ..self },
            Task::Sample(_) => self,
        }
    }
}

macro_rules! leaves {
    ($($method:ident $shape:ident $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter::<V>(Found::Leaf(Shape::$shape))?;
            visitor.$visit($(($value)(self.sample))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    leaves! {
        deserialize_unit Unit visit_unit();
        deserialize_bool Bool visit_bool(|_| true);
        deserialize_u8 U8 visit_u8(|_| 1);
        deserialize_u16 U16 visit_u16(|_| 1);
        deserialize_u32 U32 visit_u32(|_| 1);
        deserialize_u64 U64 visit_u64(|_| 1);
        deserialize_u128 U128 visit_u128(|_| 1);
        deserialize_i8 I8 visit_i8(|_| 1);
        deserialize_i16 I16 visit_i16(|_| 1);
        deserialize_i32 I32 visit_i32(|_| 1);
        deserialize_i64 I64 visit_i64(|_| 1);
        deserialize_i128 I128 visit_i128(|_| 1);
        deserialize_f32 F32 visit_f32(|_| 1.0);
        deserialize_f64 F64 visit_f64(|_| 1.0);
        deserialize_char Char visit_char(|_| '1');
        deserialize_str Text visit_borrowed_str(|sample: usize| SAMPLE_TEXTS[sample]);
        deserialize_string Text visit_borrowed_str(|sample: usize| SAMPLE_TEXTS[sample]);
        deserialize_bytes Bytes visit_borrowed_bytes(|sample: usize| &[1; 64][..64 >> sample]);
        deserialize_byte_buf Bytes visit_borrowed_bytes(|sample: usize| &[1; 64][..64 >> sample]);
        deserialize_any Unknown visit_borrowed_str(|sample: usize| SAMPLE_TEXTS[sample]);
        deserialize_identifier Unknown visit_borrowed_str(|sample: usize| SAMPLE_TEXTS[sample]);
        deserialize_ignored_any Unknown visit_unit();
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Stop> {
        if name == OPAQUE_NEWTYPE {
            return visitor.visit_some(self.enter::<V>(Found::Personal)?.1);
        }
        if name == crate::domain::time::TIMESTAMP_NEWTYPE {
            self.enter::<V>(Found::Leaf(Shape::Text))?;
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.enter::<V>(Found::Option)? {
            (Some(_), inner) => visitor.visit_some(inner),
            (None, _) => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let (step, inner) = self.enter::<V>(Found::List)?;
        visitor.visit_seq(Items { samples: 0, last: step.map(|_| inner), probe: inner })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(match self.enter::<V>(Found::Tuple(length))? {
            (Some(Step::Item(index)), inner) => Items { samples: index, last: Some(inner), probe: inner },
            (_, inner) => Items { samples: length, last: None, probe: inner },
        })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let (step, inner) = self.enter::<V>(Found::Map)?;
        let key = if matches!(step, Some(Step::Key)) { inner } else { inner.sampling() };
        visitor.visit_map(Entry { key: step.map(|_| key), value: inner })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match self.task {
            Task::Follow([], Goal::Identify(name)) => visitor.visit_map(NamedFields::new(&[(name, 0)], self, true)),
            Task::Follow([], Goal::Build(given)) => {
                match visitor.visit_map(NamedFields::new(given, self.sampling(), false)) {
                    Ok(_) => self.report::<V, _>(Found::Built),
                    Err(stop) => self.report::<V, _>(Found::Missing(stop.missing.ok_or(STOP)?)),
                }
            }
            _ => match self.enter::<V>(Found::Struct(name, names))? {
                (Some(Step::Field(name)), inner) => {
                    visitor.visit_map(NamedFields::new(&[(name, self.sample)], inner, false))
                }
                (_, inner) => visitor.visit_seq(Items { samples: names.len(), last: None, probe: inner }),
            },
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        if let Task::Follow([], Goal::Identify(name)) = self.task {
            return visitor.visit_enum(Variant { step: Some(Step::Variant(name)), probe: self, identifies: true });
        }
        let (step, inner) = self.enter::<V>(Found::Enum(name, names))?;
        visitor.visit_enum(Variant { step, probe: inner, identifies: false })
    }

    fn is_human_readable(&self) -> bool {
        self.is_readable
    }
}

/// A sequence of `samples` made-up items, followed by the item that the path leads to, if any.
struct Items<'a> {
    samples: usize,
    last: Option<Probe<'a>>,
    probe: Probe<'a>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let next = if self.samples > 0 { Some(self.probe.sampling()) } else { self.last.take() };
        self.samples = self.samples.saturating_sub(1);
        next.map(|probe| seed.deserialize(probe)).transpose()
    }
}

/// A map with one entry, or with none if `key` is `None`.
struct Entry<'a> {
    key: Option<Probe<'a>>,
    value: Probe<'a>,
}

impl<'de> MapAccess<'de> for Entry<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.key.take().map(|probe| seed.deserialize(probe)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.value)
    }
}

/// Presents a struct to serde as a map of only these fields. Each name comes with the index of its sample value.
struct NamedFields<'a> {
    fields: core::slice::Iter<'a, (&'static str, usize)>,
    probe: Probe<'a>,
    /// Whether to report which field the first name stands for, and stop before its value.
    identifies: bool,
}

impl<'a> NamedFields<'a> {
    fn new(fields: &'a [(&'static str, usize)], probe: Probe<'a>, identifies: bool) -> Self {
        Self { fields: fields.iter(), probe, identifies }
    }
}

impl<'de> MapAccess<'de> for NamedFields<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let Some(&(name, sample)) = self.fields.next() else { return Ok(None) };
        self.probe.sample = sample;
        let field = seed.deserialize(BorrowedStrDeserializer::new(name))?;
        if self.identifies { self.probe.identify(&field) } else { Ok(Some(field)) }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.probe).map_err(|_| STOP)
    }
}

/// The variant that `step` leads to.
struct Variant<'a> {
    step: Option<Step>,
    probe: Probe<'a>,
    /// Whether to report which variant that is, and stop before its content.
    identifies: bool,
}

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        let variant = match self.step {
            Some(Step::Variant(name)) => seed.deserialize(BorrowedStrDeserializer::new(name)),
            Some(Step::VariantAt(index)) => seed.deserialize(U64Deserializer::new(index as u64)),
            _ => seed.deserialize(U64Deserializer::new(0)),
        };
        if self.identifies { self.probe.identify(&variant?) } else { Ok((variant?, self.probe)) }
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.enter::<()>(Found::Leaf(Shape::Unit)).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_struct("", names, visitor)
    }
}
