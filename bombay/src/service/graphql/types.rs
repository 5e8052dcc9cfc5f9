//! The named types of a schema, made from type mappings. A type that is used twice is declared once.

use std::collections::{BTreeSet, HashMap};

use async_graphql::Value;
use async_graphql::dynamic::{Enum, Field, FieldFuture, InputObject, InputValue, Object, Scalar, Type, TypeRef};

use super::blobs;
use super::mapping::{Member, NULL_VARIANT, NamedType, TypeMapping};
use crate::Error;

pub(super) const LONG: &str = "Long";
const JSON: &str = "JSON";
const RESERVED: [&str; 13] = [
    "Query",
    "Mutation",
    "Subscription",
    "Int",
    "Float",
    "String",
    "Boolean",
    "ID",
    LONG,
    JSON,
    "Receipt",
    "Me",
    "ChangeKind",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    In,
    Out,
}

pub(super) struct Types {
    pub(super) all: Vec<Type>,
    /// Every name that is taken, with the mapping that it was declared for. A built-in or generated type has `None`.
    names: HashMap<String, Option<(TypeMapping, Direction)>>,
    /// The names that [`shared`](Self::shared) types have got, by the names that were wanted for them.
    shared: HashMap<String, String>,
}

/// A field that is resolved by looking up its name in the parent's value.
pub(super) fn plain_field(name: &str, ty: TypeRef) -> Field {
    let key = name.to_owned();
    Field::new(name, ty, move |context| {
        let value = match context.parent_value.as_value() {
            Some(Value::Object(fields)) => fields.get(key.as_str()),
            _ => None,
        };
        FieldFuture::from_value(value.filter(|value| **value != Value::Null).cloned())
    })
}

pub(super) fn nullable(ty: TypeRef) -> TypeRef {
    match ty {
        TypeRef::NonNull(inner) => *inner,
        ty => ty,
    }
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Checks that the names of one namespace are valid in GraphQL, and that none occurs twice.
pub(super) fn check_names<'a>(of: &str, names: impl IntoIterator<Item = &'a String>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    names.into_iter().try_for_each(|name| match (is_name(name), seen.insert(name)) {
        (false, _) => Err(Error::Wiring(format!(
            "`{name}` in {of} is no GraphQL name; use ASCII letters, digits and `_`, a letter first"
        ))),
        (_, false) => Err(Error::Wiring(format!(
            "the name `{name}` occurs twice in {of}; in a type, names must differ in more than case and punctuation"
        ))),
        _ => Ok(()),
    })
}

impl Types {
    pub(super) fn new() -> Self {
        let long = Scalar::new(LONG).description("An integer of up to 64 bits. Beyond 2^53 it is a string of digits.");
        let json = Scalar::new(JSON).description("Any JSON value.");
        let names = RESERVED.map(|name| (name.to_owned(), None)).into();
        Self { all: vec![long.into(), json.into()], names, shared: HashMap::new() }
    }

    /// Takes the first free name of `wanted`, `wanted2` and so on, unless `mapping` has one of them already. Returns
    /// the name, and whether it is new.
    fn reserve_name(&mut self, wanted: &str, mapping: Option<(TypeMapping, Direction)>) -> (String, bool) {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while let Some(owner) = self.names.get(&name) {
            if owner.is_some() && *owner == mapping {
                return (name, false);
            }
            number += 1;
            name = format!("{wanted}{number}");
        }
        self.names.insert(name.clone(), mapping);
        (name, true)
    }

    pub(super) fn unique_name(&mut self, wanted: &str) -> String {
        self.reserve_name(wanted, None).0
    }

    /// The name of a generated type that several fields use. `declare` makes it on first use.
    pub(super) fn shared(&mut self, wanted: &str, declare: impl FnOnce(&str) -> Type) -> String {
        self.shared.get(wanted).cloned().unwrap_or_else(|| {
            let name = self.unique_name(wanted);
            self.all.push(declare(&name));
            self.shared.insert(wanted.into(), name.clone());
            name
        })
    }

