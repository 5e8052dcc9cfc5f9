//! The task that asks a mirror's source for changes and pages, and hands each answer to the runner as an [`Update`].
//!
//! It runs one answer ahead of the store. If a commit fails, the runner starts a new one from the stored watermark.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::{Either, select};
use serde_bytes::ByteBuf;
use tokio::sync::mpsc;

use super::Terms;
use super::frame::{Content, MAX_KEYS, Place, Reply, Request, Wait, Wants};
use super::watermark::Watermark;
use crate::Error;
use crate::domain::projection::check_row_key;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::projection::copy::{RowMap, Span};
use crate::engine::consumer::upstream::Upstream;
use crate::engine::context::EngineContext;
use crate::engine::context::residence::Residence;
use crate::engine::integration::envelope::Asked;
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::network::{CALL_TIMEOUT, Door, ServiceNetwork, no_network};
use crate::engine::tenant::databases::{Databases, IfNew};
use crate::engine::time::backoff;
use crate::engine::{panic_to_error, until_stopped};

/// The first and the longest pause after a failure.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(500));
/// After this many failures in a row, they are shown as the mirror's trouble.
const PATIENCE: u32 = 8;

/// Where a mirror's rows come from.
#[derive(Clone)]
pub(crate) enum Origin {
    /// The network is `None` if the bus was opened without one.
    Service(Option<Shared<ServiceNetwork>>),
    StandIn(Shared<RowMap>),
}

/// What one answer changes.
pub(super) struct Update {
    pub(super) rows: RowMap,
    /// If this is set, the source has no other rows there.
    pub(super) span: Option<Span>,
    /// The tenants for which `span` says nothing.
    pub(super) withheld: Vec<Tenant>,
    pub(super) watermark: Watermark,
    /// The [ticket](crate::engine::consumer::upstream) that is reached once this is stored.
    pub(super) ticket: u64,
}

/// What all followers of one mirror share.
pub(super) struct Setting {
    pub(super) terms: Terms,
    pub(super) key_sample: KeySample,
    pub(super) origin: Origin,
    pub(super) context: Shared<EngineContext>,
    pub(super) databases: Shared<Databases>,
    pub(super) upstream: Shared<Upstream>,
}

struct Follower {
    setting: Shared<Setting>,
    /// As of the last update.
    watermark: Watermark,
    updates: mpsc::Sender<Update>,
    /// The last ticket for which the source has been asked, and the last that an update has carried.
    asked: u64,
    reported: u64,
}

/// Follows the source from `watermark`, until the returned receiver is dropped.
pub(super) fn start(setting: &Shared<Setting>, mut watermark: Watermark) -> mpsc::Receiver<Update> {
    let ((updates, receiver), mut stop) = (mpsc::channel(1), setting.context.stop.subscribe());
    if let Origin::StandIn(rows) = &setting.origin {
        // This is in the channel from the start, so that `settle` waits for it.
        watermark = Watermark::new(&watermark.terms);
        watermark.passed(None);
        let (rows, span) = (RowMap::clone(rows), Some(Span::default()));
        drop(updates.try_send(Update { rows, span, withheld: Vec::new(), watermark: watermark.clone(), ticket: 0 }));
    }
    let reached = setting.upstream.state.borrow().reached;
    let follower =
        Follower { setting: setting.clone(), watermark, updates: updates.clone(), asked: reached, reported: reached };
    platform::spawn(async move {
        until_stopped(&mut stop, select(pin!(updates.closed()), pin!(follower.run()))).await;
    });
    receiver
}

impl Follower {
    async fn run(mut self) -> Infallible {
        let (upstream, mut failures) = (self.setting.upstream.clone(), 0u32);
        loop {
            let ticket = upstream.state.borrow().taken;
            let failure = self.round(ticket).await.err();
            failures = if failure.is_some() { failures.saturating_add(1) } else { 0 };
            let is_lasting = matches!(failure, Some(Error::Wiring(_)));
            if failures == PATIENCE && !is_lasting {
                let (mirror, error) = (self.setting.terms.keys.name, failure.as_ref().map(tracing::field::display));
                tracing::warn!(mirror, error, "a mirror cannot follow its source, and keeps the rows that it has");
            }
            if failures == 0 || failures >= PATIENCE || is_lasting {
                upstream.state.send_modify(|state| (state.failure, state.failed) = (failure, ticket));
            }
            if matches!(self.setting.origin, Origin::StandIn(_) | Origin::Service(None)) {
                self.until_ticket_after(ticket).await;
            } else if failures > 0 {
                let pause = backoff::exponential(PAUSES.0, failures, PAUSES.1);
                platform::timeout(pause, self.until_ticket_after(ticket)).await;
            }
        }
    }

