//! A mirror as a consumer: a projection that folds no event, and stores its follower's updates as its upkeep.
//!
//! It reads only two kinds of note from the log. Its own note becomes its dead letter, for as long as the watermark has
//! a fault. A note about a tenant has its rows read again, since rows are stored only for the tenants that are at home here.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use bombay_runtime::platform::{Mutex, Shared};
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};

use super::follower::{self, Origin, Setting, Update};
use super::frame::PAGE_ROWS;
use super::watermark::Watermark;
use super::{Mirror, Terms};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key::bytes_of;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::changes::{RecentChanges, States};
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::consumer::projection::copy::{RowMap, Span};
use crate::engine::consumer::projection::{Projector, consumer_name, partition_of};
use crate::engine::consumer::upstream::{Upstream, converged_key, watermark_key};
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::context::EngineContext;
use crate::engine::integration::key_sample::KeySample;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::Body;
use crate::engine::panic_to_error;
use crate::engine::tenant::databases::Databases;
use crate::store::leases::Fence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Key, ViewState};

/// How often the mirror's dead letter is retried, to see whether its fault has gone.
const RETRY_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct MirrorRunner<M> {
    projector: Projector<M>,
    setting: Shared<Setting>,
    consumer: String,
    /// The terms of its watermark.
    follows: Vec<u8>,
    /// The stream of its notes.
    notes: Vec<u8>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is `None` unless this node runs the mirror.
    updates: Option<mpsc::Receiver<Update>>,
    /// What has been taken from `updates`, and is not yet stored.
    next: Option<Update>,
    stored: Watermark,
    has_converged: bool,
    /// The ticket of the last update that was stored.
    reached: u64,
}

impl<M: Mirror> MirrorRunner<M> {
    pub(crate) fn new(
        projector: Projector<M>,
        context: &Shared<EngineContext>,
        databases: &Shared<Databases>,
        origin: Origin,
    ) -> Self {
        let (terms, consumer) = (Terms::of::<M>(), consumer_name(M::NAME, M::VERSION));
        // A store that gets its first tenant gives that one all rows, so the mirror has none left.
        let flags =
            [terms.is_per_tenant, databases.requires_tenant, matches!(origin, Origin::StandIn(_))].map(u8::from);
        let follows = [format!("{}/{}@{}", M::FROM, M::OFFER, M::OFFER_VERSION).as_bytes(), &flags].concat();
        let upstream = Shared::new(Upstream::new(consumer.clone(), flags.into()));
        let setting = Setting {
            terms,
            key_sample: KeySample::of::<M::Key>(),
            origin,
            context: context.clone(),
            databases: databases.clone(),
            upstream,
        };
        let notes = StreamKind::Mirror.stream(M::NAME, M::VERSION.to_string().as_bytes());
        Self { projector, setting: Shared::new(setting), consumer, follows, notes, state: Mutex::default() }
    }

    fn follow_from(&self, stored: Watermark) {
        let mut state = self.state.lock();
        (state.updates, state.next) = (Some(follower::start(&self.setting, stored.clone())), None);
        state.stored = stored;
    }

    fn take_update(&self) -> Option<Update> {
        let mut state = self.state.lock();
        state.next.take().or_else(|| state.updates.as_mut()?.try_recv().ok())
    }

    /// Stores `update` or, if it deletes very many rows, the first part of it.
    async fn apply(
        &self,
        Update { mut rows, span, withheld, watermark, ticket }: Update,
        guard: &Commit,
    ) -> Result<(), Error> {
        let (stored, rest) = match &span {
            Some(span) => self.projector.stored_in(span, 2 * PAGE_ROWS).await?,
            None => (self.projector.stored_rows(rows.keys().cloned().collect()).await?, None),
        };
        let later = span.zip(rest).map(|(span, from)| (rows.split_off(&from), Span { from, ..span }));
        stored
            .keys()
            .filter(|(tenant, _)| !withheld.contains(tenant))
            .for_each(|key| _ = rows.entry(key.clone()).or_default());
        self.keep_active_tenants(&mut rows).await?;
        let mut commit = guard.clone();
        if let Some((later, span)) = later {
            self.projector.copy(rows, stored, commit).await?;
            self.state.lock().next = Some(Update { rows: later, span: Some(span), withheld, watermark, ticket });
            return Ok(());
        }
        self.store_watermark(&watermark, &mut commit)?;
        self.projector.copy(rows, stored, commit).await?;
        let may_converge = watermark.has_passed && !self.state.lock().has_converged;
        self.state.lock().stored = watermark;
        if may_converge {
            self.converge(guard).await?;
        }
        self.state.lock().reached = ticket;
        Ok(())
    }

