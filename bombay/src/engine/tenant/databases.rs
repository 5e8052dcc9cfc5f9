//! A bus's databases, each with the engine that runs on it, and where the tenants were last found.
//!
//! What is remembered here may be out of date. That loses nothing, since a commit for a tenant that has left is
//! refused, and a read is checked afterwards. An idle tenant has at most one entry in a map here, and nothing else.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::OnceLock;
use std::time::Duration;

use bombay_runtime::Shared;
use bombay_runtime::platform::{self, Mutex, Stopwatch};
use tokio::sync::Notify;

use super::directory::{Directory, Found, MAIN};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::stream::check_name;
use crate::domain::tenant::Tenant;
use crate::engine::context::residence::{Home, TenantCell, paused};
use crate::engine::node::LocalNode;
use crate::engine::node::control::{ControlReply, ControlRequest};
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::{Error, Position, Reason};

const MAX_DATABASES: usize = 256;
/// The map of homes is cleared when it reaches this size.
const MAX_REMEMBERED: usize = 100_000;
/// How long a request waits for a tenant that is paused, and how often it looks meanwhile.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(25);
/// A long wait looks this often whether its tenant has left, in case this node has not read the note that says so.
const RECHECK: Duration = Duration::from_secs(5);

pub(crate) struct Databases {
    all: Vec<Database>,
    /// The databases that a new tenant may go to.
    candidates: Vec<usize>,
    homes: Mutex<HashMap<Tenant, Remembered>>,
    /// Whether the default tenant is out of use.
    pub(crate) requires_tenant: bool,
}

#[derive(Clone, Copy)]
struct Remembered {
    database: usize,
    since: Position,
    /// The database's latest note about any tenant, at the time. After a later one the tenant is looked up anew.
    news: Position,
}

struct Database {
    name: String,
    /// It is set once the database has been reached.
    node: OnceLock<Shared<LocalNode>>,
    opened: Notify,
}

/// One tenant, with this process's engine for the database where it was last found.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) node: Shared<LocalNode>,
    home: Home,
}

/// What to do about a tenant that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfNew {
    Create,
    /// Read it as one that has no data.
    Leave,
}

impl Databases {
    /// `others` follow the first database. With no `candidates`, a new tenant may go to any.
    pub(crate) fn new(others: &[&str], candidates: &[String], requires_tenant: bool) -> Result<Self, Error> {
        let names = [&[MAIN], others].concat();
        for (index, name) in names.iter().enumerate() {
            check_name(name)?;
            if names[..index].contains(name) {
                return Err(Error::Wiring(format!(
                    "two databases have the name `{name}`, where the first is `{MAIN}`"
                )));
            } else if index == MAX_DATABASES {
                return Err(Error::Wiring(format!("a bus may have {MAX_DATABASES} databases")));
            }
        }
        let find = |name: &String| {
            let unknown =
                || Error::Wiring(format!("new tenants are to go to {name:.64?}, which is no database of the bus"));
            names.iter().position(|known| known == name).ok_or_else(unknown)
        };
        let candidates = match candidates {
            [] => (0..names.len()).collect(),
            named => named.iter().map(find).collect::<Result<_, _>>()?,
        };
        let database = |name: &&str| Database { name: (*name).into(), node: OnceLock::new(), opened: Notify::new() };
        let (all, homes) = (names.iter().map(database).collect(), Mutex::new(HashMap::new()));
        Ok(Self { all, candidates, homes, requires_tenant })
    }

    pub(crate) fn count(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn name(&self, database: usize) -> &str {
        &self.all[database].name
    }

    pub(crate) fn set_open(&self, node: &Shared<LocalNode>) {
        let database = &self.all[node.context.database];
        database.node.get_or_init(|| node.clone());
        database.opened.notify_waiters();
    }

    pub(crate) fn node(&self, database: usize) -> Result<&Shared<LocalNode>, Error> {
        let Database { name, node, .. } = &self.all[database];
        node.get().ok_or_else(|| Error::Store(format!("the database `{name}` has not been reached since the start")))
    }

    /// The engine of each database, in their order.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Result<&Shared<LocalNode>, Error>> {
        (0..self.count()).map(|database| self.node(database))
    }

    #[cfg(feature = "service")]
    pub(crate) async fn until_open(&self, database: usize) -> &Shared<LocalNode> {
        let Database { node, opened, .. } = &self.all[database];
        loop {
            let woken = opened.notified();
            match node.get() {
                Some(node) => return node,
                None => woken.await,
            }
        }
    }

    pub(crate) fn directory(&self) -> Directory {
        let store = |database| self.node(database).map(|node| node.context.store.clone());
        Directory((0..self.count()).map(|database| (self.name(database).into(), store(database))).collect())
    }

    fn site(&self, tenant: &Tenant, database: usize, since: Option<Position>) -> Result<Site, Error> {
        let node = self.node(database)?.clone();
        Ok(Site { home: Home { context: node.context.clone(), tenant: tenant.clone(), since }, node })
    }

    /// Where the tenant was last found. If it is about to arrive somewhere, this waits for that.
    pub(crate) async fn locate(&self, tenant: &Tenant, if_new: IfNew) -> Result<Site, Error> {
        if tenant.is_default() {
            return self.site(tenant, 0, Some(Position::ZERO));
        }
        let known = self.homes.lock().get(tenant).copied();
        match known {
            Some(Remembered { database, since, news }) if news == self.news(database) => {
                self.site(tenant, database, Some(since))
            }
            _ => Box::pin(self.look_up(tenant, if_new)).await,
        }
    }

