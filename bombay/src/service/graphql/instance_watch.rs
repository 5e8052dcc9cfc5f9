//! What the fields about one aggregate instance have in common: who may ask, and when a subscription wakes. That is when
//! the instance has a new event, and when the caller must be authenticated again.

use std::sync::Arc;

use async_graphql::dynamic::ResolverContext;
use futures_util::future::OptionFuture;

use super::Operation;
use super::mutation::parse_id;
use super::selection::Selection;
use super::subscription::Outgoing;
use crate::bus::stream::{StreamId, StreamKind};
use crate::domain::key::id_bytes;
use crate::engine::panic_to_error;
use crate::service::auth::watched::WatchedCaller;
use crate::service::budget::{Reservation, Resource};
use crate::service::live::session::SessionEnd;
use crate::service::live::streams::{StreamFeed, StreamWatcher};
use crate::service::problem::Problem;
use crate::service::{Principal, Scope};
use crate::{Aggregate, Error, IdOf};

type FindStream = dyn Fn(&Principal, &str) -> Result<StreamId, Error> + Send + Sync;

/// A field's name, and who may ask it about which instances.
#[derive(Clone)]
pub(in crate::service) struct InstanceAccess {
    pub(in crate::service) name: String,
    pub(super) scope: Scope,
    find: Arc<FindStream>,
}

impl InstanceAccess {
    pub(in crate::service) fn new<A: Aggregate>(
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<A>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let field = name.to_owned();
        let find = move |principal: &Principal, id: &str| match parse_id::<A>(id)? {
            id if allows(principal, &id) => Ok(StreamKind::Aggregate.stream(A::NAME, &id_bytes(&id)?).into()),
            _ => Err(Error::Denied(format!("{} may not ask for this `{field}`", principal.id()))),
        };
        Self { name: name.into(), scope, find: Arc::new(find) }
    }

    /// Parses an id, and checks that the principal may ask about it.
    pub(super) fn find(&self, principal: &Principal, id: &str) -> Result<StreamId, Problem> {
        principal.require(self.scope)?;
        panic_to_error(|| (self.find)(principal, id)).map_err(|error| Problem::of(&self.name, error))
    }
}

pub(super) struct InstanceWatch {
    /// It is `None` for a subscription that has its own way to wait.
    watcher: Option<StreamWatcher>,
    watched: WatchedCaller,
    pub(super) end: SessionEnd,
    pub(super) outgoing: Outgoing,
    _slot: Reservation,
}

impl InstanceWatch {
    /// The subscription keeps `parts` of its own, each about as large as a selected field.
    pub(super) fn open(
        stream: Option<StreamId>,
        parts: usize,
        operation: &Operation,
        context: &ResolverContext<'_>,
    ) -> Result<Self, Problem> {
        let (Operation { executor, caller, account, end, .. }, selection) =
            (operation, Selection::of(context, "Subscription"));
        Ok(Self {
            _slot: account.reserve(Resource::Subscriptions, 1)?,
            outgoing: Outgoing::new(selection, context.item.pos, caller, parts, 0, account)?,
            watcher: stream.map(|stream| {
                StreamFeed::watch(&executor.streams, caller.principal.tenant.key(stream.to_vec()).into())
            }),
            watched: WatchedCaller::new(executor.auth.clone(), caller.clone()),
            end: end.clone().unwrap_or_else(|| executor.session_end()),
        })
    }

    /// Waits until the instance or the caller may have changed, or the subscription must end.
    pub(super) async fn until_news(&mut self) {
        tokio::select! {
            () = self.end.reached() => {}
            () = self.watched.until_stale() => {}
            Some(()) = OptionFuture::from(self.watcher.as_mut().map(StreamWatcher::changed)) => {}
        }
    }

    /// The caller as they were last authenticated.
    pub(super) fn last_principal(&self) -> &Principal {
        &self.watched.caller.principal
    }

    /// The caller as they are now.
    pub(super) async fn principal(&mut self) -> Result<Principal, Problem> {
        if self.watched.is_stale() {
            self.watched.refresh().await?;
        }
        Ok(self.watched.caller.principal.clone())
    }
}
