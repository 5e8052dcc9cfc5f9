//! What all principals of one tenant hold together. It is a little more than one of them may, and never everything, so
//! a tenant with many principals cannot crowd out another.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::Semaphore;

use super::commands::CommandGate;
use super::company::LONE_FACTOR;
use super::{Budget, Resource};
use crate::domain::tenant::Tenant;

/// It lasts while one of its principals has an account.
pub(super) struct TenantAccount {
    tenant: Tenant,
    budget: Arc<Budget>,
    /// Each entry changes only under the lock of the same entry of [`Budget::used`].
    pub(super) held: [AtomicUsize; Resource::COUNT],
    pub(super) turns: Semaphore,
    pub(super) heavy_threads: Arc<Semaphore>,
    pub(super) scans: Arc<Semaphore>,
    pub(super) commands: CommandGate,
}

impl Budget {
    pub(super) fn tenant_account(self: &Arc<Self>, tenant: &Tenant) -> Arc<TenantAccount> {
        let mut tenants = self.tenants.lock();
        tenants.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
            let account = Arc::new(TenantAccount {
                tenant: tenant.clone(),
                budget: self.clone(),
                held: Default::default(),
                turns: Semaphore::new(self.limits.turns * LONE_FACTOR as usize),
                heavy_threads: Arc::new(Semaphore::new(self.limits.heavy_threads + 1)),
                scans: Arc::new(Semaphore::new(self.limits.scans + self.limits.scans / 4)),
                commands: CommandGate::of_tenant(),
            });
            tenants.insert(tenant.clone(), Arc::downgrade(&account));
            account
        })
    }
}

impl TenantAccount {
    /// As for a principal's account, where being alone means that no other tenant is active.
    pub(super) fn permits_per_step(&self) -> u32 {
        if self.budget.tenant_company.lock().enter(&self.tenant, Instant::now()) { 1 } else { LONE_FACTOR }
    }
}

impl Drop for TenantAccount {
    fn drop(&mut self) {
        let mut tenants = self.budget.tenants.lock();
        // The same tenant may have opened a new account meanwhile.
        if tenants.get(&self.tenant).is_some_and(|account| account.strong_count() == 0) {
            tenants.remove(&self.tenant);
        }
    }
}
