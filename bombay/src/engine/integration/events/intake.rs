//! Takes in the frames of the services that send integration events. A frame is acknowledged only once the inbox's
//! checkpoint has passed all of its messages. For a named tenant it is enough that they are stored, so that one tenant
//! holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex};
use futures_util::future::{join, join_all};
use tokio::sync::OnceCell;

use super::count_restore;
use super::frame::{Acknowledged, Frame};
use super::inbox::consumer_name;
use super::ledger::{Checked, Ledger};
use super::receipts::Receipt;
use super::receive::{Received, receive};
use crate::Error;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::integration::network::Door;
use crate::engine::integration::serve::Doorkeeper;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;

/// The messages of a named tenant are deferred after this long, so that the rest of their frame is acknowledged.
const TENANT_TIMEOUT: Duration = Duration::from_secs(3);
/// The same for a tenant whose last messages were deferred. It is also how long a tenant's inbox is waited for.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a frame without messages waits for each database.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// The set of the tenants whose messages were deferred is cleared at this size.
const MAX_DEFERRED: usize = 10_000;

pub(in crate::engine::integration) struct Intake {
    tenancy: Tenancy,
    deferred: Mutex<BTreeSet<Tenant>>,
    /// One for each database.
    ledgers: Vec<Ledger>,
}

/// One frame on its way in.
struct Taking<'a> {
    intake: &'a Intake,
    frame: Frame,
    /// For each database, what the check of the frame's receipts has found. It is made before anything is stored there.
    checks: Vec<OnceCell<Checked>>,
}

impl Intake {
    pub(in crate::engine::integration) fn new(tenancy: Tenancy) -> Self {
        ["producer", "receiver"].into_iter().for_each(|restored| count_restore(restored, 0));
        let databases = &tenancy.databases;
        let ledgers = (0..databases.count()).map(|database| Ledger::new(databases.name(database))).collect();
        Self { tenancy, deferred: Mutex::default(), ledgers }
    }
}

impl Doorkeeper for Intake {
    const DOOR: Door = Door::Inbox;
    const MAX_IN_FLIGHT: u32 = 64;

    type Answer = Acknowledged;

    async fn answer(&self, frame: &[u8]) -> Result<Acknowledged, Error> {
        let frame = Frame::read(frame)?;
        if self.tenancy.first.consumer(&consumer_name(&frame.from)).is_none() {
            return Err(Error::Denied(format!("this service accepts no events from `{}`", frame.from)));
        }
        let taking = Taking { intake: self, frame, checks: vec![OnceCell::new(); self.ledgers.len()] };
        let taken = match (&taking.frame.messages[..], self.tenancy.databases.requires_tenant) {
            ([], _) => Ok(taking.check_all().await),
            (_, false) => taking.take_as_one().await,
            (_, true) => taking.take_by_tenant().await,
        };
        taking.go_back().await?.map_or(taken, Ok)
    }
}

