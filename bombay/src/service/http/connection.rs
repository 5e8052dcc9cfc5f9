//! What the server and the handlers know of one connection: whose it is, and whether it may be closed to make room.
//!
//! A connection is safe from eviction only while a principal has claimed it, for a request or a WebSocket. Each request
//! has its connection as an extension, unless the application runs a server of its own.

use std::sync::Arc;

use axum::http::Extensions;
use bombay_runtime::platform::Mutex;
use tokio::sync::Notify;

use super::idle::{IdleQueue, Place};
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::problem::Problem;

/// Headers and WebSocket messages up to this size fit the memory that is planned for every connection.
const PLANNED_BYTES: usize = 16 << 10;

pub(in crate::service) struct Connection {
    idle: Arc<IdleQueue>,
    anonymous: Arc<Account>,
    evicted: Arc<Notify>,
    state: Mutex<State>,
}

struct State {
    /// The account of the latest request, which is the anonymous one until that request is authenticated.
    account: Arc<Account>,
    /// Whether the latest request counts in that account's share.
    is_admitted: bool,
    claim: Option<Reservation>,
    place: Option<Place>,
    /// The bytes read so far of a request's headers or of a WebSocket message. It is `None` during an HTTP request, whose
    /// body is counted by whoever reads it.
    unfinished: Option<usize>,
    /// Buffers grow by doubling, and never shrink.
    buffer: Reservation,
}

impl Connection {
    pub(in crate::service) fn new(idle: Arc<IdleQueue>, anonymous: Arc<Account>) -> Arc<Self> {
        let (evicted, buffer) = (Arc::<Notify>::default(), anonymous.reservation(Resource::Buffers));
        let place = Some(idle.enter(None, evicted.clone()));
        let account = anonymous.clone();
        let state = Mutex::new(State { account, is_admitted: false, claim: None, place, unfinished: Some(0), buffer });
        Arc::new(Self { idle, anonymous, evicted, state })
    }

    pub(super) fn of(extensions: &Extensions) -> Option<&Arc<Self>> {
        extensions.get()
    }

    /// Resolves when the connection must be closed.
    pub(in crate::service) async fn evicted(&self) {
        self.evicted.notified().await;
    }

    /// Notes that the request counts in the account's share. If that is a principal's, it also claims the connection.
    pub(super) fn admit(&self, account: &Arc<Account>) -> Result<(), Problem> {
        self.state.lock().is_admitted = true;
        if account.owner.is_some() { self.claim(account) } else { Ok(()) }
    }

    /// Counts the connection in the account's share, until the response has been sent or the WebSocket is closed.
    pub(super) fn claim(&self, account: &Arc<Account>) -> Result<(), Problem> {
        let mut state = self.state.lock();
        state.claim = None;
        state.account = account.clone();
        state.claim = Some(account.reserve(Resource::Connections, 1)?);
        state.place = None;
        Ok(())
    }

    pub(in crate::service) fn is_admitted(&self) -> bool {
        self.state.lock().is_admitted
    }

    pub(in crate::service) fn account(&self) -> Arc<Account> {
        self.state.lock().account.clone()
    }

    pub(in crate::service) fn begin_request(&self) {
        self.state.lock().account = self.anonymous.clone();
        self.requeue(None);
    }

    pub(in crate::service) fn end_request(&self) {
        self.requeue(Some(0));
    }

    fn requeue(&self, unfinished: Option<usize>) {
        let mut state = self.state.lock();
        state.place = Some(self.idle.enter(state.account.owner.clone(), self.evicted.clone()));
        (state.is_admitted, state.claim, state.unfinished) = (false, None, unfinished);
    }

    pub(super) fn end_message(&self) {
        self.state.lock().unfinished = Some(0);
    }

    /// Counts bytes that were read. If it fails, there is no memory for them, and the connection must be closed.
    pub(in crate::service) fn count_read(&self, bytes: usize) -> Result<(), Problem> {
        let State { account, unfinished: Some(unfinished), buffer, .. } = &mut *self.state.lock() else {
            return Ok(());
        };
        *unfinished += bytes;
        let needed = 2 * unfinished.saturating_sub(PLANNED_BYTES);
        if needed > buffer.amount() {
            *buffer = account.reservation(Resource::Buffers);
            buffer.resize(needed)?;
        }
        Ok(())
    }
}
