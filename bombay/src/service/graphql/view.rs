//! Exposes a projection as a query and a subscription. Both take the same arguments, which select the rows to return (a
//! *window*).

use std::ops::Bound;
use std::sync::Arc;

use async_graphql::Value;
use async_graphql::dynamic::{
    Field, FieldFuture, FieldValue, InputObject, InputValue, Object, ResolverContext, SubscriptionField,
    SubscriptionFieldFuture, TypeRef,
};
use futures_util::stream;
use heck::ToUpperCamelCase;

use super::mapping::{Member, TypeMapping};
use super::selection::{Selected, Selection};
use super::subscription::Subscription;
use super::text::Text;
use super::types::{Direction, LONG, Types, nullable, plain_field};
use super::{Operation, argument, gaps, id_text, outcome};
use crate::domain::projection::check_row_key;
use crate::service::Scope;
use crate::service::auth::caller::WatchedCaller;
use crate::service::budget::Resource;
use crate::service::live::keys::KeyRanges;
use crate::service::live::reader::{MAX_WINDOW_KEYS, WindowSpec, too_many_keys};
use crate::service::live::session::Session;
use crate::service::problem::{Code, Problem};
use crate::{Error, Position};

/// The most keys that a request may list, since each key costs a separate read of the store.
const MAX_LISTED_KEYS: usize = 1_000;

#[derive(Clone)]
pub(in crate::service) struct View {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) row: Arc<TypeMapping>,
    pub(in crate::service) parse_key: fn(&str) -> Option<Vec<u8>>,
}

