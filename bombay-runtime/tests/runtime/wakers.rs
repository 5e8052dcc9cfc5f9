//! No waker is called or dropped under a lock of the runtime. Each waker here checks that by taking the lock itself.

use std::future::ready;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};

use bombay::{ActorRef, Entities, EntityOptions, SpawnOptions, Supervision, Supervisor};

use super::probe::*;

/// Says, for each call or drop of its wakers, whether another thread could take the lock meanwhile.
#[derive(Clone)]
struct LockCheck {
    take_lock: Arc<dyn Fn() + Send + Sync>,
    was_free: Arc<Mutex<Vec<bool>>>,
}

impl LockCheck {
    fn new(take_lock: impl Fn() + Send + Sync + 'static) -> Self {
        Self { take_lock: Arc::new(take_lock), was_free: Arc::default() }
    }

    fn of_mailbox(actor: &ActorRef<Probe>) -> Self {
        let actor = actor.clone();
        Self::new(move || actor.on_dead_letter(|_, _| {}))
    }

    /// Polls `future` once, and leaves it with the only copy of a new waker.
    fn begin(&self, future: Pin<&mut impl Future>) {
        let waker = Waker::from(Arc::new(CheckingWaker(self.clone())));
        assert!(future.poll(&mut Context::from_waker(&waker)).is_pending(), "it did not wait");
    }

    fn check(&self) {
        if self.was_free.lock().unwrap().contains(&false) {
            return;
        }
        let ((done, finished), take_lock) = (mpsc::channel(), self.take_lock.clone());
        std::thread::spawn(move || {
            take_lock();
            done.send(())
        });
        self.was_free.lock().unwrap().push(finished.recv_timeout(10 * SECOND).is_ok());
    }

    #[track_caller]
    fn assert_free(&self, at_least: usize) {
        let was_free = std::mem::take(&mut *self.was_free.lock().unwrap());
        assert!(was_free.len() >= at_least && !was_free.contains(&false), "{was_free:?}");
    }
}

struct CheckingWaker(LockCheck);

impl Wake for CheckingWaker {
    fn wake(self: Arc<Self>) {
        self.0.check();
    }
}

impl Drop for CheckingWaker {
    fn drop(&mut self) {
        self.0.check();
    }
}

/// An actor that is held in its handler with a full mailbox, and the port that releases it.
async fn full(capacity: usize) -> (ActorRef<Probe>, bombay::Reply<()>) {
    let actor = Log::default().spawn("a", capacity);
    let release = hold(&actor).await;
    (0..capacity).for_each(|_| actor.try_tell(Do::Add(1)).unwrap());
    (actor, release)
}

#[tokio::test(start_paused = true)]
async fn senders_who_get_room_are_all_woken_outside_the_lock() {
    let (actor, release) = full(100).await;
    let check = LockCheck::of_mailbox(&actor);
    let mut sends: Vec<_> = (0..100).map(|_| actor.tell(Do::Add(1))).collect();
    sends.iter_mut().for_each(|send| check.begin(Pin::new(send)));
    drop(release);
    settle().await;
    // Each waker is called, and then dropped.
    check.assert_free(200);
}

#[tokio::test(start_paused = true)]
async fn a_sender_who_is_refused_is_woken_outside_the_lock() {
    for end in [ActorRef::stop, ActorRef::kill] {
        let (actor, _release) = full(1).await;
        let (check, send) = (LockCheck::of_mailbox(&actor), pin!(actor.tell(Do::Add(1))));
        check.begin(send);
        end(&actor);
        check.assert_free(1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waker_that_is_replaced_is_dropped_outside_the_lock() {
    let (actor, _release) = full(1).await;
    let (check, mut send) = (LockCheck::of_mailbox(&actor), actor.tell(Do::Add(1)));
    check.begin(Pin::new(&mut send));
    begin(&mut send).await;
    check.assert_free(1);
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_for_a_start_or_have_given_up_are_woken_outside_the_lock() {
    let actor = bombay::spawn_with(SpawnOptions::default(), async {
        tokio::task::yield_now().await;
        Ok(Log::default().probe("a"))
    });
    let check = LockCheck::of_mailbox(&actor);
    (0..10).for_each(|_| check.begin(pin!(actor.started())));
    settle().await;
    check.assert_free(10);
}

#[tokio::test(start_paused = true)]
async fn an_entitys_senders_and_a_shutdown_are_woken_outside_the_tables_lock() {
    let entities = Entities::new(EntityOptions::default(), |id: u32| ready(Ok(Log::default().probe(id))));
    let counted = entities.clone();
    let (check, mut send) = (LockCheck::new(move || _ = counted.live()), entities.tell(&1, Do::Add(1)));
    check.begin(Pin::new(&mut send));
    settle().await;
    check.assert_free(1);

    let mut shutdown = pin!(entities.shutdown());
    check.begin(shutdown.as_mut());
    settle().await;
    check.assert_free(1);
}

#[tokio::test(start_paused = true)]
async fn whoever_waits_for_a_supervisor_is_woken_outside_its_lock() {
    let supervisor = Arc::new(Supervisor::new(Supervision::one_for_one()));
    let (_child, asked) = (supervisor.spawn(Log::default().starter("a")), supervisor.clone());
    let check = LockCheck::new(move || _ = pin!(asked.stopped()).poll(&mut Context::from_waker(Waker::noop())));
    let mut ended = pin!(supervisor.stopped());
    check.begin(ended.as_mut());
    supervisor.shutdown(SECOND).await;
    check.assert_free(1);
}
