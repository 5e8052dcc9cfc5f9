//! Writes the selected fields of a view's rows straight to JSON text, one row at a time.
//!
//! async-graphql would build the whole answer as a tree first, which takes up to twenty times the memory of the text.

use std::collections::HashMap;
use std::sync::Arc;

use async_graphql::dynamic::ResolverContext;
use async_graphql::parser::types::{self, Field, SelectionSet};
use async_graphql::registry::MetaTypeName;
use serde_json::{Map, Value, json};

use super::output::hidden_mark;
use super::text::Text;
use super::variables::Arguments;
use crate::service::budget::Account;
use crate::service::budget::cpu::{Heavy, heavy};
use crate::service::live::rows::{Gap, Page, Row};
use crate::service::problem::Problem;

/// An answer that may have more values than this is too long a step for the runtime's workers.
const LIGHT_VALUES: usize = 2_000;
/// This much of a row's text takes about as long to write as one value.
const BYTES_PER_VALUE: usize = 128;

/// A field of a request with all that is selected below it. Fragments are expanded, and fields of one name are merged.
pub(super) struct Selection {
    /// The field's alias, or else its name.
    pub(super) key: Box<str>,
    pub(super) name: Box<str>,
    /// Its arguments that are not null. They are kept only for a view, until its request is made.
    pub(super) arguments: Map<String, Value>,
    /// For a relation: the place of its page among those of a row, and whether the field is that page or its one entry.
    pub(super) related: Option<(usize, bool)>,
    kind: Kind,
    /// The number of fields, this one included.
    pub(super) size: usize,
}

pub(super) struct Selected {
    pub(super) text: Text,
    /// A field that has been written as null, because serde does not tell its value.
    pub(super) hidden: Option<Box<str>>,
    /// The rows that are missing from the pages that were written.
    pub(super) gaps: Vec<Arc<Gap>>,
}

enum Kind {
    Scalar,
    Object(Vec<Selection>),
    TypeName(Value),
}

/// The fields of `sets`, grouped by their keys in the order of the document.
fn group<'a>(context: &'a ResolverContext<'_>, sets: impl Iterator<Item = &'a SelectionSet>) -> Vec<Vec<&'a Field>> {
    let (mut groups, mut places) = (Vec::<Vec<&Field>>::new(), HashMap::new());
    let mut pending: Vec<_> = sets.flat_map(|set| &set.items).collect();
    pending.reverse();
    while let Some(selection) = pending.pop() {
        // The schema has no unions or interfaces, so every fragment of a valid document applies.
        let fragment = match &selection.node {
            types::Selection::Field(field) => {
                let place = *places.entry(&field.node.response_key().node).or_insert(groups.len());
                groups.resize_with(groups.len().max(place + 1), Vec::new);
                groups[place].push(&field.node);
                continue;
            }
            types::Selection::InlineFragment(inline) => Some(&inline.node.selection_set),
            types::Selection::FragmentSpread(spread) => {
                context.query_env.fragments.get(&spread.node.fragment_name.node).map(|named| &named.node.selection_set)
            }
        };
        pending.extend(fragment.into_iter().flat_map(|set| set.node.items.iter().rev()));
    }
    groups
}

impl Selection {
    /// The selection of the root field that `context` resolves, in the root type `root`.
    pub(super) fn of(context: &ResolverContext<'_>, root: &str) -> Self {
        Self::of_root(context, root, false)
    }

    /// Like [`of`](Self::of), with the arguments of each field.
    pub(super) fn with_arguments(context: &ResolverContext<'_>, root: &str) -> Self {
        Self::of_root(context, root, true)
    }

    fn of_root(context: &ResolverContext<'_>, root: &str, keeps_arguments: bool) -> Self {
        let own = &context.item.node;
        let roots = group(context, [&context.query_env.operation.node.selection_set.node].into_iter());
        let same = roots.into_iter().find(|fields| fields[0].response_key().node == own.response_key().node);
        Self::merge(context, root, &same.unwrap_or(vec![own]), keeps_arguments)
    }

    fn merge(context: &ResolverContext<'_>, parent: &str, fields: &[&Field], keeps_arguments: bool) -> Self {
        let (first, name) = (fields[0], fields[0].name.node.as_str());
        let declared = context.schema_env.registry.types.get(parent).and_then(|parent| parent.field_by_name(name));
        let own_type = declared.map_or("", |field| MetaTypeName::concrete_typename(&field.ty));
        let kind = match context.schema_env.registry.types.get(own_type) {
            _ if name == "__typename" => Kind::TypeName(parent.into()),
            Some(own) if own.is_composite() => {
                let sets = fields.iter().filter(|field| field.name.node == name).map(|field| &field.selection_set.node);
                Kind::Object(
                    group(context, sets)
                        .iter()
                        .map(|fields| Self::merge(context, own_type, fields, keeps_arguments))
                        .collect(),
                )
            }
            _ => Kind::Scalar,
        };
        let size = 1 + if let Kind::Object(below) = &kind { below.iter().map(|field| field.size).sum() } else { 0 };
        let given = Arguments { field: first, ..Arguments::of(context) };
        let names = first.arguments.iter().filter(|_| keeps_arguments).map(|(name, _)| name.node.as_str());
        let arguments = names.filter_map(|name| Some((name.into(), given.get(name)?))).collect();
        Self { key: first.response_key().node.as_str().into(), name: name.into(), arguments, related: None, kind, size }
    }

    fn below(&self) -> &[Self] {
        if let Kind::Object(below) = &self.kind { below } else { &[] }
    }

