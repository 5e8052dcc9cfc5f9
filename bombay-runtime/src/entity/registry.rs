//! The entity registry: the entity table behind a lock, and the tasks and timers that the table asks for.
//!
//! Tasks are spawned or woken, and dead-letter hooks are called, only after the lock has been released.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;
use core::ops::{Deref, DerefMut};
use core::task::{Poll, Waker};
use core::time::Duration;

use super::lifecycle::Input;
use super::table::{IncarnationKey, Launch, Table};
use super::{EntityId, EntityOptions};
use crate::mailbox::{Mailbox, Ticket};
use crate::platform::{self, Mutex, MutexGuard, Shared, Spawner, Stopwatch, WeakShared};
use crate::send::{Door, Offered, SendContext};
use crate::wakeups::Wakeups;
use crate::{Actor, Answer, MaybeSend, MaybeSync, Msg, Reply, SendError, StopReason};

/// Starts an incarnation's task. This hides the types of the start function and the directory.
pub(super) trait Launcher<Id, A: Actor>:
    Fn(Shared<EntityRegistry<Id, A>>, Launch<Id, A>) + MaybeSend + MaybeSync
{
}
impl<Id, A: Actor, F: Fn(Shared<EntityRegistry<Id, A>>, Launch<Id, A>) + MaybeSend + MaybeSync> Launcher<Id, A> for F {}

pub(super) trait DeadLetters<Id, M>: Fn(&Id, M, &StopReason) + MaybeSend + MaybeSync {}
impl<Id, M, F: Fn(&Id, M, &StopReason) + MaybeSend + MaybeSync> DeadLetters<Id, M> for F {}

pub(super) struct EntityRegistry<Id, A: Actor> {
    state: Mutex<State<Id, A>>,
    pub spawner: Spawner,
    launcher: Box<dyn Launcher<Id, A>>,
}

pub(super) struct State<Id, A: Actor> {
    pub table: Table<Id, A>,
    pub dead_letters: Option<Shared<dyn DeadLetters<Id, A::Msg>>>,
    /// The clock for idle times. It is started on first use, inside a task, so that it reads the executor's time, which
    /// a test may have paused.
    clock: Option<Stopwatch>,
    /// Answering or dropping this ends the task that passivates idle entities.
    sweeper: Option<Reply<()>>,
    /// How many entities have left the table and are still passing on their dead letters. `shutdown` waits for these
    /// too.
    closing_mailboxes: usize,
    /// One port for each waiting call to `shutdown`. Answering or dropping a port lets its call return.
    shutdowns: Vec<Reply<()>>,
}

impl<Id: EntityId, A: Actor> State<Id, A> {
    fn now(&mut self) -> Duration {
        self.clock.get_or_insert_with(Stopwatch::start).elapsed()
    }

    fn stop_sweeper(&mut self) {
        if let Some(sweeper) = self.sweeper.take() {
            sweeper.send_with((), &mut self.table.wakeups);
        }
    }

    fn end_shutdowns(&mut self) {
        if self.table.live + self.closing_mailboxes == 0 {
            self.shutdowns.drain(..).for_each(|shutdown| shutdown.send_with((), &mut self.table.wakeups));
        }
    }
}

/// The locked state. Dropping it releases the lock, and then wakes the tasks that the table has collected.
pub(super) struct Locked<'a, Id, A: Actor>(Option<MutexGuard<'a, State<Id, A>>>);

impl<Id, A: Actor> Locked<'_, Id, A> {
    #[inline(never)]
    fn unlock_and_wake(&mut self) {
        let mut wakeups = Wakeups::default();
        wakeups.append(&mut self.table.wakeups);
        self.0 = None;
    }
}

impl<Id, A: Actor> Drop for Locked<'_, Id, A> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.table.wakeups.is_empty() {
            self.unlock_and_wake();
        }
    }
}

impl<Id, A: Actor> Deref for Locked<'_, Id, A> {
    type Target = State<Id, A>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("only `drop` releases the lock")
    }
}

impl<Id, A: Actor> DerefMut for Locked<'_, Id, A> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_mut().expect("only `drop` releases the lock")
    }
}

