//! Exposes a projection as a list: a query that gives one page, and a subscription that keeps the same page live.

mod arguments;
mod filter;

use async_graphql::dynamic::{Enum, EnumItem, InputValue, Object, TypeRef};
use heck::ToUpperCamelCase;

pub(super) use self::arguments::request;
pub(in crate::service) use self::filter::IndexedFields;
use super::types::{Direction, Types, check_names, plain_field};
use super::view::{Signature, View, change_fields};
use crate::service::live::options::Relation;
use crate::service::live::rows::state_name;
use crate::{Error, ViewState};

/// The fields that every entry has, and that no relation can be named as.
const ENTRY_FIELDS: [&str; 3] = ["key", "cursor", "row"];

/// The types of one list that other lists refer to.
struct Names {
    entry: String,
    page: String,
    filter: Option<String>,
    order: String,
}

/// The types of all lists. They are named before any is declared, since lists can lead to each other.
pub(super) struct Lists<'a> {
    all: Vec<(&'a View, Names)>,
    page_info: String,
    total: String,
    state: String,
    change_kind: String,
}

impl<'a> Lists<'a> {
    pub(super) fn name(views: impl Iterator<Item = &'a View>, types: &mut Types) -> Result<Self, Error> {
        let mut all = Vec::new();
        for view in views {
            let mut name = |role| types.unique_name(&(view.name.to_upper_camel_case() + role));
            let (entry, page, order, filter) = (name("Entry"), name("Page"), name("Order"), name("Filter"));
            let orders = view.indexed.orders().into_iter().map(|(name, _)| name);
            check_names(&format!("the orders of `{}`", view.name), &Vec::from_iter(orders.clone()))?;
            types.all.push(Enum::new(&order).items(orders).into());
            all.push((view, Names { entry, page, filter: filter::declare(view, filter, types)?, order }));
        }
        let [page_info, total, state, change_kind] =
            ["PageInfo", "Total", "ViewState", "ListChangeKind"].map(|name| types.unique_name(name));
        let lists = Self { all, page_info, total, state, change_kind };
        lists.declare_shared(types);
        Ok(lists)
    }

    fn declare_shared(&self, types: &mut Types) {
        let (flag, cursor) = (|| TypeRef::named_nn(TypeRef::BOOLEAN), || TypeRef::named(TypeRef::STRING));
        let page_info = Object::new(&self.page_info)
            .description("A page may be short, or even empty, and still have another after it.")
            .field(plain_field("hasPreviousPage", flag()))
            .field(plain_field("hasNextPage", flag()))
            .field(plain_field("startCursor", cursor()).description("Pass it as `before` for the page before."))
            .field(plain_field("endCursor", cursor()).description("Pass it as `after` for the next page."));
        let total = Object::new(&self.total)
            .description("How many rows `where` and `search` find on all pages.")
            .field(plain_field("count", TypeRef::named_nn(TypeRef::INT)))
            .field(plain_field("isExact", flag()).description("If this is false there may be more."));
        let states = [
            (ViewState::Current, "The rows are at most a moment behind."),
            (ViewState::Building, "Rows may be missing or old, since the projection or an index is being built."),
            (ViewState::Stalled, "Some events wait behind a dead letter, or the projection has stopped."),
        ];
        let state = Enum::new(&self.state)
            .items(states.map(|(state, about)| EnumItem::new(state_name(state)).description(about)));
        let summary = EnumItem::new("SUMMARY").description("Only `pageInfo`, `total` or `state` has changed.");
        let change_kind = Enum::new(&self.change_kind).items(["RESET", "UPSERT", "REMOVE"]).item(summary);
        types.all.extend([page_info.into(), total.into(), state.into(), change_kind.into()]);
    }

    fn find(&self, name: &str) -> Option<&(&'a View, Names)> {
        self.all.iter().find(|(view, _)| view.name == name)
    }

    /// Declares the types of one list.
    pub(super) fn declare(&self, view: &View, types: &mut Types) -> Result<Signature, Error> {
        let own @ (_, names) = self.find(&view.name).ok_or(Error::NotFound)?;
        let fields = ENTRY_FIELDS.map(String::from);
        let relations = view.outline.relations.iter().map(|relation| &relation.field);
        check_names(&format!("the entries of `{}`", view.name), fields.iter().chain(relations))?;
        let cursor = plain_field("cursor", TypeRef::named_nn(TypeRef::STRING));
        let mut entry = Object::new(&names.entry)
            .field(plain_field("key", TypeRef::named_nn(TypeRef::ID)))
            .field(cursor.description("The entry's place. Cursors sort, as plain text, in the order of the list."))
            .field(plain_field("row", types.type_ref(&view.row, Direction::Out)?));
        for relation in &view.outline.relations {
            let target @ (list, names) = self.target_of(view, relation)?;
            let ty = if relation.has_many { TypeRef::named_nn(&names.page) } else { TypeRef::named(&names.entry) };
            let field = plain_field(&relation.field, ty)
                .description(format!("From `{}`. Needs the scope `{}`.", list.name, list.scope));
            let arguments = if relation.has_many { arguments(target) } else { Vec::new() };
            entry = entry.field(arguments.into_iter().fold(field, |field, argument| field.argument(argument)));
        }
        let summary = || {
            [("pageInfo", &self.page_info), ("total", &self.total), ("state", &self.state)]
                .map(|(name, ty)| plain_field(name, TypeRef::named_nn(ty)))
        };
        let page = Object::new(&names.page).field(plain_field("entries", TypeRef::named_nn_list_nn(&names.entry)));
        let change = types.unique_name(&(view.name.to_upper_camel_case() + "Change"));
        let changes =
            change_fields(&self.change_kind, &names.entry).chain(summary()).fold(Object::new(&change), Object::field);
        types.all.extend([entry.into(), summary().into_iter().fold(page, Object::field).into(), changes.into()]);
        Ok(Signature {
            about: format!("One page of rows. Needs the scope `{}`.", view.scope),
            answer: TypeRef::named(&names.page),
            change,
            arguments: [arguments(own), arguments(own)],
        })
    }

    fn target_of(
        &self,
        view: &View,
        Relation { field, list, projection, .. }: &Relation,
    ) -> Result<&(&'a View, Names), Error> {
        let target = self.find(list).filter(|(target, _)| target.projection == projection.0);
        target.ok_or_else(|| {
            let (own, projection) = (&view.name, projection.1);
            Error::Wiring(format!("`{field}` of `{own}` leads to `{list}`, and the service has no such list of the projection `{projection}`"))
        })
    }
}

fn arguments((view, names): &(&View, Names)) -> Vec<InputValue> {
    let named = |name, ty: &str, about| InputValue::new(name, TypeRef::named(ty)).description(about);
    let filter = names.filter.as_ref().map(|filter| named("where", filter, "Only rows that meet all of these."));
    let search = view
        .indexed
        .words
        .map(|_| named("search", TypeRef::STRING, "Only rows with words that begin with each of these."));
    let others = [
        named("orderBy", &names.order, "Without it, the rows come in the order of the index that finds them."),
        InputValue::new("keys", TypeRef::named_nn_list(TypeRef::ID)).description("Only these keys."),
        named("first", TypeRef::INT, "At most this many rows, from the start."),
        named("after", TypeRef::STRING, "After this cursor."),
        named("last", TypeRef::INT, "At most this many rows, from the end."),
        named("before", TypeRef::STRING, "Before this cursor."),
    ];
    filter.into_iter().chain(search).chain(others).collect()
}