    async fn until_ticket_after(&self, ticket: u64) {
        drop(self.setting.upstream.state.subscribe().wait_for(|state| state.taken > ticket).await);
    }

    /// Takes in the changes so far, and then one page if a pass is under way.
    async fn round(&mut self, ticket: u64) -> Result<(), Error> {
        if let Origin::StandIn(_) = self.setting.origin {
            self.asked = ticket;
            return self.hand_over(RowMap::new(), None, self.watermark.clone()).await;
        }
        let wait = match self.watermark.next_page() {
            Some(_) => Wait::No,
            None if ticket > self.asked => Wait::ForLog,
            None => Wait::ForChange,
        };
        let reply = {
            let asking = self.ask(self.watermark.bookmark.as_ref(), Wants::Changes(wait));
            let wanted = async {
                if wait == Wait::ForChange {
                    self.until_ticket_after(ticket).await
                } else {
                    std::future::pending().await
                }
            };
            match select(pin!(asking), pin!(wanted)).await {
                Either::Left((reply, _)) => reply?,
                Either::Right(_) => return Ok(()),
            }
        };
        let Reply::Changes { bookmark, keys, complete, hindrance } = reply else { return self.put_off(reply).await };
        let hindrance =
            hindrance.map(|why| Error::Unavailable(format!("at `{}`, {why:.512}", self.setting.terms.from)));
        self.setting.upstream.state.send_modify(|state| state.hindrance = hindrance);
        let mut keys = &keys[..];
        let rows = loop {
            let asked = &keys[..keys.len().min(MAX_KEYS)];
            let rows = match asked {
                [] => Vec::new(),
                asked => match self.ask(Some(&bookmark), Wants::Rows(asked.into())).await? {
                    Reply::Rows(rows) if (1..=asked.len()).contains(&rows.len()) => rows,
                    other => return self.put_off(other).await,
                },
            };
            keys = &keys[rows.len()..];
            if keys.is_empty() {
                break rows;
            }
            // The bookmark moves only with the last of the rows that it stands for.
            self.take_rows(rows, self.watermark.clone()).await?;
        };
        let mut watermark = self.watermark.with_bookmark(bookmark);
        if !complete {
            watermark.need_pass();
        }
        if wait == Wait::ForLog {
            self.asked = ticket;
        }
        self.take_rows(rows, watermark).await?;
        self.next_page().await
    }

    async fn take_rows(&mut self, rows: Vec<(Place, Content)>, mut watermark: Watermark) -> Result<(), Error> {
        watermark.read_again(|key| rows.iter().any(|(read, _)| read == key));
        let rows = self.adapt(rows, &mut watermark).await?;
        self.hand_over(rows, None, watermark).await
    }

    async fn next_page(&mut self) -> Result<(), Error> {
        let Some(from) = self.watermark.next_page().cloned() else { return Ok(()) };
        let is_within = |key: &Place, next: &Option<Place>| *key >= from && next.as_ref().is_none_or(|next| key < next);
        let (rows, next, withheld) = match self.ask(self.watermark.bookmark.as_ref(), Wants::Page(from.clone())).await?
        {
            Reply::Page { rows, next, withheld }
                if is_within(&from, &next) && rows.iter().all(|(key, _)| is_within(key, &next)) =>
            {
                (rows, next, withheld)
            }
            other => return self.put_off(other).await,
        };
        let mut watermark = self.watermark.clone();
        watermark.read_again(|key| is_within(key, &next));
        watermark.passed(next.clone());
        let rows = self.adapt(rows, &mut watermark).await?;
        self.hand_over(rows, Some((Span { from: from.into(), until: next.map(Into::into) }, withheld)), watermark).await
    }