impl View {
    pub(super) fn fields(&self, index: usize, types: &mut Types) -> Result<(Field, SubscriptionField), Error> {
        let (entry, change, filter) = self.declare_types(types)?;
        let window = || {
            let id = |name, about| InputValue::new(name, TypeRef::named(TypeRef::ID)).description(about);
            let arguments = [
                InputValue::new("keys", TypeRef::named_nn_list(TypeRef::ID)).description("Only these keys."),
                id("from", "From this key on."),
                id("after", "After this key: the last one of the page before."),
                id("to", "Up to and including this key."),
                InputValue::new("first", TypeRef::named(TypeRef::INT)).description("At most this many rows."),
            ];
            let filter = filter.as_ref().map(|filter| {
                InputValue::new("where", TypeRef::named(filter)).description("Only rows with these values.")
            });
            arguments.into_iter().chain(filter)
        };
        let (about, view) =
            (format!("Rows in the order of their keys. Needs the scope `{}`.", self.scope), Arc::new(self.clone()));
        let query = Field::new(&self.name, TypeRef::named_nn_list(entry), move |context| {
            let view = view.clone();
            FieldFuture::new(async move {
                let read = view.read(index, context.data()?, &context).await;
                // The executor puts the text in the place of this null.
                Ok(outcome(&context, read.map(|()| Value::Null)).and(FieldValue::NONE))
            })
        });
        let written =
            InputValue::new("atLeast", TypeRef::named(LONG)).description("Waits for the write with this `position`.");
        let view = Arc::new(self.clone());
        let subscription = SubscriptionField::new(&self.name, TypeRef::named_nn(change), move |context| {
            let view = view.clone();
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let subscription = view.open(index, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(subscription.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        Ok((
            window().fold(query.description(&about), Field::argument).argument(written),
            window().fold(subscription.description(about), SubscriptionField::argument),
        ))
    }

    /// Declares the view's entry, change and filter types, and returns their names. There is no filter type if a row
    /// has no field that the `where` argument could compare.
    fn declare_types(&self, types: &mut Types) -> Result<(String, String, Option<String>), Error> {
        let row = types.type_ref(&self.row, Direction::Out)?;
        let [entry, change, filter] =
            ["Entry", "Change", "Filter"].map(|role| types.unique_name(&(self.name.to_upper_camel_case() + role)));
        let key = plain_field("key", TypeRef::named_nn(TypeRef::ID));
        types.all.push(Object::new(&entry).field(key).field(plain_field("row", row)).into());
        let fields = [
            ("sequence", TypeRef::named_nn(LONG), "Counts from 1 with no gap."),
            ("kind", TypeRef::named_nn("ChangeKind"), "RESET replaces all that the client holds."),
            ("entries", TypeRef::named_nn_list_nn(&entry), "All rows for RESET, one for UPSERT, none for REMOVE."),
            ("key", TypeRef::named(TypeRef::ID), "The key of an UPSERT or a REMOVE."),
            ("cause", TypeRef::named(LONG), "The position of the last event that changed the row, if it is known."),
        ];
        let fields = fields.into_iter().map(|(name, ty, about)| plain_field(name, ty).description(about));
        types.all.push(fields.fold(Object::new(&change), Object::field).into());

        let mut input = InputObject::new(&filter);
        for Member { name, mapping, .. } in self.row.filterable_members() {
            input = input.field(InputValue::new(name, nullable(types.type_ref(mapping, Direction::In)?)));
        }
        let filter = self.row.filterable_members().next().map(|_| filter).inspect(|_| types.all.push(input.into()));
        Ok((entry, change, filter))
    }

    async fn read(&self, index: usize, operation: &Operation, context: &ResolverContext<'_>) -> Result<(), Problem> {
        let selection = Selection::of(context, "Query");
        if !operation.output.lock().claim(&selection.key) {
            return Ok(());
        }
        let principal = &operation.caller.principal;
        principal.require(self.scope)?;
        let position = |value| {
            TypeMapping::Long
                .to_serde(value)
                .ok()
                .and_then(|position| position.as_u64())
                .map(Position::new)
                .ok_or_else(|| Code::BadInput.because("`atLeast` is no position"))
        };
        let written = argument(context, "atLeast").map(position).transpose()?;
        let read = operation.executor.views[index].reader(principal, &self.spec(context)?)?.query(written).await?;
        let _heavy = selection.prepare_for(read.rows.values()).await;
        let before = operation.output.lock().views.values().flatten().map(Text::len).sum();
        let Selected { text, hidden } =
            selection.entries(&Vec::from_iter(read.rows.values()), &operation.account, before)?;
        if let Some(error) = gaps::error(read.gaps.values(), hidden.as_deref()) {
            context.add_error(context.set_error_path(error.into_server_error(context.item.pos)));
        }
        // Freeing the rows is a long step too.
        drop(read);
        operation.output.lock().views.insert(selection.key, Some(text));
        Ok(())
    }

    fn open(
        &self,
        index: usize,
        Operation { executor, caller, account, end, .. }: &Operation,
        context: &ResolverContext<'_>,
    ) -> Result<Subscription, Problem> {
        caller.principal.require(self.scope)?;
        let session = Session {
            view: executor.views[index].clone(),
            scope: self.scope,
            requested: self.spec(context)?,
            _slot: account.reserve(Resource::Subscriptions, 1)?,
            watched: WatchedCaller::new(executor.auth.clone(), caller.clone()),
            end: end.clone().unwrap_or_else(|| executor.session_end()),
            cursor: None,
        };
        Subscription::new(session, Selection::of(context, "Subscription"), context.item.pos, account)
    }

    fn spec(&self, context: &ResolverContext<'_>) -> Result<WindowSpec, Problem> {
        let key = |id| {
            let text = id_text(id);
            let key = (self.parse_key)(&text).filter(|key| check_row_key(key).is_ok());
            key.ok_or_else(|| {
                Code::BadInput.because(format_args!(
                    "{text:.64?} is no key of `{}`; a key with several parts has them all, joined by `/`",
                    self.name
                ))
            })
        };
        let bound = |name, kind: fn(Vec<u8>) -> Bound<Vec<u8>>| {
            argument(context, name).map_or(Ok(Bound::Unbounded), |id| key(id).map(kind))
        };
        let mut ranges = KeyRanges::between(bound("from", Bound::Included)?, bound("to", Bound::Included)?)
            .intersection(&KeyRanges::between(bound("after", Bound::Excluded)?, Bound::Unbounded));
        if let Some(Ok(serde_json::Value::Array(keys))) =
            argument(context, "keys").map(|keys| TypeMapping::List(TypeMapping::Json.into()).to_serde(keys))
        {
            if keys.len() > MAX_LISTED_KEYS {
                return Err(Code::WindowTooLarge.because(format_args!("`keys` may list {MAX_LISTED_KEYS} keys")));
            }
            ranges = KeyRanges::only(keys.into_iter().map(key).collect::<Result<Vec<_>, _>>()?).intersection(&ranges);
        }
        let first = match argument(context, "first").map(|first| first.as_u64()) {
            Some(None) => return Err(Code::BadInput.because("`first` cannot be negative")),
            Some(Some(first)) if first > MAX_WINDOW_KEYS as u64 => return Err(too_many_keys()),
            first => first.flatten().map(|first| first as usize),
        };
        let filter = argument(context, "where").map(|requested| self.row.filter(requested)).transpose();
        Ok(WindowSpec { ranges, first, filter: filter.map_err(|why| Code::BadInput.because(why))?.unwrap_or_default() })
    }
}
