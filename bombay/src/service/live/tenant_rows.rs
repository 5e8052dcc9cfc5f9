//! One tenant's rows of one projection. Readers get to the store and the feed only through this, so they see no others.

use std::sync::Arc;

use super::feed::Feed;
use super::watchers::{Interest, Watch, Watcher};
use crate::domain::index::definition::IndexId;
use crate::domain::key_range::KeyRange;
use crate::engine::api::location::Location;
use crate::engine::api::walk::Tables;
use crate::engine::consumer::changes::Standing;
use crate::engine::consumer::dead_letter::Viewer;
use crate::{Error, Position, ViewState};

#[derive(Clone)]
pub(in crate::service) struct TenantRows {
    pub(super) location: Location,
    pub(super) tables: Tables,
    feed: Arc<Feed>,
}

impl TenantRows {
    pub(super) fn new(location: Location, feed: Arc<Feed>) -> Self {
        Self { tables: feed.source.tables(&location), location, feed }
    }

    pub(super) async fn standing(&self) -> Standing {
        self.feed.standing(self.location.tenant()).await
    }

    /// Waits until the projection has handled the event at `position`.
    pub(super) async fn reach(&self, position: Position) -> Result<(), Error> {
        self.feed.source.reach(&self.location, position).await
    }

    /// A row from which access may be decided, as [`Feed::until_current`] explains.
    pub(in crate::service) async fn current_row(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.feed.until_current().await?;
        // The projection may have reached the end of the log without this tenant's events.
        if !self.location.tenant().is_default() && self.standing().await.state_with(&[]) == ViewState::Building {
            self.feed.source.catch_up(self.location.tenant()).await?;
        }
        self.tables.get(key).await
    }

    pub(super) fn watch(&self, entries: Vec<KeyRange>, interest: Interest) -> Watch {
        self.feed.watchers.watch(self.tables.catalog.owner_for(self.location.tenant()), entries, interest)
    }

    pub(in crate::service) fn watch_row(&self, key: &[u8], watcher: &Watcher) -> Watch {
        let from = [&IndexId::ROWS.bytes(), key].concat();
        let row = KeyRange::only(from);
        self.watch(vec![row], Interest { watcher: watcher.clone(), as_key: None, index: None })
    }

    /// Stores a dead letter for a view's row, unless that has one. Returns whether it was stored.
    pub(super) async fn report(
        &self,
        row: (&str, &str, Viewer),
        cause: Option<Position>,
        reason: String,
    ) -> Result<bool, Error> {
        self.feed.source.report(self.location.tenant(), row, cause, reason).await
    }
}
