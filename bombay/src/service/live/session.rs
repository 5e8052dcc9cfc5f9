//! One subscription: takes changes from its window, and moves to another when its principal's rights change.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep_until};

use super::reader::Extent;
use super::sheet::{Change, Sheet};
use super::view::LiveView;
use crate::Error;
use crate::service::Scope;
use crate::service::auth::gate::Watched;
use crate::service::problem::Problem;

pub(in crate::service) struct Session {
    pub(in crate::service) view: Arc<dyn LiveView>,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) asked: Extent,
    pub(in crate::service) watched: Watched,
    pub(in crate::service) end: End,
    pub(in crate::service) place: Option<Place>,
    pub(in crate::service) _slot: OwnedSemaphorePermit,
}

pub(in crate::service) struct Place {
    sheet: watch::Receiver<Sheet>,
    seen: u64,
}

/// When a connection's subscriptions complete: at its greatest age, or once the service drains.
#[derive(Clone)]
pub(in crate::service) struct End {
    pub(in crate::service) at: Instant,
    pub(in crate::service) draining: watch::Receiver<bool>,
}

impl End {
    pub(in crate::service) fn has_come(&self) -> bool {
        *self.draining.borrow() || Instant::now() >= self.at
    }

    pub(in crate::service) async fn comes(&mut self) {
        crate::engine::until_stopped(&mut self.draining, sleep_until(self.at)).await;
    }
}

impl Session {
    /// `None` once it is complete. Rights are looked at before every message, however long the client took over the last.
    pub(in crate::service) async fn next(&mut self) -> Result<Option<Change>, Problem> {
        while !self.end.has_come() {
            let is_stale = self.watched.is_stale();
            if is_stale {
                self.watched.refresh().await?;
            }
            let Place { sheet, seen } = match &mut self.place {
                Some(place) if !is_stale => place,
                place => {
                    let principal = &self.watched.caller.principal;
                    principal.require(self.scope)?;
                    let sheet = self.view.clone().join(principal, &self.asked)?;
                    place.take_if(|place| !place.sheet.same_channel(&sheet));
                    place.get_or_insert(Place { sheet, seen: 0 })
                }
            };
            if let Some(change) = sheet.borrow_and_update().next(seen)? {
                return Ok(Some(change));
            }
            tokio::select! {
                () = self.end.comes() => {}
                () = self.watched.until_stale() => {}
                changed = sheet.changed() => changed.map_err(|_| Problem::internal("a live view", &Error::ShutDown))?,
            }
        }
        Ok(None)
    }
}
