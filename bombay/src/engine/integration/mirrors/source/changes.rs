//! Tells a mirror which rows have changed since its bookmark, from the projection's recent changes.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform;
use futures_util::future::{join_all, select_all};

use super::{Bookmark, Followed, MAX_CONTENT_BYTES, Reading};
use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::behind;
use crate::engine::consumer::changes::{ChangeCursor, Changes};
use crate::engine::integration::mirrors::frame::{Place, Reply, Wait};
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::partition::{Partition, Partitions};
use crate::{Error, ViewState};

/// How long a request waits for a change, or for the projection. The mirror then asks again.
const LONG_POLL: Duration = Duration::from_secs(2);
/// One of several databases counts as down after this long, so that the changes in the others go on.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);
/// The most tenants that a bookmark can withhold.
const MAX_WITHHELD: usize = 1_024;

/// What has happened in one database since the bookmark.
#[derive(Default)]
struct News {
    followed: Followed,
    /// Each part of the projection, by one of its partitions, with its present cursor.
    parts: Vec<(Partition, ChangeCursor)>,
    keys: BTreeSet<Place>,
    withheld: BTreeSet<Tenant>,
    has_lost_track: bool,
    /// Whether some part may not have reached the end of the log yet.
    may_be_building: bool,
    hindrance: Option<String>,
}

/// A mirror deletes the rows that a pass does not find, so none may begin on a projection that is being built.
fn must_catch_up(news: &[News]) -> bool {
    news.iter().any(|it| it.has_lost_track) && news.iter().any(|it| it.may_be_building)
}

impl Reading<'_> {
    pub(super) async fn changes(&self, wait: Wait) -> Result<Reply, Error> {
        let mut news = self.news().await?;
        if wait == Wait::ForChange && news.iter().all(|it| it.keys.is_empty() && !it.has_lost_track) {
            self.until_change(&news).await?;
            news = self.news().await?;
        }
        if wait == Wait::ForLog || must_catch_up(&news) {
            if platform::timeout(LONG_POLL, self.catch_up(&news)).await.transpose()?.is_none() {
                return Ok(Reply::Building);
            }
            news = self.news().await?;
        }
        self.reply(news)
    }

    fn reply(&self, news: Vec<News>) -> Result<Reply, Error> {
        let (mut bookmark, mut keys) =
            (Bookmark { server: self.source.server, ..Bookmark::default() }, BTreeSet::new());
        let (mut complete, mut hindrance) = (true, None);
        for news in news {
            bookmark.databases.push(news.followed);
            bookmark.withheld.extend(news.withheld);
            keys.extend(news.keys);
            (complete, hindrance) = (complete && !news.has_lost_track, hindrance.or(news.hindrance));
        }
        if bookmark.withheld.len() > MAX_WITHHELD {
            return Ok(Reply::Building);
        }
        keys.retain(|Place(tenant, _)| !bookmark.withheld.contains(tenant));
        let (mut bytes, count) = (0, keys.len());
        let keys = Vec::from_iter(keys.into_iter().take_while(|key| {
            bytes += key.size();
            bytes <= MAX_CONTENT_BYTES
        }));
        complete &= keys.len() == count && self.bookmark.withheld.is_subset(&bookmark.withheld);
        Ok(Reply::Changes { bookmark: codec::encode(&bookmark)?.into(), complete, keys, hindrance })
    }

    async fn until_change(&self, news: &[News]) -> Result<(), Error> {
        let mut waiting = Vec::new();
        for (database, &(part, cursor)) in
            news.iter().enumerate().flat_map(|(index, it)| it.parts.iter().map(move |part| (index, part)))
        {
            waiting.push(Box::pin(self.node(database)?.changes(&self.offer.consumer, part, Some(cursor))));
        }
        platform::timeout(LONG_POLL, select_all(waiting)).await;
        Ok(())
    }

    /// Waits until the projection has reached the present end of each log. If it is a mirror, it must have converged.
    async fn catch_up(&self, news: &[News]) -> Result<(), Error> {
        for database in (0..self.databases).filter(|database| !news[*database].followed.is_down) {
            let node = self.node(database)?;
            let (store, consumer) = (&*node.context.store, node.require_consumer(&self.offer.consumer)?);
            node.control(ControlRequest::Await(consumer.name.clone(), store.refresh().await?), consumer.partitions)
                .await?;
            if let Some(upstream) = &consumer.upstream {
                upstream.require_converged(store).await?;
            }
        }
        Ok(())
    }

    /// The news of each database. It fails only if none has any.
    async fn news(&self) -> Result<Vec<News>, Error> {
        let limit = if self.databases > 1 { DATABASE_TIMEOUT } else { Duration::MAX };
        let asking = (0..self.databases).map(|database| platform::timeout(limit, self.news_in(database)));
        let all = join_all(Vec::from_iter(asking)).await.into_iter().map(|news| news.unwrap_or(Err(Error::TimedOut)));
        let all = Vec::from_iter(all);
        if let [Err(error), ..] = &all[..]
            && all.iter().all(Result::is_err)
        {
            return Err(error.clone());
        }
        let without = |database, error| News {
            followed: Followed { is_down: true, ..self.known(database) },
            withheld: self.bookmark.withheld.clone(),
            hindrance: Some(format!(
                "the database `{}` is down: {error}",
                self.source.tenancy.databases.name(database)
            )),
            ..News::default()
        };
        Ok(all
            .into_iter()
            .enumerate()
            .map(|(database, news)| news.unwrap_or_else(|error| without(database, error)))
            .collect())
    }

    fn known(&self, database: usize) -> Followed {
        self.bookmark.databases.get(database).cloned().unwrap_or_default()
    }

    async fn news_in(&self, database: usize) -> Result<News, Error> {
        let (node, known, consumer) = (self.node(database)?, self.known(database), &self.offer.consumer);
        let mut news = News { has_lost_track: self.bookmark.server != self.source.server, ..News::default() };
        let (partitions, is_taken) =
            (node.require_consumer(consumer)?.partitions, |it: &Tenant| self.is_per_tenant || it.is_default());
        let parts = node.context.placement.assignment().one_for_each_holder(partitions);
        for part in parts {
            let Changes { cursor, rows, tenants, standing, .. } = self.changes_in(node, part, &known.cursors).await?;
            news.followed.cursors.push(cursor);
            news.parts.push((part, cursor));
            news.may_be_building |= standing.state != Some(ViewState::Current);
            let own = standing.tenants.iter().filter(|(tenant, _)| is_taken(tenant)).map(|(_, state)| *state);
            if own.chain(standing.state).any(|state| state == ViewState::Stalled) {
                news.hindrance = Some(format!("`{consumer}` has stopped, or holds events behind a dead letter"));
            }
            news.has_lost_track |= rows.is_none();
            let tenants = tenants.into_iter().chain(std::iter::repeat_with(Tenant::default));
            let keys = tenants.zip(rows.into_iter().flatten()).map(|(tenant, (key, _))| Place(tenant, key.into_vec()));
            news.keys.extend(keys.filter(|Place(tenant, _)| is_taken(tenant)));
        }
        if self.is_per_tenant {
            news.followed.news = node.context.tenant_news.latest();
            news.withheld = behind::read(&*node.context.store, consumer, &Tenant::DEFAULT, Partitions::ALL)
                .await?
                .into_keys()
                .collect();
        }
        news.followed.position = self.offer.position(node).await?;
        let has_gone_back = news.followed.position < known.position;
        news.may_be_building |= has_gone_back;
        news.has_lost_track |= has_gone_back || news.followed.news != known.news;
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
