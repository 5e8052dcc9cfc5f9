//! Tells a mirror which rows have changed since its bookmark, from the projection's recent changes.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform;
use futures_util::future::select_all;

use super::{Bookmark, Followed, MAX_CONTENT_BYTES, Reading};
use crate::domain::codec;
use crate::engine::consumer::changes::{ChangeCursor, Changes};
use crate::engine::integration::mirrors::frame::{Place, Reply, Wait};
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::partition::Partition;
use crate::{Error, ViewState};

/// How long a request waits for a change, or for the projection. The mirror then asks again.
const LONG_POLL: Duration = Duration::from_secs(2);

/// What has happened since the bookmark.
#[derive(Default)]
struct News {
    databases: Vec<Followed>,
    /// Each part of the projection, by its database and one of its partitions, with its present cursor.
    parts: Vec<(usize, Partition, ChangeCursor)>,
    keys: BTreeSet<Place>,
    has_lost_track: bool,
    /// Whether some part may not have reached the end of the log yet.
    may_be_building: bool,
}

impl Reading<'_> {
    pub(super) async fn changes(&self, wait: Wait) -> Result<Reply, Error> {
        let mut news = self.news().await?;
        // A mirror deletes the rows that a pass does not find, so none may begin on a projection that is being built.
        if wait == Wait::ForLog || (news.has_lost_track && news.may_be_building) {
            if platform::timeout(LONG_POLL, self.catch_up()).await.transpose()?.is_none() {
                return Ok(Reply::NotNow);
            }
            news = self.news().await?;
        } else if wait == Wait::ForChange && news.keys.is_empty() && !news.has_lost_track {
            let waiting = news.parts.iter().map(|&(database, part, cursor)| {
                Box::pin(self.nodes[database].changes(&self.offer.consumer, part, Some(cursor)))
            });
            platform::timeout(LONG_POLL, select_all(Vec::from_iter(waiting))).await;
            news = self.news().await?;
            if news.has_lost_track && news.may_be_building {
                return Ok(Reply::NotNow);
            }
        }
        let (mut bytes, count) = (0, news.keys.len());
        let keys = Vec::from_iter(news.keys.into_iter().take_while(|key| {
            bytes += key.size();
            bytes <= MAX_CONTENT_BYTES
        }));
        let bookmark = codec::encode(&Bookmark { server: self.source.server, databases: news.databases })?.into();
        Ok(Reply::Changes { bookmark, complete: !news.has_lost_track && keys.len() == count, keys })
    }

    /// Waits until the projection has reached the present end of each log. If it is a mirror, it must have converged.
    async fn catch_up(&self) -> Result<(), Error> {
        for node in &self.nodes {
            let (store, consumer) = (&*node.context.store, node.require_consumer(&self.offer.consumer)?);
            node.control(ControlRequest::Await(consumer.name.clone(), store.refresh().await?), consumer.partitions)
                .await?;
            if let Some(upstream) = &consumer.upstream {
                upstream.require_converged(store).await?;
            }
        }
        Ok(())
    }

    async fn news(&self) -> Result<News, Error> {
        let mut news = News { has_lost_track: self.bookmark.server != self.source.server, ..News::default() };
        for (database, node) in self.nodes.iter().enumerate() {
            let known = self.bookmark.databases.get(database).cloned().unwrap_or_default();
            let mut now = Followed::default();
            if self.is_per_tenant {
                now.news = node.context.tenant_news.latest();
            }
            let partitions = node.require_consumer(&self.offer.consumer)?.partitions;
            let parts = node.context.placement.assignment().one_for_each_holder(partitions);
            for part in parts {
                let changes = self.changes_in(node, part, &known.cursors).await?;
                now.cursors.push(changes.cursor);
                news.parts.push((database, part, changes.cursor));
                news.may_be_building |= changes.standing.state != Some(ViewState::Current);
                news.has_lost_track |= changes.rows.is_none();
                let tenants = changes.tenants.into_iter().chain(std::iter::repeat_with(Default::default));
                let keys = tenants
                    .zip(changes.rows.into_iter().flatten())
                    .map(|(tenant, row)| Place(tenant, row.0.into_vec()));
                news.keys.extend(keys.filter(|Place(tenant, _)| self.is_per_tenant || tenant.is_default()));
            }
            now.position = self.offer.position(node).await?;
            news.may_be_building |= now.position < known.position;
            news.has_lost_track |= now.position < known.position || now.news != known.news;
            news.databases.push(now);
        }
        Ok(news)
    }

    /// What has changed on the node that runs `part`, since that node's cursor among the `known` ones. It does not wait.
    async fn changes_in(&self, node: &LocalNode, part: Partition, known: &[ChangeCursor]) -> Result<Changes, Error> {
        let latest = node.changes(&self.offer.consumer, part, None).await?;
        match known.iter().find(|known| known.is_of_same_node(latest.cursor)) {
            Some(known) if *known == latest.cursor => Ok(Changes { rows: Some(Vec::new()), ..latest }),
            Some(known) => node.changes(&self.offer.consumer, part, Some(*known)).await,
            None => Ok(latest),
        }
    }
}