impl<Id: EntityId, A: Actor> EntityRegistry<Id, A> {
    pub fn new(options: EntityOptions, launcher: impl Launcher<Id, A> + 'static) -> Shared<Self> {
        let table = Table::new(options);
        let state = State {
            table,
            dead_letters: None,
            clock: None,
            sweeper: None,
            closing_mailboxes: 0,
            shutdowns: Vec::new(),
        };
        Shared::new(Self { state: Mutex::new(state), spawner: Spawner::current(), launcher: Box::new(launcher) })
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_, Id, A> {
        Locked(Some(self.state.lock()))
    }

    fn launch(self: &Shared<Self>, launch: Option<Launch<Id, A>>) {
        if let Some(launch) = launch {
            (self.launcher)(self.clone(), launch);
        }
    }

    pub fn raise_max_live(self: &Shared<Self>, permits: usize) {
        let launches = self.lock().table.raise_max_live(permits);
        launches.into_iter().for_each(|launch| self.launch(launch));
    }

    pub fn step(&self, incarnation: IncarnationKey, input: Input) {
        self.lock().table.step(incarnation, input);
    }

    /// Records that an incarnation has run out of messages, and starts the sweeper unless it is running.
    pub fn mark_idle(self: &Shared<Self>, incarnation: IncarnationKey) {
        let mut state = self.lock();
        let now = state.now();
        state.table.mark_idle(incarnation, now);
        if state.sweeper.is_none() && !state.table.closed && state.table.options.idle_after != Duration::MAX {
            let (sweeper, cancelled) = Reply::channel();
            state.sweeper = Some(sweeper);
            let first_due = now.saturating_add(state.table.options.idle_after);
            drop(state);
            self.spawner.spawn(Self::sweep(Shared::downgrade(self), first_due, cancelled));
        }
    }

    /// Passivates entities that have been idle for too long. One such task serves all the entities.
    ///
    /// The task ends when no entity is idle, but not before `first_due`. Otherwise an entity that is briefly idle
    /// between asks would start a new task for each ask.
    async fn sweep(registry: WeakShared<Self>, first_due: Duration, mut cancelled: Answer<()>) {
        let pass = |registry: Shared<Self>| {
            let mut state = registry.lock();
            let now = state.now();
            let due = state.table.sweep(now).or_else(|| (now < first_due).then(|| first_due - now));
            if due.is_none() {
                state.stop_sweeper();
            }
            due
        };
        while let Some(due) = registry.upgrade().and_then(pass) {
            if due.is_zero() {
                platform::yield_now().await;
            } else if platform::timeout(due, &mut cancelled).await.is_some() {
                return;
            }
        }
    }

    /// Records that an incarnation is gone, starts those that can run now, and closes the entity's mailbox unless
    /// another incarnation will read it.
    pub fn retire(
        self: &Shared<Self>,
        id: &Id,
        incarnation: IncarnationKey,
        mailbox: &Mailbox<A>,
        reason: &StopReason,
        made_no_progress: bool,
    ) {
        let mut state = self.lock();
        let retirement = state.table.retire(incarnation, reason, made_no_progress);
        let (launches, removed) = retirement.map_or(([None, None], true), |it| (it.launches, it.removed));
        state.closing_mailboxes += usize::from(removed);
        drop(state);
        launches.into_iter().for_each(|launch| self.launch(launch));
        if removed {
            self.close_mailbox(id, mailbox, reason);
            let mut state = self.lock();
            state.closing_mailboxes -= 1;
            state.end_shutdowns();
        }
    }

    /// Closes a mailbox that no incarnation will read again, and passes its queued messages to the dead-letter hook.
    pub fn close_mailbox(&self, id: &Id, mailbox: &Mailbox<A>, reason: &StopReason) {
        mailbox.refuse_sends(reason, &mut Wakeups::default());
        let hook = if mailbox.has_backlog() { self.lock().dead_letters.clone() } else { None };
        match hook {
            Some(hook) => mailbox.close_into(reason, |message| hook(id, message, reason)),
            None => mailbox.close(reason),
        }
        mailbox.end(reason);
    }

    /// Refuses all further messages, and returns a future that is ready when every entity has drained.
    pub fn close(&self) -> Answer<()> {
        let (done, drained) = Reply::channel();
        let state = &mut *self.lock();
        state.table.close();
        state.stop_sweeper();
        done.wait_in(&mut state.shutdowns, &mut state.table.wakeups);
        state.end_shutdowns();
        drained
    }

    /// Empties the table and closes the mailboxes that have no task. Called when the executor drops its tasks, since
    /// senders and `shutdown` would otherwise wait for ever.
    pub fn abort(&self) {
        let mut state = self.lock();
        let (unserved, shutdowns) = (state.table.clear(), mem::take(&mut state.shutdowns));
        drop(state);
        for (id, mailbox) in unserved {
            self.close_mailbox(&id, &mailbox, &StopReason::Killed);
        }
        drop(shutdowns);
    }
}

/// The address of one entity. A send to it starts the entity if it is not running.
pub struct Address<'a, Id, A: Actor> {
    pub(super) registry: &'a Shared<EntityRegistry<Id, A>>,
    pub(super) id: &'a Id,
}

impl<Id: EntityId, A: Actor> Door for Address<'_, Id, A> {
    type Msg = A::Msg;
    type Parcel = <A::Msg as Msg>::Slot;
    type Ticket = (Shared<Mailbox<A>>, Ticket);

    fn offer(&self, slot: impl FnOnce() -> Self::Parcel, context: SendContext<'_>) -> Offered<Self::Ticket, A::Msg> {
        let wakeups = &mut Wakeups::default();
        let mut state = self.registry.lock();
        let table = &mut state.table;
        let (key, launch) = match table.find_or_insert(self.id, context.waker.is_some()) {
            Ok(entered) => entered,
            Err(kind) => return Err(SendError::new(kind, Msg::unpack(slot()))),
        };
        let mailbox = table.mailbox(key);
        let offered = mailbox.admit(slot, context, table.options.max_waiting, Some(wakeups));
        let offered = offered.map(|ticket| ticket.map(|ticket| (mailbox.clone(), ticket)));
        if offered.is_ok() {
            table.touch(key);
        }
        drop(state);
        self.registry.launch(launch);
        offered
    }

    fn poll_ticket(
        &self,
        (mailbox, ticket): &Self::Ticket,
        waker: Option<&Waker>,
    ) -> Poll<Result<(), SendError<A::Msg>>> {
        (&**mailbox).poll_ticket(ticket, waker)
    }
}