impl Taking<'_> {
    /// Checks the receipts in every database that can be reached, and stores the floors there.
    async fn check_all(&self) -> Acknowledged {
        let check = async |context: &EngineContext| {
            self.check(context).await?;
            let has_floors = self.frame.audit.as_ref().is_some_and(|audit| !audit.floors.is_empty());
            if has_floors { self.sign(context.database).await } else { Ok(None) }
        };
        let nodes = self.intake.tenancy.databases.nodes().flatten();
        let checks: Vec<_> = nodes.map(|node| platform::timeout(CHECK_TIMEOUT, check(&node.context))).collect();
        let receipts = join_all(checks).await.into_iter().filter_map(|receipt| receipt?.ok()?).collect();
        Acknowledged { receipts, ..Acknowledged::default() }
    }

    async fn take_as_one(&self) -> Result<Acknowledged, Error> {
        let (site, received) = self.store(&self.intake.tenancy, &Vec::from_iter(0..self.frame.messages.len())).await?;
        let (handled, receipt) = join(self.until_handled(&site, &received), self.sign(site.context.database)).await;
        let receipts = Vec::from_iter(handled.and(receipt)?);
        Ok(Acknowledged { older: received.older, receipts, ..Acknowledged::default() })
    }

    async fn take_by_tenant(&self) -> Result<Acknowledged, Error> {
        let Intake { tenancy, deferred, .. } = self.intake;
        let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
        for (index, message) in self.frame.messages.iter().enumerate() {
            by_tenant.entry(&message.tenant).or_default().push(index);
        }
        if by_tenant.contains_key(&Tenant::DEFAULT) {
            let rule = "this service has tenants, and takes only events that were published in one";
            return Err(Error::Denied(rule.into()));
        }
        let mut taking = Vec::with_capacity(by_tenant.len());
        for (tenant, indices) in &by_tenant {
            let limit = if deferred.lock().contains(tenant) { SHORT_TIMEOUT } else { TENANT_TIMEOUT };
            taking.push(self.take_for_tenant(tenancy.of(Ok(Tenant::clone(tenant))), indices, limit));
        }
        let (taken, mut acknowledged) = (join_all(taking).await, Acknowledged::default());
        let written: BTreeSet<_> = taken.iter().flatten().map(|(database, _)| *database).collect();
        for receipt in join_all(Vec::from_iter(written.into_iter().map(|database| self.sign(database)))).await {
            acknowledged.receipts.extend(receipt?);
        }
        let mut deferred = deferred.lock();
        if deferred.len() >= MAX_DEFERRED {
            deferred.clear();
        }
        for (taken, (tenant, indices)) in taken.into_iter().zip(by_tenant) {
            deferred.remove(tenant);
            match taken {
                Ok((_, older)) => acknowledged.older.extend(older),
                Err(error @ Error::Denied(_)) => {
                    tracing::warn!(%error, from = self.frame.from, "inbound events are dropped");
                }
                Err(_) => {
                    deferred.insert(tenant.clone());
                    acknowledged.deferred.extend(indices);
                }
            }
        }
        Ok(acknowledged)
    }

    /// Stores a named tenant's messages, which have these `indices`. Returns the tenant's database, and the indices of
    /// the messages that were ignored.
    async fn take_for_tenant(
        &self,
        tenancy: Tenancy,
        indices: &[usize],
        limit: Duration,
    ) -> Result<(usize, Vec<usize>), Error> {
        let (site, received) =
            platform::timeout(limit, self.store(&tenancy, indices)).await.unwrap_or(Err(Error::TimedOut))?;
        platform::timeout(SHORT_TIMEOUT, self.until_handled(&site, &received)).await;
        Ok((site.context.database, received.older))
    }

    async fn store(&self, tenancy: &Tenancy, indices: &[usize]) -> Result<(Site, Received), Error> {
        let storing = move |site: Site| async move {
            let incarnation = self.check(&site.context).await?.incarnation;
            receive(&site, incarnation, &self.frame, indices).await.map(|received| (site.clone(), received))
        };
        tenancy.write(storing).await
    }

    async fn until_handled(&self, site: &Site, received: &Received) -> Result<(), Error> {
        let request = ControlRequest::Await(consumer_name(&self.frame.from), received.position);
        site.control(request, received.partitions).await.map(drop)
    }

    /// Fails if the database has lost events of the producer.
    async fn check(&self, context: &EngineContext) -> Result<&Checked, Error> {
        let checking = async || match &self.frame.audit {
            Some(audit) => self.intake.ledgers[context.database].check(context, &self.frame.from, audit).await,
            None => Ok(Checked { incarnation: context.incarnation(), go_back_to: None }),
        };
        let checked = self.checks[context.database].get_or_try_init(checking).await?;
        checked.go_back_to.is_none().then_some(checked).ok_or(Error::Conflict)
    }

    /// The receipt of a database that has been checked, unless the producer takes none.
    async fn sign(&self, database: usize) -> Result<Option<Receipt>, Error> {
        let Some((audit, checked)) = self.frame.audit.as_ref().zip(self.checks[database].get()) else {
            return Ok(None);
        };
        let context = &self.intake.tenancy.databases.node(database)?.context;
        self.intake.ledgers[database].sign(context, (&self.frame.from, audit), checked).await.map(Some)
    }

    /// The answer that sends the producer back, if a database has been found to have lost events. One such database is
    /// enough, since the receipts of the others stay with the producer, and are checked again.
    async fn go_back(&self) -> Result<Option<Acknowledged>, Error> {
        let floors = self.checks.iter().map(|check| check.get()?.go_back_to.clone());
        let Some((database, go_back_to)) = floors.enumerate().find(|(_, floors)| floors.is_some()) else {
            return Ok(None);
        };
        Ok(Some(Acknowledged {
            go_back_to,
            receipts: Vec::from_iter(self.sign(database).await?),
            ..Default::default()
        }))
    }
}
