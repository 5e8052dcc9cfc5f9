//! Pools of bytes and slots, of which an account may hold two thirds of what the other accounts leave.
//!
//! A pool is one and a half *shares* large. An account that is alone may take one share, the next a third of a share,
//! and so on, so that a few accounts together cannot empty it either. The accounts of one tenant may hold five sixths
//! of what the other tenants leave.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::limits::Limits;
use super::{Account, Budget};
use crate::service::problem::{Code, Problem};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::service) enum Resource {
    /// Bytes of unanswered requests, and of what subscriptions keep of theirs.
    Requests,
    /// Bytes of answers that wait to be read.
    Answers,
    /// Bytes of the rows of live windows.
    Windows,
    /// Bytes of the buffers of connections that have sent large headers or WebSocket messages.
    Buffers,
    Subscriptions,
    Sockets,
    /// Files that are on their way through the service. Each holds a descriptor and a buffer.
    Uploads,
    Downloads,
    /// Connections on which an authenticated request, event stream or WebSocket is under way.
    Connections,
}

impl Resource {
    pub(super) const COUNT: usize = Self::Connections as usize + 1;

    fn share(self, limits: &Limits) -> usize {
        match self {
            Self::Requests | Self::Windows => 2 * limits.unit,
            Self::Answers => limits.unit,
            Self::Buffers => limits.unit / 2,
            Self::Subscriptions | Self::Sockets => limits.subscriptions,
            Self::Uploads => limits.uploads.at_once,
            Self::Downloads => limits.uploads.downloads,
            Self::Connections => (limits.connections - limits.spare_connections()) * 2 / 3,
        }
    }

    fn busy(self) -> Problem {
        let (label, what) = match self {
            Self::Requests => ("requests", "requests"),
            Self::Answers => ("answers", "large answers that wait to be read"),
            Self::Windows => ("windows", "rows in live views"),
            Self::Buffers => ("buffers", "large headers and messages"),
            Self::Subscriptions => ("subscriptions", "subscriptions"),
            Self::Sockets => ("sockets", "sockets"),
            Self::Uploads => ("uploads", "uploads"),
            Self::Downloads => ("downloads", "downloads"),
            Self::Connections => ("connections", "connections"),
        };
        metrics::counter!("bombay_busy_total", "pool" => label).increment(1);
        Problem::busy(what)
    }
}

/// An amount of a [`Resource`] that an account holds. Dropping it gives the amount back.
pub(in crate::service) struct Reservation {
    pub(in crate::service) account: Arc<Account>,
    resource: Resource,
    amount: usize,
}

impl Budget {
    pub(in crate::service) fn used(&self, resource: Resource) -> usize {
        *self.used[resource as usize].lock()
    }
}

impl Account {
    /// A reservation that holds nothing yet.
    pub(in crate::service) fn reservation(self: &Arc<Self>, resource: Resource) -> Reservation {
        Reservation { account: self.clone(), resource, amount: 0 }
    }

    pub(in crate::service) fn reserve(
        self: &Arc<Self>,
        resource: Resource,
        amount: usize,
    ) -> Result<Reservation, Problem> {
        let mut reservation = self.reservation(resource);
        reservation.resize(amount).map(|()| reservation)
    }
}

impl Reservation {
    pub(in crate::service) fn amount(&self) -> usize {
        self.amount
    }

    pub(in crate::service) fn grow(&mut self, more: usize) -> Result<(), Problem> {
        self.resize(self.amount.saturating_add(more))
    }

    /// Changes the amount. It stays as it was if the pool has no room for more.
    pub(in crate::service) fn resize(&mut self, amount: usize) -> Result<(), Problem> {
        self.resize_within(amount, 1)
    }

    /// As [`resize`](Self::resize), but it succeeds only if all that the account then holds could still double.
    pub(in crate::service) fn resize_with_room_to_double(&mut self, amount: usize) -> Result<(), Problem> {
        self.resize_within(amount, 2)
    }

    fn resize_within(&mut self, amount: usize, factor: usize) -> Result<(), Problem> {
        let (index, share) = (self.resource as usize, self.resource.share(self.account.limits()));
        // `BUSY` would invite a retry that can never succeed.
        if self.resource == Resource::Requests && amount > share {
            return Err(Code::BodyTooLarge.because(format_args!(
                "this request would take over {} MiB of the service's memory; send less at a time",
                share >> 20
            )));
        }
        let mut used = self.account.budget.used[index].lock();
        let before = self.account.held[index].load(Relaxed);
        let (held, others) = ((before - self.amount).saturating_add(amount), *used - before);
        let of_tenant = self.account.tenant.as_ref().map(|tenant| &tenant.held[index]);
        // What the other accounts of the same tenant hold.
        let beside = of_tenant.map_or(0, |held| held.load(Relaxed) - before);
        let tenant_room = (share + share / 4).saturating_sub(others - beside - (others - beside) / 6);
        let room = share.saturating_sub((others * 2).div_ceil(3));
        let room = if of_tenant.is_some() { room.min(tenant_room.saturating_sub(beside)) } else { room };
        if amount > self.amount && held.saturating_mul(factor) > room {
            drop(used);
            return Err(self.resource.busy());
        }
        self.account.held[index].store(held, Relaxed);
        of_tenant.inspect(|of_tenant| of_tenant.store(beside + held, Relaxed));
        (*used, self.amount) = (others + held, amount);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.amount > 0 {
            let _ = self.resize(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::Principal;
    use crate::service::budget::limits::Settings;

    #[test]
    fn each_account_takes_two_thirds_of_what_the_others_leave_and_an_unused_account_is_forgotten() {
        let budget = Budget::new(Limits::new(Settings { subscriptions: Some(90), ..Settings::default() }), 1);
        let take_all = |id: &str| {
            let mut taken = budget.account(&Principal::new(id)).reservation(Resource::Subscriptions);
            while taken.grow(1).is_ok() {}
            taken
        };
        let taken = ["a", "a", "b", "c", "d"].map(take_all);
        assert_eq!(taken.each_ref().map(Reservation::amount), [90, 0, 30, 10, 3]);
        drop(taken);
        assert_eq!((budget.used(Resource::Subscriptions), budget.accounts.lock().len()), (0, 0));
    }
}
