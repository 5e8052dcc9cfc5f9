//! A session is one subscription. It takes changes from the window of rows that it follows, and moves to another window
//! when its principal's rights change, or its tenant moves.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::locations::Followed;
use super::reader::too_many_keys;
use super::request::Request;
use super::rows::Summary;
use super::view::Views;
use super::window_state::{Change, WindowState};
use crate::Error;
use crate::domain::tenant::Tenant;
use crate::engine::tenant::databases::IfNew;
use crate::service::auth::watched::WatchedCaller;
use crate::service::budget::Reservation;
use crate::service::problem::Problem;

pub(in crate::service) struct Session {
    pub(in crate::service) views: Arc<Views>,
    /// The place of its view among all.
    pub(in crate::service) view: usize,
    pub(in crate::service) request: Arc<Request>,
    /// The tenant whose rows it follows, and where those are once it has been found.
    pub(in crate::service) tenant: Tenant,
    pub(in crate::service) home: Option<Followed>,
    pub(in crate::service) watched: WatchedCaller,
    pub(in crate::service) end: SessionEnd,
    pub(in crate::service) cursor: Option<WindowCursor>,
    pub(in crate::service) _slot: Reservation,
}

/// The window that a session follows, and the last version of it that the session has sent.
pub(in crate::service) struct WindowCursor {
    state: watch::Receiver<WindowState>,
    seen: u64,
    /// The summary that came with the last message.
    sent: Option<Arc<Summary>>,
}

/// When a connection's subscriptions must end: at the maximum session age, or as soon as the service starts to shut
/// down.
#[derive(Clone)]
pub(in crate::service) struct SessionEnd {
    pub(in crate::service) at: Instant,
    pub(in crate::service) draining: watch::Receiver<bool>,
}

impl SessionEnd {
    pub(in crate::service) fn is_reached(&self) -> bool {
        *self.draining.borrow() || Instant::now() >= self.at
    }

    pub(in crate::service) async fn reached(&mut self) {
        crate::engine::until_stopped(&mut self.draining, sleep_until(self.at)).await;
    }
}

impl Session {
    /// The next change with the summary that goes with it, or `None` once the subscription is complete. The caller's rights are checked before each
    /// message, so a slow client gets no further messages after it has lost its rights.
    pub(in crate::service) async fn next(&mut self) -> Result<Option<(Change, Arc<Summary>)>, Problem> {
        while !self.end.is_reached() {
            let is_stale = self.watched.is_stale();
            if is_stale {
                self.watched.refresh().await?;
            }
            let view = &self.views.all[self.view];
            let has_moved = self.home.as_ref().is_none_or(Followed::has_left);
            let home = match &mut self.home {
                Some(home) if !has_moved => &*home,
                home => {
                    // Nothing tells of a new tenant at once, so the caller's own is created now.
                    let is_own = self.tenant == self.watched.caller.principal.tenant;
                    let found = self
                        .views
                        .locations
                        .follow(&self.tenant, if is_own { IfNew::Create } else { IfNew::Leave })
                        .await;
                    home.insert(found.map_err(|error| Problem::of(&view.declared.name, error))?)
                }
            };
            let WindowCursor { state, seen, sent } = match &mut self.cursor {
                Some(cursor) if !is_stale && !has_moved => cursor,
                cursor => {
                    let state =
                        self.views.join(self.view, &self.watched.caller.principal, &home.location, &self.request)?;
                    cursor.take_if(|cursor| !cursor.state.same_channel(&state));
                    cursor.get_or_insert(WindowCursor { state, seen: 0, sent: None })
                }
            };
            let (change, summary) = {
                let state = state.borrow_and_update();
                (state.next(seen)?, state.summary.clone())
            };
            // A window that others share may have outgrown the capacity, which binds whoever attaches.
            let capacity = view.declared.outline.capacity;
            if sent.is_none()
                && !view.declared.is_list
                && matches!(&change, Some(Change::Reset(page)) if page.rows.len() > capacity)
            {
                return Err(too_many_keys(capacity));
            }
            let is_outdated = view.declared.is_list && sent.as_ref().is_some_and(|sent| *sent != summary);
            if let Some(change) = change.or(is_outdated.then_some(Change::Summary)) {
                // A plain view's window does not follow the state, since it has no message for a change of that.
                let summary = match view.declared.is_list {
                    true => summary,
                    false => Arc::new(Summary::of(&view.rows_at(&home.location)?.standing().await)),
                };
                return Ok(Some((change, sent.insert(summary).clone())));
            }
            tokio::select! {
                () = self.end.reached() => {}
                () = self.watched.until_stale() => {}
                () = Followed::until_left(Some(home)) => {}
                changed = state.changed() => changed.map_err(|_| Problem::internal("a live view", &Error::ShutDown))?,
            }
        }
        Ok(None)
    }
}
