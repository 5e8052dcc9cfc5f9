//! Answers the mirrors of this service's offers. Any replica can, since it reads rows from the store, and asks the node
//! that runs the projection what has changed.

mod changes;
mod rows;

use std::collections::BTreeSet;

use bombay_runtime::platform;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::frame::{Reply, Request, Wants};
use super::{Offer, Recode};
use crate::domain::codec;
use crate::domain::key::stored_key;
use crate::domain::personal::encode_outgoing;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::changes::ChangeCursor;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::integration::envelope::{Asked, MAX_FRAME_BYTES};
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::network::Door;
use crate::engine::integration::serve::Doorkeeper;
use crate::engine::node::LocalNode;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::partition::Partitions;
use crate::{Error, Position, Projection};

/// The bytes that the keys and rows of one answer may take. The rest is left for the bookmark.
const MAX_CONTENT_BYTES: usize = MAX_FRAME_BYTES * 3 / 4;
/// How many requests for rows are worked on at once. Each holds its rows in memory.
const MAX_READING: usize = 8;

/// An [`Offer`] without its type.
pub(crate) struct Offered {
    pub(crate) name: (&'static str, u32),
    to: &'static [&'static str],
    consumer: String,
    pub(crate) keys: RowKeys<'static>,
    key_sample: KeySample,
    /// Whether the projection's rows are the same for all tenants.
    is_shared: bool,
    /// Reads a stored key and row, and encodes what is offered of that.
    pub(crate) render: Recode<Option<Vec<u8>>>,
}

pub(in crate::engine::integration) struct Source {
    tenancy: Tenancy,
    offers: Vec<Offered>,
    /// Tells this process from the service's others, which may be of a release that renders rows otherwise.
    server: u64,
    reading: Semaphore,
}

/// How far a mirror has followed an offer. Only processes of this service read it.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    server: u64,
    databases: Vec<Followed>,
    /// The tenants whose records the projection has left behind. In a rebuild, their rows are missing or old.
    withheld: BTreeSet<Tenant>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Followed {
    /// The projection's checkpoint. If that falls below this, its rows may be incomplete.
    position: Position,
    /// The last note about a tenant. A tenant's rows come and go unannounced when it is moved or deleted.
    news: Position,
    /// One for each node that runs a part of the projection.
    cursors: Vec<ChangeCursor>,
    /// Whether it could not be reached, so that the fields above are older than the bookmark.
    is_down: bool,
}

/// One offer, as one mirror reads it.
struct Reading<'a> {
    source: &'a Source,
    offer: &'a Offered,
    is_per_tenant: bool,
    /// How many of the databases, from the first on, have rows for the mirror.
    databases: usize,
    bookmark: Bookmark,
}

impl Offered {
    pub(crate) fn of<O: Offer>() -> Self {
        Self {
            name: (O::NAME, O::VERSION),
            to: O::TO,
            consumer: consumer_name(<O::Of>::NAME, <O::Of>::VERSION),
            keys: RowKeys::new(<O::Of>::NAME, <O::Of>::VERSION),
            key_sample: KeySample::of::<<O::Of as Projection>::Key>(),
            is_shared: <O::Of>::__IS_SHARED,
            render: |key, row| {
                O::render(&stored_key(key)?, codec::decode(row)?).as_ref().map(encode_outgoing).transpose()
            },
        }
    }

    async fn position(&self, node: &LocalNode) -> Result<Position, Error> {
        Ok(Checkpoint::read(&*node.context.store, &self.consumer).await?.highest(Partitions::ALL))
    }
}

impl Source {
    pub(in crate::engine::integration) fn new(tenancy: Tenancy, offers: Vec<Offered>) -> Self {
        Self { tenancy, offers, server: platform::random_u64(), reading: Semaphore::new(MAX_READING) }
    }

    /// The offer that `service` asks for, or why it cannot have it.
    fn find(
        &self,
        service: &str,
        Request { offer: name, version, key_sample, per_tenant, .. }: &Request,
    ) -> Result<&Offered, String> {
        let named = || self.offers.iter().filter(|offer| offer.name.0 == name && offer.to.contains(&service));
        let Some(offer) = named().find(|offer| offer.name.1 == *version) else {
            let versions: Vec<_> = named().map(|offer| offer.name.1.to_string()).collect();
            return Err(match versions.join(" and ") {
                none if none.is_empty() => format!("it does not offer {name:.64?} to `{service}`"),
                versions => format!("it offers `{name}` in version {versions}, and not in version {version}"),
            });
        };
        if offer.key_sample.contradicts(key_sample) {
            return Err(format!("the keys of `{name}` are of another type than the mirror's"));
        }
        if !per_tenant && self.tenancy.databases.requires_tenant && !offer.is_shared {
            return Err(format!("each of its tenants has its own rows of `{name}`; add `per_tenant` to the mirror"));
        }
        Ok(offer)
    }
}

impl Doorkeeper for Source {
    const DOOR: Door = Door::Offers;
    /// Most of these only wait for a change.
    const MAX_IN_FLIGHT: u32 = 1_024;

    type Answer = Reply;

    async fn answer(&self, frame: &[u8]) -> Result<Reply, Error> {
        let Asked::<Request> { from, request, .. } = Asked::read(frame)?;
        let offer = match self.find(&from, &request) {
            Ok(offer) => offer,
            Err(reason) => return Ok(Reply::Refused(reason)),
        };
        let reading = Reading {
            source: self,
            offer,
            is_per_tenant: request.per_tenant,
            databases: if request.per_tenant { self.tenancy.databases.count() } else { 1 },
            // A bookmark from another release may not be readable, and then counts as none.
            bookmark: request.bookmark.and_then(|bookmark| codec::decode(&bookmark).ok()).unwrap_or_default(),
        };
        let reply = match request.wants {
            Wants::Changes(wait) => return reading.changes(wait).await,
            Wants::Rows(keys) => self.in_turn(reading.rows(keys)).await?,
            Wants::Page(from) => self.in_turn(reading.page(from)).await?,
        };
        Ok(if reading.fits_bookmark().await? { reply } else { Reply::Outdated })
    }
}

impl Source {
    async fn in_turn<T>(&self, reading: impl Future<Output = T>) -> T {
        let _turn = self.reading.acquire().await;
        reading.await
    }
}

impl<'a> Reading<'a> {
    fn node(&self, database: usize) -> Result<&'a LocalNode, Error> {
        Ok(self.source.tenancy.databases.node(database)?)
    }

    /// Whether the rows that have just been read are complete. A projection loses its checkpoint before its rows when a
    /// newer version deletes it, and a store that is restored has a lower one.
    async fn fits_bookmark(&self) -> Result<bool, Error> {
        let Bookmark { server, databases, .. } = &self.bookmark;
        let mut fits = *server == self.source.server && databases.len() == self.databases;
        for (database, followed) in databases.iter().enumerate().filter(|(_, followed)| !followed.is_down) {
            fits = fits && self.offer.position(self.node(database)?).await? >= followed.position;
        }
        Ok(fits)
    }
}
