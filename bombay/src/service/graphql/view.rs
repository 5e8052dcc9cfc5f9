//! Exposes a projection as a query and a subscription. Both take the same arguments, which select the rows to return (a
//! *window*). A plain view's arguments and types are here, and a list's in `list`.

use std::any::TypeId;
use std::ops::Bound;
use std::sync::Arc;

use async_graphql::dynamic::{
    Field, FieldFuture, FieldValue, InputObject, InputValue, Object, ResolverContext, SubscriptionField,
    SubscriptionFieldFuture, TypeRef,
};
use futures_util::stream;
use heck::ToUpperCamelCase;
use serde_json::Value;

use super::list::{self, IndexedFields};
use super::mapping::{Member, TypeMapping};
use super::selection::Selection;
use super::subscription::{Messenger, Subscription};
use super::types::{Direction, LONG, Types, nullable, plain_field};
use super::{Operation, argument, id_text, outcome};
use crate::domain::key::parsed_bytes;
use crate::domain::key_ranges::KeyRanges;
use crate::domain::projection::check_row_key;
use crate::domain::tenant::Tenant;
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::Scope;
use crate::service::auth::watched::WatchedCaller;
use crate::service::budget::Resource;
use crate::service::live::options::Outline;
use crate::service::live::reader::too_many_keys;
use crate::service::live::request::Request;
use crate::service::live::session::Session;
use crate::service::problem::{Code, Problem};
use crate::{Error, Position, Projection, Stored, ViewState};

/// The most keys that a request may list, since each key costs a separate read of the store.
const MAX_LISTED_KEYS: usize = 1_000;

/// A view or a list, as the service has declared it.
pub(in crate::service) struct View {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) is_list: bool,
    pub(in crate::service) outline: Outline,
    pub(in crate::service) row: Arc<TypeMapping>,
    pub(super) projection: TypeId,
    pub(super) indexed: IndexedFields,
    pub(in crate::service) parse_key: fn(&str) -> Option<Vec<u8>>,
}

/// The types and arguments of a view's two fields.
pub(super) struct Signature {
    pub(super) about: String,
    pub(super) answer: TypeRef,
    pub(super) change: String,
    /// The same arguments twice, since async-graphql cannot copy them.
    pub(super) arguments: [Vec<InputValue>; 2],
}

/// The fields that each message of a subscription has.
pub(super) fn change_fields(kind: &str, entry: &str) -> impl Iterator<Item = Field> {
    let fields = [
        ("sequence", TypeRef::named_nn(LONG), "Counts from 1 with no gap."),
        ("kind", TypeRef::named_nn(kind), "RESET replaces all that the client holds."),
        ("entries", TypeRef::named_nn_list_nn(entry), "All rows for RESET, one for UPSERT, none for REMOVE."),
        ("key", TypeRef::named(TypeRef::ID), "The key of an UPSERT or a REMOVE."),
        ("cause", TypeRef::named(LONG), "The position of the last event that changed the row, if it is known."),
    ];
    fields.into_iter().map(|(name, ty, about)| plain_field(name, ty).description(about))
}

impl View {
    pub(in crate::service) fn new<P: Projection, V: Stored>(
        name: &str,
        scope: Scope,
        is_list: bool,
        outline: Outline,
    ) -> Self {
        Self {
            name: name.into(),
            scope,
            is_list,
            row: Arc::new(TypeMapping::of::<V>(name)),
            projection: TypeId::of::<P>(),
            indexed: if is_list { IndexedFields::new(P::__INDEXES.layout, &outline) } else { IndexedFields::default() },
            outline,
            parse_key: |text| panic_to_error(|| Ok(parsed_bytes::<P::Key>(text))).ok()?,
        }
    }

    /// Checks that the principal may read this view of the rows of `tenant`.
    pub(in crate::service) fn admit(&self, principal: &Principal, tenant: &Tenant) -> Result<(), Problem> {
        principal.require(self.scope)?;
        if *tenant != principal.tenant && !self.outline.spans_tenants {
            return Err(Code::Forbidden.because(format_args!("`{}` shows only the principal's own tenant", self.name)));
        }
        Ok(())
    }