    /// Deals with a reply that brings nothing.
    async fn put_off(&mut self, reply: Reply) -> Result<(), Error> {
        let Terms { from, offer: (offer, _), .. } = self.setting.terms;
        match reply {
            Reply::Outdated => Err(Error::Unavailable(format!("the service `{from}` has changed between two answers"))),
            Reply::Building => {
                Err(Error::Unavailable(format!("at `{from}`, the rows of `{offer}` are still being built")))
            }
            Reply::Refused(reason) => {
                let refusal = format!("the service `{from}` refuses the mirror: {reason:.512}");
                let watermark = self.watermark.with_refusal(&refusal);
                self.hand_over(RowMap::new(), None, watermark).await.and(Err(Error::Wiring(refusal)))
            }
            _ => Err(Error::Unreadable(format!("the answer about `{offer}`: it does not fit the request"))),
        }
    }

    async fn ask(&self, bookmark: Option<&ByteBuf>, wants: Wants) -> Result<Reply, Error> {
        let Setting { terms: Terms { from, offer: (offer, version), is_per_tenant, .. }, origin, .. } = &*self.setting;
        let Origin::Service(Some(network)) = origin else {
            return Err(no_network("its mirrors do not follow their sources"));
        };
        let (offer, bookmark) = ((*offer).into(), bookmark.cloned());
        let request = Request {
            offer,
            version: *version,
            key_sample: self.setting.key_sample.clone(),
            per_tenant: *is_per_tenant,
            bookmark,
            wants,
        };
        network.call((from, Door::Offers), Asked::write(&network.service, request)?, CALL_TIMEOUT).await
    }

    /// The rows as the mirror stores them. One that cannot be had counts as absent, since its old content may be wrong.
    async fn adapt(&self, rows: Vec<(Place, Content)>, watermark: &mut Watermark) -> Result<RowMap, Error> {
        let Setting { terms, databases, .. } = &*self.setting;
        let mut adapted = Vec::with_capacity(rows.len());
        for (place, content) in rows {
            let Place(tenant, key) = &place;
            check_row_key(key)?;
            let row = match content {
                _ if !terms.is_per_tenant && !tenant.is_default() => continue,
                Content::Absent => Ok(None),
                _ if terms.is_per_tenant && tenant.is_default() && databases.requires_tenant => {
                    Err("it has no tenant, and the mirror is `per_tenant`".into())
                }
                Content::Row(row) => panic_to_error(|| (terms.adapt)(key, &row)).map(Some).map_err(|it| it.to_string()),
                Content::Failed(reason) => Err(format!("its source cannot render it: {reason}")),
            };
            let row = row.unwrap_or_else(|reason| {
                let (key, of) =
                    ((terms.key_text)(key), tenant.name().map(|_| format!(" of {tenant}")).unwrap_or_default());
                watermark.leave_out(place.clone(), format!("the row {key:?}{of} is left out: {reason:.512}"));
                None
            });
            adapted.push((place.into(), row));
        }
        watermark.look_for_more_left_out();
        let rows = RowMap::from_iter(adapted);
        if !self.create_tenants(&rows).await? {
            watermark.need_pass();
        }
        Ok(rows)
    }

    /// Gives each tenant of `rows` a database, if it has none, so that it has its rows before its first request. Returns
    /// false if that must be tried again. A tenant that is being moved gets its rows from the pass after its arrival.
    async fn create_tenants(&self, rows: &RowMap) -> Result<bool, Error> {
        let Setting { context, databases, .. } = &*self.setting;
        let tenants: BTreeSet<_> =
            rows.iter().filter(|(_, row)| row.is_some()).map(|((tenant, _), _)| tenant).collect();
        let mut is_done = true;
        for tenant in tenants {
            if !tenant.is_default() && Residence::read(&*context.store, tenant).await?.is_none() {
                let located = databases.locate(tenant, IfNew::Create).await;
                is_done &= matches!(located, Ok(_) | Err(Error::Denied(_) | Error::Paused(_)));
            }
        }
        if !is_done {
            platform::sleep(PAUSES.1).await;
        }
        Ok(is_done)
    }

    async fn hand_over(
        &mut self,
        rows: RowMap,
        page: Option<(Span, Vec<Tenant>)>,
        watermark: Watermark,
    ) -> Result<(), Error> {
        let ticket = if watermark.next_page().is_none() { self.asked } else { self.reported };
        if rows.is_empty() && page.is_none() && watermark == self.watermark && ticket == self.reported {
            return Ok(());
        }
        (self.watermark, self.reported) = (watermark.clone(), ticket);
        let (span, withheld) = page.map_or_else(Default::default, |(span, withheld)| (Some(span), withheld));
        self.updates.send(Update { rows, span, withheld, watermark, ticket }).await.map_err(|_| Error::ShutDown)
    }
}