    async fn keep_active_tenants(&self, rows: &mut RowMap) -> Result<(), Error> {
        let tenants: BTreeSet<Tenant> = rows.keys().map(|(tenant, _)| tenant.clone()).collect();
        let checks: Vec<_> = tenants.iter().map(|tenant| self.setting.context.check_active(tenant)).collect();
        for (tenant, check) in tenants.iter().zip(join_all(checks).await) {
            match check {
                Err(Error::Paused(_)) => rows.retain(|(of, _), _| of != tenant),
                check => check?,
            }
        }
        Ok(())
    }

    fn store_watermark(&self, watermark: &Watermark, commit: &mut Commit) -> Result<(), Error> {
        let (context, state) = (&self.setting.context, self.state.lock());
        if *watermark != state.stored {
            commit.put(Table::Marks, watermark_key(&self.consumer), codec::encode(watermark)?);
        }
        if watermark.fault().is_some() && state.stored.fault().is_none() {
            let note = Body::new("out of step", Vec::new(), context.stamp(context.root(None), 0));
            commit.notes.push(note.into_note(self.notes.clone(), context.store.format())?);
        }
        Ok(())
    }

    /// Marks the mirror as converged, unless it has a fault or lacks a row that it requires.
    async fn converge(&self, guard: &Commit) -> Result<(), Error> {
        let Setting { context, upstream, origin, .. } = &*self.setting;
        let required =
            if matches!(origin, Origin::StandIn(_)) { Vec::new() } else { panic_to_error(|| Ok(M::required()))? };
        let key = |key: &M::Key| (Tenant::DEFAULT, bytes_of(key));
        let rows = self.projector.stored_rows(required.iter().map(key).collect()).await?;
        let missing = required.iter().find(|required| rows.get(&key(required)).is_none_or(Option::is_none));
        let missing =
            missing.map(|key| format!("the mirror requires the row {:?}, which its source lacks", key.text()));
        let shortfall = self.state.lock().stored.fault().or(missing).map(Error::Unavailable);
        if shortfall.is_none() {
            let mut commit = guard.clone();
            commit.put(Table::Marks, converged_key(&self.consumer), upstream.terms.clone());
            context.commit(commit).await?;
            self.state.lock().has_converged = true;
            tracing::info!(mirror = M::NAME, "a mirror has converged with its source");
            self.projector.caught_up(partition_of(M::NAME).into(), &guard.fences).await?;
        }
        upstream.state.send_modify(|state| state.shortfall = shortfall);
        Ok(())
    }
}

impl<M: Mirror> Consumer for MirrorRunner<M> {
    /// The watermark, if a note about a tenant has changed it.
    type Batch = Option<Watermark>;