    pub(super) fn type_ref(&mut self, mapping: &TypeMapping, direction: Direction) -> Result<TypeRef, Error> {
        let name = match mapping {
            TypeMapping::Optional(inner) => return self.type_ref(inner, direction).map(nullable),
            TypeMapping::List(item) => {
                return Ok(TypeRef::NonNull(TypeRef::List(self.type_ref(item, direction)?.into()).into()));
            }
            TypeMapping::Json => return Ok(TypeRef::named(JSON)),
            TypeMapping::BlobInJson => {
                let cure = "show it in a field, an `Option<Blob>` or a `Vec<Blob>`";
                return Err(Error::Wiring(format!(
                    "GraphQL has no type for a `Blob` in a map, a tuple or a list of options; {cure}"
                )));
            }
            TypeMapping::Personal(inner) if direction == Direction::In => return self.type_ref(inner, direction),
            TypeMapping::Personal(inner) => self.declare_personal(inner)?,
            TypeMapping::Blob => blobs::declare(self, direction),
            TypeMapping::Boolean | TypeMapping::Unit => TypeRef::BOOLEAN.into(),
            TypeMapping::Int => TypeRef::INT.into(),
            TypeMapping::Long => LONG.into(),
            TypeMapping::Float => TypeRef::FLOAT.into(),
            TypeMapping::String => TypeRef::STRING.into(),
            TypeMapping::Enum(named) => self.declare(mapping, named, Direction::Out)?,
            TypeMapping::Object(named) | TypeMapping::OneOf(named) => self.declare(mapping, named, direction)?,
        };
        Ok(TypeRef::named_nn(name))
    }

    fn declare_personal(&mut self, inner: &TypeMapping) -> Result<String, Error> {
        let value = nullable(self.type_ref(inner, Direction::Out)?);
        let wanted = format!("Personal{}", value.to_string().replace(['[', '!'], "").replace(']', "List"));
        Ok(self.shared(&wanted, |name| {
            Object::new(name)
                .description("A value about a person. It is null once they have been forgotten.")
                .field(plain_field("value", value))
                .field(plain_field("isErased", TypeRef::named_nn(TypeRef::BOOLEAN)))
                .into()
        }))
    }

    fn declare(
        &mut self,
        mapping: &TypeMapping,
        NamedType { name, members, may_hold_null }: &NamedType,
        direction: Direction,
    ) -> Result<String, Error> {
        check_names("the types", [name])?;
        check_names(&format!("`{name}`"), members.iter().map(|member| &member.name))?;
        let suffix = if direction == Direction::In { "Input" } else { "" };
        let (name, is_new) = self.reserve_name(&format!("{name}{suffix}"), Some((mapping.clone(), direction)));
        if !is_new {
            return Ok(name);
        }
        let is_one_of = matches!(mapping, TypeMapping::OneOf(_));
        let mut fields = Vec::new();
        for member @ Member { name, mapping, has_default, .. } in members {
            let is_nullable =
                is_one_of || if direction == Direction::In { member.may_be_absent() } else { *has_default };
            let ty = self.type_ref(mapping, direction)?;
            fields.push((&**name, if is_nullable { nullable(ty) } else { ty }));
        }
        fields.extend((is_one_of && *may_hold_null).then(|| (NULL_VARIANT, TypeRef::named(TypeRef::STRING))));
        let fields = fields.into_iter();
        self.all.push(match (mapping, direction) {
            (TypeMapping::Enum(_), _) => Enum::new(&name).items(fields.map(|(name, _)| name)).into(),
            (_, Direction::Out) => {
                fields.fold(Object::new(&name), |object, (name, ty)| object.field(plain_field(name, ty))).into()
            }
            (_, Direction::In) => {
                let input =
                    fields.fold(InputObject::new(&name), |input, (name, ty)| input.field(InputValue::new(name, ty)));
                if is_one_of { input.oneof() } else { input }.into()
            }
        });
        Ok(name)
    }
}
