//! Divides a node's memory, connections and processor time among principals.
//!
//! Each principal has an [`Account`], and all who are not authenticated have one together. No account can take the whole
//! of any [`Resource`], and neither can the accounts of one tenant together.

mod commands;
mod company;
pub(super) mod cpu;
pub(super) mod limits;
mod memory;
mod pace;
mod pool;
mod tenant;

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use bombay_runtime::platform::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::commands::CommandGate;
use self::company::{Company, LONE_FACTOR};
use self::limits::Limits;
use self::pace::Pace;
pub(super) use self::pool::{Reservation, Resource};
use self::tenant::TenantAccount;
use super::Principal;
use crate::domain::tenant::Tenant;

/// The most single rows that an account reads at once, so that its backlog does not fill the queue for PostgreSQL.
const MAX_LOOKUPS: usize = 8;

/// What all accounts of one service draw on.
pub(super) struct Budget {
    pub(super) limits: Limits,
    pub(super) pace: Pace,
    /// How much of each [`Resource`] is reserved.
    used: [Mutex<usize>; Resource::COUNT],
    heavy_threads: Arc<Semaphore>,
    scans: Arc<Semaphore>,
    /// With several databases, none may have all scans, since those of one that is down take long.
    scans_by_database: Vec<Arc<Semaphore>>,
    company: Mutex<Company<Owner>>,
    tenant_company: Mutex<Company<Tenant>>,
    /// An account lasts while a request, a connection or a window refers to it, so their limits also bound this map.
    accounts: Mutex<HashMap<Option<Owner>, Weak<Account>>>,
    tenants: Mutex<HashMap<Tenant, Weak<TenantAccount>>>,
}

/// A principal's tenant and id. Two tenants may each have a principal with one id.
pub(super) type Owner = (Tenant, Arc<str>);

/// What one principal holds of the [`Budget`].
pub(super) struct Account {
    /// It is `None` for those who are not authenticated.
    pub(super) owner: Option<Owner>,
    tenant: Option<Arc<TenantAccount>>,
    pub(super) budget: Arc<Budget>,
    /// Each entry changes only under the lock of the same entry of [`Budget::used`].
    held: [AtomicUsize; Resource::COUNT],
    turns: Semaphore,
    /// The microseconds of its turns since it last let other tasks go first.
    slice_used: AtomicUsize,
    heavy_threads: Arc<Semaphore>,
    scans: Arc<Semaphore>,
    pub(super) lookups: Semaphore,
    commands: CommandGate,
}

/// A permit of an account's, one of the whole budget's, and those of what lies between them.
pub(super) type Permits = [Option<OwnedSemaphorePermit>; 4];

/// Takes the permits in their order. The account's comes first, so that its backlog waits in nobody else's way.
async fn acquire(semaphores: [Option<&Arc<Semaphore>>; 4]) -> Permits {
    let mut permits = Permits::default();
    for (permit, semaphore) in permits.iter_mut().zip(semaphores) {
        if let Some(semaphore) = semaphore {
            *permit = semaphore.clone().acquire_owned().await.ok();
        }
    }
    permits
}

impl Budget {
    pub(super) fn new(limits: Limits, databases: usize) -> Arc<Self> {
        Arc::new(Self {
            pace: Pace::default(),
            used: Default::default(),
            heavy_threads: Arc::new(Semaphore::new(limits.heavy_threads + 2)),
            scans: Arc::new(Semaphore::new(limits.scans + limits.scans.div_ceil(2))),
            company: Mutex::default(),
            tenant_company: Mutex::default(),
            scans_by_database: (0..databases)
                .filter(|_| databases > 1)
                .map(|_| Arc::new(Semaphore::new(limits.scans)))
                .collect(),
            accounts: Mutex::default(),
            tenants: Mutex::default(),
            limits,
        })
    }

    pub(super) fn account(self: &Arc<Self>, principal: &Principal) -> Arc<Account> {
        self.open(Some((principal.tenant.clone(), principal.id.clone())))
    }

    pub(super) fn anonymous(self: &Arc<Self>) -> Arc<Account> {
        self.open(None)
    }

    pub(super) fn open(self: &Arc<Self>, owner: Option<Owner>) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        accounts.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let account = Arc::new(Account {
                owner: owner.clone(),
                tenant: owner
                    .iter()
                    .find(|(tenant, _)| !tenant.is_default())
                    .map(|(tenant, _)| self.tenant_account(tenant)),
                budget: self.clone(),
                held: Default::default(),
                turns: Semaphore::new(self.limits.turns * LONE_FACTOR as usize),
                slice_used: AtomicUsize::new(0),
                heavy_threads: Arc::new(Semaphore::new(self.limits.heavy_threads)),
                scans: Arc::new(Semaphore::new(self.limits.scans)),
                lookups: Semaphore::new(MAX_LOOKUPS),
                commands: CommandGate::of_principal(),
            });
            accounts.insert(owner, Arc::downgrade(&account));
            account
        })
    }
}

impl Account {
    pub(super) fn limits(&self) -> &Limits {
        &self.budget.limits
    }

    /// Waits for the right to read a window. Its rows are in no pool yet, so these permits are what bounds their memory.
    pub(super) async fn scan(&self, database: usize) -> Permits {
        let of_tenant = self.tenant.as_ref().map(|tenant| &tenant.scans);
        acquire([Some(&self.scans), of_tenant, self.budget.scans_by_database.get(database), Some(&self.budget.scans)])
            .await
    }

    /// Reads a single row with `read`, once the account has few enough such reads under way.
    pub(super) async fn look_up<T>(&self, read: impl Future<Output = T>) -> T {
        let _permit = self.lookups.acquire().await;
        read.await
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut accounts = self.budget.accounts.lock();
        // The same principal may have opened a new account meanwhile.
        if accounts.get(&self.owner).is_some_and(|account| account.strong_count() == 0) {
            accounts.remove(&self.owner);
        }
    }
}
