//! Stands in for `inline` where futures are not `Send`. A waker must be, so it cannot hold such a future without
//! `unsafe`, and every actor runs in a task of its own.

use core::task::{Context, Poll, Waker};

use super::Spawner;

#[derive(Clone, Copy)]
pub(crate) enum Loan {}

impl Loan {
    pub fn of(_: &Context<'_>) -> Option<Self> {
        None
    }

    pub fn poll_take_message(self, _: &Context<'_>) -> Poll<()> {
        match self {}
    }

    pub fn mark_idle(self) {
        match self {}
    }
}

pub(crate) fn hand_over(actor: Waker) {
    actor.wake();
}

pub(crate) fn start_here(future: impl Future<Output = ()> + 'static) {
    Spawner::AMBIENT.spawn(future);
}

pub(crate) fn start_in_task(spawner: &Spawner, future: impl Future<Output = ()> + 'static) {
    spawner.spawn(future);
}
