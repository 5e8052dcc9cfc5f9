//! A list's `where` and `orderBy`: their types, and what a client's filter asks of the rows.
//!
//! A comparison with an indexed field is made on the stored row, so that an index can serve it. Any other is made on the
//! row as it is shown.

use std::ops::Bound;

use async_graphql::dynamic::{InputObject, InputValue, TypeRef};
use heck::{ToLowerCamelCase, ToShoutySnakeCase};
use serde_json::{Map, Value};

use crate::Error;
use crate::domain::form::KeyForm;
use crate::domain::index::conditions::Condition;
use crate::domain::index::definition::{Field, Input, Kind, Layout};
use crate::domain::key_range::{Direction, KeyRange};
use crate::domain::key_ranges::KeyRanges;
use crate::service::graphql::mapping::{Member, TypeMapping};
use crate::service::graphql::row::{MAX_FILTER_BYTES, Test};
use crate::service::graphql::types::{self, Types, check_names, nullable};
use crate::service::graphql::view::View;
use crate::service::live::options::Outline;
use crate::service::live::request::{Request, SortBy};

const MAX_LISTED_VALUES: usize = 256;
const RANGE_OPERATORS: [&str; 4] = ["gt", "gte", "lt", "lte"];

/// The indexed fields that a list's clients may use.
#[derive(Default)]
pub(in crate::service) struct IndexedFields {
    compared: Vec<Compared>,
    /// Each field's name in `UPPER_CASE`, and its place.
    sorted: Vec<(String, usize)>,
    /// The place of the words that `search` looks at.
    pub(super) words: Option<usize>,
}

struct Compared {
    name: String,
    field: usize,
    operators: Operators,
    /// For a collection, it is that of the items.
    mapping: TypeMapping,
    input: Input,
    form: KeyForm,
}

/// Which comparisons a field allows. The variant's name ends that of their input type.
#[derive(Clone, Copy, Debug)]
enum Operators {
    Comparison,
    /// Those for a collection.
    Items,
    /// Those for a personal value.
    Equality,
}

impl IndexedFields {
    pub(in crate::service) fn new(layout: Layout, outline: &Outline) -> Self {
        let mut indexed = Self::default();
        let mut offered: Vec<_> =
            layout.fields.iter().enumerate().filter(|(field, _)| outline.offers(*field)).collect();
        // An `Option` may be indexed both whole and by its content. The former allows more comparisons.
        offered.sort_by_key(|(_, field)| field.has_many());
        for (field, Field { name, kind, input, form, is_personal }) in offered {
            match kind {
                Kind::One => indexed.sorted.push((name.to_shouty_snake_case(), field)),
                Kind::Each => {}
                Kind::Words => indexed.words = Some(field),
            }
            let name = name.to_lower_camel_case();
            if let Some(input) = input.filter(|_| indexed.find(&name).is_none()) {
                let mapping = TypeMapping::from_shape(&(input.shape)(), "");
                indexed.compared.push(Compared {
                    name,
                    field,
                    operators: match kind {
                        _ if *is_personal => Operators::Equality,
                        Kind::Each => Operators::Items,
                        _ => Operators::Comparison,
                    },
                    mapping,
                    input,
                    form: *form,
                });
            }
        }
        indexed
    }

    fn find(&self, name: &str) -> Option<&Compared> {
        self.compared.iter().find(|compared| compared.name == name)
    }

    /// The values of `orderBy`. A field that is called `key` takes the name from the rows' keys.
    pub(super) fn orders(&self) -> Vec<(String, (SortBy, Direction))> {
        let by_key = self.sorted.iter().all(|(name, _)| name != "KEY").then_some(("KEY", SortBy::Key));
        let fields = by_key.into_iter().chain(self.sorted.iter().map(|(name, field)| (&**name, SortBy::Field(*field))));
        let directions = [("ASC", Direction::Ascending), ("DESC", Direction::Descending)];
        fields
            .flat_map(|(name, by)| directions.map(|(suffix, direction)| (format!("{name}_{suffix}"), (by, direction))))
            .collect()
    }
}

/// The fields of the shown row that can be compared, and that no index has.
fn unindexed(view: &View) -> impl Iterator<Item = &Member> {
    let members = if let TypeMapping::Object(row) = &*view.row { &row.members[..] } else { &[] };
    members.iter().filter(|member| member.mapping.is_comparable() && view.indexed.find(&member.name).is_none())
}

/// Declares the list's filter under `name`, and returns that, unless the rows have nothing to compare.
pub(super) fn declare(view: &View, name: String, types: &mut Types) -> Result<Option<String>, Error> {
    let indexed = view.indexed.compared.iter().map(|it| (&it.name, &it.mapping, it.operators, "It is in an index."));
    let others = unindexed(view)
        .map(|it| (&it.name, &it.mapping, Operators::Comparison, "It is in no index, so pages may be short."));
    let fields: Vec<_> = indexed.chain(others).collect();
    check_names(&format!("the filter of `{}`", view.name), fields.iter().map(|(name, ..)| *name))?;
    let mut filter = InputObject::new(&name);
    for (name, mapping, role, about) in &fields {
        let ty = nullable(types.type_ref(mapping, types::Direction::In)?).to_string();
        filter = filter.field(InputValue::new(*name, TypeRef::named(operators(&ty, *role, types))).description(*about));
    }
    Ok((!fields.is_empty()).then_some(name).inspect(|_| types.all.push(filter.into())))
}

