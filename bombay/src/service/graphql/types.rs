//! The named types of a schema, made from forms. A type that is used twice is declared once.

use std::collections::{BTreeSet, HashMap};

use async_graphql::Value;
use async_graphql::dynamic::{Enum, Field, FieldFuture, InputObject, InputValue, Object, Scalar, Type, TypeRef};

use super::form::{Form, Member, Named};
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
    /// With the form behind each name, if it has one.
    names: HashMap<String, Option<(Form, Direction)>>,
}

/// A field whose value stands under its name in its parent's.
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

/// Checks names that stand side by side.
pub(super) fn check_names<'a>(of: &str, names: impl IntoIterator<Item = &'a String>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    names.into_iter().try_for_each(|name| {
        let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match (is_valid, seen.insert(name)) {
            (false, _) => Err(Error::Wiring(format!(
                "`{name}` in {of} is no GraphQL name; use ASCII letters, digits and `_`, a letter first"
            ))),
            (_, false) => Err(Error::Wiring(format!("the name `{name}` occurs twice in {of}"))),
            _ => Ok(()),
        }
    })
}

impl Types {
    pub(super) fn new() -> Self {
        let long = Scalar::new(LONG).description("An integer of up to 64 bits. Beyond 2^53 it is a string of digits.");
        let json = Scalar::new(JSON).description("Any JSON value.");
        Self { all: vec![long.into(), json.into()], names: RESERVED.map(|name| (name.to_owned(), None)).into() }
    }

    /// The first free one of `wanted`, `wanted2` and so on, unless `form` has one of them already.
    fn claim(&mut self, wanted: &str, form: Option<(Form, Direction)>) -> (String, bool) {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while let Some(owner) = self.names.get(&name) {
            if owner.is_some() && *owner == form {
                return (name, false);
            }
            number += 1;
            name = format!("{wanted}{number}");
        }
        self.names.insert(name.clone(), form);
        (name, true)
    }

    pub(super) fn fresh(&mut self, wanted: &str) -> String {
        self.claim(wanted, None).0
    }

    pub(super) fn refer(&mut self, form: &Form, direction: Direction) -> Result<TypeRef, Error> {
        let name = match form {
            Form::Optional(inner) => return self.refer(inner, direction).map(nullable),
            Form::List(item) => return Ok(TypeRef::NonNull(TypeRef::List(self.refer(item, direction)?.into()).into())),
            Form::Json => return Ok(TypeRef::named(JSON)),
            Form::Boolean | Form::Unit => TypeRef::BOOLEAN.into(),
            Form::Int => TypeRef::INT.into(),
            Form::Long => LONG.into(),
            Form::Float => TypeRef::FLOAT.into(),
            Form::String => TypeRef::STRING.into(),
            Form::Enum(named) => self.declare(form, named, Direction::Out)?,
            Form::Object(named) | Form::OneOf(named) => self.declare(form, named, direction)?,
        };
        Ok(TypeRef::named_nn(name))
    }

    fn declare(&mut self, form: &Form, Named { name, members }: &Named, direction: Direction) -> Result<String, Error> {
        check_names("the types", [name])?;
        check_names(&format!("`{name}`"), members.iter().map(|member| &member.name))?;
        let suffix = if direction == Direction::In { "Input" } else { "" };
        let (name, is_new) = self.claim(&format!("{name}{suffix}"), Some((form.clone(), direction)));
        if !is_new {
            return Ok(name);
        }
        let is_one_of = matches!(form, Form::OneOf(_));
        let mut fields = Vec::new();
        for Member { name, form, may_be_absent, has_default, .. } in members {
            let is_nullable = is_one_of || if direction == Direction::In { *may_be_absent } else { *has_default };
            let ty = self.refer(form, direction)?;
            fields.push((name, if is_nullable { nullable(ty) } else { ty }));
        }
        let fields = fields.into_iter();
        self.all.push(match (form, direction) {
            (Form::Enum(_), _) => Enum::new(&name).items(fields.map(|(name, _)| name)).into(),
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