    const SKIPS_HISTORY: bool = true;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        let is_about_tenant = self.setting.terms.is_per_tenant && StreamKind::Tenant.is_of(&record.stream);
        Ok((is_about_tenant || record.stream == self.notes).then(|| record.stream.clone()))
    }

    fn pinned_to(&self) -> Option<Partition> {
        self.projector.pinned_to()
    }

    async fn handle(&self, batch: &mut Self::Batch, Delivery { record, .. }: &Delivery) -> Result<(), HandleError> {
        let mut watermark = batch.clone().unwrap_or_else(|| self.state.lock().stored.clone());
        if record.stream == self.notes {
            let at = self.setting.context.clock.now() + RETRY_EVERY;
            return watermark.fault().map_or(Ok(()), |fault| Err(HandleError::RetryAt(at, Error::Wiring(fault))));
        }
        watermark.need_tenant(Tenant::named(&String::from_utf8_lossy(stream::parts(&record.stream)?.id))?);
        *batch = Some(watermark);
        Ok(())
    }

    async fn complete(&self, batch: &mut Self::Batch, commit: &mut Commit) -> Result<(), Error> {
        batch.iter().try_for_each(|watermark| self.store_watermark(watermark, commit))
    }

    fn finish(&self, _: &mut Self::Batch, _: &mut Commit) {}

    fn committed(&self, batch: Self::Batch) {
        batch.into_iter().for_each(|watermark| self.follow_from(watermark));
    }

    fn reloaded(&self) {
        self.projector.reloaded();
    }

    fn recent_changes(&self) -> Option<watch::Receiver<RecentChanges>> {
        self.projector.recent_changes()
    }

    fn catalog(&self) -> Option<Shared<Catalog>> {
        self.projector.catalog()
    }

    fn upstream(&self) -> Option<Shared<Upstream>> {
        Some(self.setting.upstream.clone())
    }

    async fn take_over(&self, partitions: Partitions, guard: Commit) -> Result<(), Error> {
        let Setting { context, upstream, .. } = &*self.setting;
        self.projector.take_over(partitions, guard.clone()).await?;
        let stored = context.store.get(Table::Marks, &watermark_key(&self.consumer)).await?;
        let stored = stored.as_deref().map(codec::decode::<Watermark>).transpose()?;
        let stored = stored.filter(|it| it.terms == self.follows).unwrap_or_else(|| Watermark::new(&self.follows));
        let mark = upstream.mark(&*context.store).await?;
        let has_converged = mark.as_ref() == Some(&upstream.terms);
        if mark.is_some() && !has_converged {
            let mut commit = guard.clone();
            commit.delete(Table::Marks, converged_key(&self.consumer));
            context.commit(commit).await?;
        }
        let may_converge = stored.has_passed && !has_converged;
        self.state.lock().has_converged = has_converged;
        self.follow_from(stored);
        if may_converge { self.converge(&guard).await } else { Ok(()) }
    }

    fn has_upkeep(&self) -> bool {
        let state = self.state.lock();
        state.next.is_some() || state.updates.as_ref().is_some_and(|it| !it.is_empty()) || self.projector.has_upkeep()
    }

    async fn until_upkeep(&self) {
        poll_fn(|task| {
            let State { updates, next, .. } = &mut *self.state.lock();
            if let (Some(updates), None) = (updates, &next)
                && let Poll::Ready(update) = updates.poll_recv(task)
            {
                *next = update;
            }
            if next.is_some() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    async fn upkeep(&self, guard: Commit) -> Result<(), Error> {
        if let Some(update) = self.take_update() {
            self.apply(update, &guard).await?;
        }
        self.projector.upkeep(guard).await
    }

    fn announce(&self, states: States) {
        let (mut state, is_running) = (self.state.lock(), states.is_known());
        self.projector.announce(states.at_best(match state.has_converged {
            // The dead letter for the fault is the default tenant's, and the fault concerns all.
            _ if state.stored.fault().is_some() => ViewState::Stalled,
            true => ViewState::Current,
            false => ViewState::Building,
        }));
        if !is_running {
            *state = State::default();
        }
        // A reader whose ticket is reached thus finds the state that goes with the rows.
        self.setting.upstream.state.send_if_modified(|upstream| {
            if !is_running {
                (upstream.failure, upstream.hindrance, upstream.shortfall) = (None, None, None);
            }
            let is_news = state.reached > upstream.reached;
            upstream.reached = upstream.reached.max(state.reached);
            is_news
        });
    }

    /// The older versions of the mirror are kept until this one has all rows.
    async fn caught_up(&self, owned: Partitions, fences: &[Fence]) -> Result<(), Error> {
        let has_converged = self.state.lock().has_converged;
        if has_converged { self.projector.caught_up(owned, fences).await } else { Ok(()) }
    }
}