/// The input type that has the operators for values of the type `ty`. It is declared on first use.
fn operators(ty: &str, role: Operators, types: &mut Types) -> String {
    let (one, list) =
        (|name| InputValue::new(name, TypeRef::named(ty)), |name| InputValue::new(name, TypeRef::named_nn_list(ty)));
    let operators = match role {
        Operators::Items => vec![one("has"), list("hasAny"), list("hasAll")],
        Operators::Equality => vec![one("eq"), list("in")],
        Operators::Comparison => {
            let is_null = InputValue::new("isNull", TypeRef::named(TypeRef::BOOLEAN));
            [one("eq"), list("in")].into_iter().chain(RANGE_OPERATORS.map(one)).chain([is_null]).collect()
        }
    };
    types.shared(&format!("{ty}{role:?}"), |name| {
        let input =
            InputObject::new(name).description("All that are given must hold. One that is null asks for nothing.");
        operators.into_iter().fold(input, InputObject::field).into()
    })
}

/// Adds what `filter` asks for to `request`.
pub(super) fn read(view: &View, filter: Value, request: &mut Request) -> Result<(), String> {
    for (name, operators) in fields_of(filter).ok_or("`where` must be an object, such as `{ field: { eq: .. } }`")? {
        let no_operator =
            || format!("`{name}` in `where` must be an object that names a comparison, such as `{{ eq: .. }}`");
        for (operator, operand) in fields_of(operators).ok_or_else(no_operator)? {
            let wrong = |why: String| format!("`{name}: {{ {operator} }}` in `where`: {why}");
            let tests = tests(&operator, operand).map_err(wrong)?;
            if let Some(compared) = view.indexed.find(&name) {
                let conditions = tests
                    .into_iter()
                    .map(|test| Ok(Condition { field: compared.field, values: compared.values(test)? }));
                request.conditions.fields.extend(conditions.collect::<Result<Vec<_>, String>>().map_err(wrong)?);
            } else if let Some(member) = unindexed(view).find(|member| member.name == name) {
                let checked = tests
                    .into_iter()
                    .map(|test| Ok((name.clone(), test.try_map(|value| member.mapping.comparand(value))?)));
                request.filter.extend(checked.collect::<Result<Vec<_>, String>>().map_err(wrong)?);
            }
        }
    }
    Ok(())
}

/// The fields that are not null. async-graphql lets any value pass for an input object.
fn fields_of(value: Value) -> Option<Map<String, Value>> {
    let Value::Object(mut fields) = value else { return None };
    fields.retain(|_, value| !value.is_null());
    Some(fields)
}

fn tests(operator: &str, operand: Value) -> Result<Vec<Test>, String> {
    let list = |operand| match operand {
        Value::Array(values) if values.len() > MAX_LISTED_VALUES => {
            Err(format!("it may list {MAX_LISTED_VALUES} values"))
        }
        Value::Array(values) => Ok(values),
        only => Ok(vec![only]),
    };
    Ok(match operator {
        "eq" | "has" => vec![Test::Among(vec![operand])],
        "in" | "hasAny" => vec![Test::Among(list(operand)?)],
        "hasAll" => list(operand)?.into_iter().map(|value| Test::Among(vec![value])).collect(),
        "gt" | "gte" => vec![Test::Above { value: operand, or_equal: operator == "gte" }],
        "lt" | "lte" => vec![Test::Below { value: operand, or_equal: operator == "lte" }],
        "isNull" => vec![Test::IsNull(operand == true)],
        _ => return Err("there is no such operator".into()),
    })
}

impl Compared {
    /// The encoded values that pass `test`. A null passes none but `isNull`.
    fn values(&self, test: Test) -> Result<KeyRanges, String> {
        let null = matches!(self.mapping, TypeMapping::Optional(_)).then(|| self.encode(Value::Null).ok()).flatten();
        let not_null = null.as_ref().map_or(KeyRanges::all(), |null| {
            KeyRanges::from_iter([Direction::Descending.past(null), Direction::Ascending.past(null)])
        });
        let bound = |value, or_equal| self.encode(value).map(if or_equal { Bound::Included } else { Bound::Excluded });
        Ok(match test {
            Test::Among(values) => {
                KeyRanges::only(values.into_iter().map(|value| self.encode(value)).collect::<Result<Vec<_>, _>>()?)
            }
            Test::Above { value, or_equal } => {
                not_null.intersection(&KeyRange::between(bound(value, or_equal)?, Bound::Unbounded).into())
            }
            Test::Below { value, or_equal } => {
                not_null.intersection(&KeyRange::between(Bound::Unbounded, bound(value, or_equal)?).into())
            }
            Test::IsNull(true) => KeyRanges::only(null),
            Test::IsNull(false) => not_null,
        })
    }

    /// Shows the form of a time or a date, which their own errors do not.
    fn example(&self) -> String {
        let examples = (self.form.examples)().into_iter().filter_map(|bytes| (self.form.text)(&bytes));
        let mut dated = examples.filter(|text| text.starts_with(|first: char| first.is_ascii_digit()));
        dated.next().map(|text| format!("; write it like {text:?}")).unwrap_or_default()
    }

    fn encode(&self, value: Value) -> Result<Vec<u8>, String> {
        let value = self.mapping.to_serde(value)?;
        let encoded =
            crate::engine::panic_to_error(|| Ok((self.input.encode)(value))).map_err(|_| "the value cannot be read")?;
        let encoded = encoded.map_err(|cause| format!("{:.256}{}", cause.to_string(), self.example()))?;
        (encoded.len() <= MAX_FILTER_BYTES + 1).then_some(encoded).ok_or_else(|| "the value is over 1 KiB".into())
    }
}