    pub(super) fn tenant_argument(&self) -> Option<InputValue> {
        let about = "Whose rows to read; by default the principal's own tenant's.";
        self.outline
            .spans_tenants
            .then(|| InputValue::new("tenant", TypeRef::named(TypeRef::STRING)).description(about))
    }

    pub(super) fn fields(&self, index: usize, signature: Signature) -> (Field, SubscriptionField) {
        let Signature { about, answer, change, mut arguments } = signature;
        arguments.iter_mut().for_each(|arguments| arguments.extend(self.tenant_argument()));
        let [once, live] = arguments;
        let query = Field::new(&self.name, answer, move |context| {
            FieldFuture::new(async move {
                let read = read(index, context.data()?, &context).await;
                // The executor puts the text in the place of this null.
                Ok(outcome(&context, read.map(|()| async_graphql::Value::Null)).and(FieldValue::NONE))
            })
        });
        let written =
            InputValue::new("atLeast", TypeRef::named(LONG)).description("Waits for the write with this `position`.");
        let subscription = SubscriptionField::new(&self.name, TypeRef::named_nn(change), move |context| {
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let subscription = open(index, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(subscription.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        (
            once.into_iter().fold(query.description(&about), Field::argument).argument(written),
            live.into_iter().fold(subscription.description(about), SubscriptionField::argument),
        )
    }

    /// Declares the types of a plain view. It has no filter type if a row has no field that `where` could compare.
    pub(super) fn declare(&self, types: &mut Types) -> Result<Signature, Error> {
        if let Some(option) = self.outline.needs_list {
            return Err(Error::Wiring(format!(
                "`{}` has `{option}`, which needs `list_with` in place of `view_with`",
                self.name
            )));
        }
        let row = types.type_ref(&self.row, Direction::Out)?;
        let [entry, change, filter] =
            ["Entry", "Change", "Filter"].map(|role| types.unique_name(&(self.name.to_upper_camel_case() + role)));
        let key = plain_field("key", TypeRef::named_nn(TypeRef::ID));
        types.all.push(Object::new(&entry).field(key).field(plain_field("row", row)).into());
        types.all.push(change_fields("ChangeKind", &entry).fold(Object::new(&change), Object::field).into());

        let mut input = InputObject::new(&filter);
        for Member { name, mapping, .. } in self.row.filterable_members() {
            input = input.field(InputValue::new(name, nullable(types.type_ref(mapping, Direction::In)?)));
        }
        let filter = self.row.filterable_members().next().map(|_| filter).inspect(|_| types.all.push(input.into()));
        let window = |_| {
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
            arguments.into_iter().chain(filter).collect()
        };
        let about = format!("Rows in the order of their keys. Needs the scope `{}`.", self.scope);
        Ok(Signature { about, answer: TypeRef::named_nn_list(entry), change, arguments: std::array::from_fn(window) })
    }

    /// The request of a plain view.
    fn request(&self, selection: &mut Selection) -> Result<Request, Problem> {
        let mut arguments = std::mem::take(&mut selection.arguments);
        let mut bound = |name, kind: fn(Vec<u8>) -> Bound<Vec<u8>>| {
            arguments.remove(name).map_or(Ok(Bound::Unbounded), |id| self.key(id).map(kind))
        };
        let mut keys = KeyRanges::between(bound("from", Bound::Included)?, bound("to", Bound::Included)?)
            .intersection(&KeyRanges::between(bound("after", Bound::Excluded)?, Bound::Unbounded));
        if let Some(listed) = arguments.remove("keys") {
            keys = self.listed_keys(listed)?.intersection(&keys);
        }
        let size = self.size("first", arguments.remove("first"))?;
        let filter = arguments.remove("where").map(|requested| self.row.filter(requested)).transpose();
        let filter = filter.map_err(|why| Code::BadInput.because(why))?.unwrap_or_default();
        Ok(Request { size, filter, ..Request::of_keys(keys) })
    }

    fn key(&self, id: Value) -> Result<Vec<u8>, Problem> {
        let text = id_text(id);
        (self.parse_key)(&text).filter(|key| check_row_key(key).is_ok()).ok_or_else(|| {
            Code::BadInput.because(format_args!(
                "{text:.64?} is no key of `{}`; a key with several parts has them all, joined by `/`",
                self.name
            ))
        })
    }

    pub(super) fn listed_keys(&self, keys: Value) -> Result<KeyRanges, Problem> {
        let keys = if let Value::Array(keys) = keys { keys } else { vec![keys] };
        if keys.len() > MAX_LISTED_KEYS {
            return Err(Code::WindowTooLarge.because(format_args!("`keys` may list {MAX_LISTED_KEYS} keys")));
        }
        Ok(KeyRanges::only(keys.into_iter().map(|id| self.key(id)).collect::<Result<Vec<_>, _>>()?))
    }

    /// Checks the argument `name`, which is a number of rows.
    pub(super) fn size(&self, name: &str, size: Option<Value>) -> Result<Option<usize>, Problem> {
        match size.map(|size| size.as_u64()) {
            Some(None) => Err(Code::BadInput.because(format_args!("`{name}` cannot be negative"))),
            Some(Some(size)) if size > self.outline.capacity as u64 => Err(too_many_keys(self.outline.capacity)),
            size => Ok(size.flatten().map(|size| size as usize)),
        }
    }
}

/// Checks the caller's scope first, so that nobody without it learns anything from the other checks.
fn request_of(index: usize, operation: &Operation, selection: &mut Selection) -> Result<Arc<Request>, Problem> {
    let views = &operation.executor.views;
    let view = &views.all[index].declared;
    operation.caller.principal.require(view.scope)?;
    Ok(Arc::new(if view.is_list { list::request(view, views, selection)? } else { view.request(selection)? }))
}

/// The tenant whose rows are asked for.
pub(super) fn tenant_of(operation: &Operation, context: &ResolverContext<'_>) -> Result<Tenant, Problem> {
    match argument(context, "tenant") {
        Some(Value::String(name)) => Tenant::named(&name).map_err(|error| Code::BadInput.because(error)),
        _ => Ok(operation.caller.principal.tenant.clone()),
    }
}

/// The position of the write that a query waits for.
pub(super) fn written(context: &ResolverContext<'_>) -> Result<Option<Position>, Problem> {
    let read = |position| TypeMapping::whole_number("atLeast", "position", position).map(Position::new);
    argument(context, "atLeast").map(read).transpose()
}

async fn read(index: usize, operation: &Operation, context: &ResolverContext<'_>) -> Result<(), Problem> {
    let (mut selection, views) = (Selection::with_arguments(context, "Query"), &operation.executor.views);
    if !operation.output.lock().claim(&selection.key) {
        return Ok(());
    }
    let request = request_of(index, operation, &mut selection)?;
    let written = written(context)?;
    let asker = (&operation.caller.principal, &tenant_of(operation, context)?);
    let (page, _permits) = views.query(index, asker, &request, written).await?;
    let _heavy = selection.prepare_for(&page.rows).await;
    let is_list = views.all[index].declared.is_list;
    operation.write(context, &selection.key, |before| selection.page(&page, is_list, &operation.account, before))?;
    let state = page.worst_state();
    // Freeing the rows is a long step too.
    drop(page);
    operation.output.lock().states.extend((state != ViewState::Current).then_some((selection.key, state)));
    Ok(())
}

fn open(index: usize, operation: &Operation, context: &ResolverContext<'_>) -> Result<Subscription, Problem> {
    let (Operation { executor, caller, account, end, .. }, mut selection) =
        (operation, Selection::with_arguments(context, "Subscription"));
    let session = Session {
        views: executor.views.clone(),
        view: index,
        request: request_of(index, operation, &mut selection)?,
        tenant: tenant_of(operation, context)?,
        home: None,
        _slot: account.reserve(Resource::Subscriptions, 1)?,
        watched: WatchedCaller::new(executor.auth.clone(), caller.clone()),
        end: end.clone().unwrap_or_else(|| executor.session_end()),
        cursor: None,
    };
    Subscription::new(session, selection, context.item.pos, account)
}