    fn news(&self, database: usize) -> Position {
        self.all[database].node.get().map_or(Position::ZERO, |node| node.context.tenant_news.latest())
    }

    /// Has the tenant looked up anew next time.
    pub(crate) fn forget(&self, tenant: &Tenant) {
        self.homes.lock().remove(tenant);
    }

    /// Whether `error` says nothing of the data, so that it would not help to ask whether the tenant is still at
    /// `site`. A database that fails may be one that the tenant has left, so the site is forgotten.
    pub(super) fn is_outage(&self, site: &Site, error: &Error) -> bool {
        let is_out_of_reach = matches!(error, Error::Store(_) | Error::Unavailable(_) | Error::TimedOut);
        if is_out_of_reach {
            self.forget(&site.tenant);
        }
        is_out_of_reach || matches!(error, Error::Busy | Error::ShutDown)
    }

    async fn look_up(&self, tenant: &Tenant, if_new: IfNew) -> Result<Site, Error> {
        let (directory, waited) = (self.directory(), Stopwatch::start());
        let news = Vec::from_iter((0..self.count()).map(|database| self.news(database)));
        let creates = if_new == IfNew::Create && self.node(0)?.context.access == Access::ReadWrite;
        let (database, since) = loop {
            let found = match creates {
                true => {
                    directory.find_or_create(tenant, &self.candidates).await.map(|(at, since)| Found::Home(at, since))
                }
                false => directory.find(tenant).await,
            };
            match found {
                Ok(Found::Home(database, since)) => break (database, since),
                Ok(Found::Nothing(database)) => return self.site(tenant, database, None),
                Err(Error::Paused(_)) if waited.elapsed() < PATIENCE => platform::sleep(POLL).await,
                Err(error) => return Err(error),
            }
        };
        let site = self.site(tenant, database, Some(since))?;
        if since > Position::ZERO {
            // The tenant has brought the logical clock of another database along.
            site.context.hlc.observe(site.context.store.highest_hlc().await?);
        }
        let mut homes = self.homes.lock();
        if homes.len() >= MAX_REMEMBERED {
            homes.clear();
        }
        homes.insert(tenant.clone(), Remembered { database, since, news: news[database] });
        Ok(site)
    }

    /// Whether the tenant has stayed at `site` since it was found. If not, it is looked up anew next time.
    pub(crate) async fn confirm(&self, site: &Site) -> Result<bool, Error> {
        let is_current = site.is_current().await;
        if is_current != Ok(true) {
            self.forget(&site.tenant);
        }
        is_current
    }

    /// Waits until a tenant whose commit was refused at `site` is writable there again, or has left.
    pub(super) async fn await_release(&self, site: &Site, waited: &Stopwatch) -> Result<(), Error> {
        while waited.elapsed() < PATIENCE {
            if !self.confirm(site).await? {
                return Ok(());
            }
            platform::sleep(POLL).await;
            if TenantCell::Writable.exists(&*site.context.store, &site.tenant).await? {
                return Ok(());
            }
        }
        Err(paused(&site.tenant))
    }

    /// Sends the command to its handler, in its tenant's database. It waits while the tenant is paused.
    pub(crate) async fn send(&self, call: &Call) -> Outcome {
        if call.envelope().tenant.is_default() {
            return self.node(0)?.router.send(call).await;
        }
        Box::pin(self.send_to_named(call)).await
    }

    async fn send_to_named(&self, call: &Call) -> Outcome {
        let waited = Stopwatch::start();
        loop {
            let site = self.locate(&call.envelope().tenant, IfNew::Create).await?;
            let outcome = site.node.router.send(call).await;
            let rests_on_reads = match &outcome {
                Err(Failure::NotSent(Error::Paused(_))) => {
                    self.await_release(&site, &waited).await?;
                    continue;
                }
                Err(Failure::NotSent(error)) => !self.is_outage(&site, error),
                Err(Failure::Unknown(_)) => {
                    self.forget(&site.tenant);
                    false
                }
                Err(Failure::Refused(reason)) => !matches!(reason, Reason::Domain(_)),
                // The answer was stored by a commit that had the tenant's fence.
                Ok(_) => false,
            };
            if !rests_on_reads || self.confirm(&site).await? {
                return outcome;
            }
        }
    }
}

impl Site {
    pub(super) fn into_home(self) -> Home {
        self.home
    }

    /// As [`LocalNode::control`], for the records of this tenant alone.
    pub(crate) async fn control(&self, request: ControlRequest, partitions: Partitions) -> Result<ControlReply, Error> {
        self.node.control(request.for_tenant(&self.tenant), partitions).await
    }

    /// Returns once the tenant is known to have left.
    pub(crate) async fn until_gone(&self) {
        let mut seen = self.context.tenant_news.latest();
        loop {
            let news = self.context.tenant_news.changed();
            if seen == self.context.tenant_news.latest() {
                platform::timeout(RECHECK, news).await;
            }
            seen = self.context.tenant_news.latest();
            if self.is_current().await == Ok(false) {
                return;
            }
        }
    }
}

impl Deref for Site {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}