    pub(super) fn below_mut(&mut self) -> &mut [Self] {
        if let Kind::Object(below) = &mut self.kind { below } else { &mut [] }
    }

    /// Whether the field `name` is selected directly below this one.
    pub(super) fn has(&self, name: &str) -> bool {
        self.below().iter().any(|field| *field.name == *name)
    }

    /// Writes the selected parts of `value`. `before` is the length of the answer's other fields.
    pub(super) fn value(&self, value: &Value, account: &Arc<Account>, before: usize) -> Result<Selected, Problem> {
        Writer::run(account, before, |writer| writer.value(self, value))
    }

    /// Writes the selected parts of a list's page, or of a plain view's entries.
    pub(super) fn page(
        &self,
        page: &Page,
        is_list: bool,
        account: &Arc<Account>,
        before: usize,
    ) -> Result<Selected, Problem> {
        Writer::run(account, before, |writer| {
            if is_list { writer.page(self, page, &json!(page.summary)) } else { writer.entries(self, page) }
        })
    }

    /// Writes the selected parts of a subscription's message, whose fields are those of `change`, and the entries of `page`.
    pub(super) fn change(&self, change: &Value, page: &Page, account: &Arc<Account>) -> Result<Selected, Problem> {
        Writer::run(account, 0, |writer| writer.page(self, page, change))
    }

    /// Leaves the runtime's workers if writing `rows` may take long.
    pub(super) fn prepare_for(&self, rows: &[Arc<Row>]) -> impl Future<Output = Option<Heavy>> {
        let weight: usize = rows.iter().map(|row| 1 + row.bytes() / BYTES_PER_VALUE).sum();
        heavy(weight.saturating_mul(self.size) > LIGHT_VALUES)
    }
}

struct Writer<'a> {
    text: Text,
    account: &'a Arc<Account>,
    before: usize,
    hidden: Option<Box<str>>,
    gaps: Vec<Arc<Gap>>,
}

type Written = Result<(), Problem>;

impl Writer<'_> {
    fn run(
        account: &Arc<Account>,
        before: usize,
        write: impl FnOnce(&mut Writer<'_>) -> Written,
    ) -> Result<Selected, Problem> {
        let mut writer = Writer { text: Text::default(), account, before, hidden: None, gaps: Vec::new() };
        write(&mut writer).map(|()| Selected { text: writer.text, hidden: writer.hidden, gaps: writer.gaps })
    }

    /// Writes an object that has the entries of `page`, and the fields of `others`.
    fn page(&mut self, selection: &Selection, page: &Page, others: &Value) -> Written {
        self.gaps.extend(page.gaps.iter().cloned());
        self.object(selection, |writer, field| match &*field.name {
            "entries" => writer.list(&page.rows, |writer, row| writer.entry(field, row)),
            name => writer.value(field, &others[name]),
        })
    }

    fn entries(&mut self, selection: &Selection, page: &Page) -> Written {
        self.gaps.extend(page.gaps.iter().cloned());
        self.list(&page.rows, |writer, row| writer.entry(selection, row))
    }

    fn entry(&mut self, selection: &Selection, row: &Row) -> Written {
        let mut parsed = None;
        self.object(selection, |writer, field| {
            match (field.related.map(|(place, has_many)| (&row.related[place], has_many)), &*field.name) {
                (Some((page, true)), _) => writer.page(field, page, &json!(page.summary)),
                (Some((page, false)), _) => {
                    writer.gaps.extend(page.gaps.iter().cloned());
                    match page.rows.first() {
                        Some(related) => writer.entry(field, related),
                        None => writer.scalar(&Value::Null),
                    }
                }
                (_, "key") => writer.scalar(&row.key),
                (_, "cursor") => writer.scalar(&row.cursor),
                _ => writer
                    .value(field, parsed.get_or_insert_with(|| serde_json::from_str(&row.json).unwrap_or_default())),
            }
        })
    }

    fn value(&mut self, selection: &Selection, value: &Value) -> Written {
        match (&selection.kind, value) {
            (Kind::Object(_), Value::Array(items)) => self.list(items, |writer, item| writer.value(selection, item)),
            (Kind::Object(_), Value::Object(_)) => self.object(selection, |writer, field| {
                let part = &value[&*field.name];
                if part.is_null() && writer.hidden.is_none() && value.get(hidden_mark(&field.name)).is_some() {
                    writer.hidden = Some(field.name.clone());
                }
                writer.value(field, part)
            }),
            _ => self.scalar(value),
        }
    }

    fn object(&mut self, selection: &Selection, mut value: impl FnMut(&mut Self, &Selection) -> Written) -> Written {
        // An object whose fields are all skipped is null, as it is where async-graphql writes it.
        if selection.below().is_empty() {
            return self.scalar(&Value::Null);
        }
        for (index, field) in selection.below().iter().enumerate() {
            // A GraphQL name needs no escapes.
            for part in [if index == 0 { "{\"" } else { ",\"" }, &field.key, "\":"] {
                self.text.push(part.as_bytes());
            }
            match &field.kind {
                Kind::TypeName(name) => self.scalar(name)?,
                _ => value(self, field)?,
            }
        }
        self.text.push(b"}");
        Ok(())
    }

    fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T) -> Written) -> Written {
        self.text.push(b"[");
        for (index, item) in items.iter().enumerate() {
            self.text.push(if index == 0 { b"" } else { b"," });
            write(self, item)?;
        }
        self.text.push(b"]");
        self.text.reserve(self.account, self.before)
    }

    fn scalar(&mut self, value: &impl serde::Serialize) -> Written {
        self.text.push_json(value);
        self.text.reserve(self.account, self.before)
    }
}
