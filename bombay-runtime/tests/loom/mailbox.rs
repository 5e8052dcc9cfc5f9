//! Models of the mailbox, under the real actor loop.

use std::future::ready;
use std::time::Duration;

use bombay_runtime::{ActorRef, AskError, Supervision, Supervisor};
use loom::future::block_on;
use loom::thread::{self, JoinHandle};

use super::recorder::{Record, Recorder, RecorderMsg, Seen};
use crate::{explore, poll_once};

/// Sends `numbers` from another thread, which returns those that were accepted.
fn send(actor: &ActorRef<Recorder>, numbers: &'static [u8]) -> JoinHandle<Vec<u8>> {
    let actor = actor.clone();
    thread::spawn(move || {
        numbers.iter().copied().filter(|&number| actor.tell(RecorderMsg::Number(number)).blocking().is_ok()).collect()
    })
}

#[test]
fn a_send_against_a_stop_is_handled_or_handed_back() {
    explore(3, || {
        let record = Record::default();
        let actor = record.spawn(1);
        let sender = send(&actor, &[1, 2]);
        actor.stop();
        block_on(actor.stopped());
        assert_eq!(sender.join().unwrap(), record.handled());
    });
}

#[test]
fn a_send_against_a_kill_or_a_failure_has_one_fate() {
    let endings: [fn(&ActorRef<Recorder>); 2] =
        [ActorRef::kill, |actor| actor.tell(RecorderMsg::Fail).blocking().unwrap()];
    for end in endings {
        explore(2, move || {
            let record = Record::default();
            let actor = record.spawn(2);
            let sender = send(&actor, &[1, 2]);
            end(&actor);
            block_on(actor.stopped());
            let accepted = sender.join().unwrap();
            for number in [1, 2] {
                assert_eq!(record.fates(number), usize::from(accepted.contains(&number)));
            }
        });
    }
}

#[test]
fn m03_an_ask_against_a_kill_never_hangs() {
    explore(3, || {
        let actor = Record::default().spawn(1);
        let killer = actor.clone();
        thread::spawn(move || killer.kill());
        let answered = actor.ask(RecorderMsg::Ping).blocking();
        assert!(matches!(answered, Ok(()) | Err(AskError::NoReply | AskError::NotSent(_))));
    });
}

#[test]
fn a_cancel_against_a_wake_passes_the_room_on() {
    explore(2, || {
        let record = Record::default();
        let actor = record.spawn(1);
        actor.try_tell(RecorderMsg::Number(1)).unwrap();
        let mut cancelled = actor.tell(RecorderMsg::Number(2));
        let _ = poll_once(&mut cancelled);
        let sender = send(&actor, &[3]);
        drop(cancelled);
        assert_eq!(sender.join().unwrap(), [3]);
        block_on(actor.shutdown(Duration::MAX));
        assert!(matches!(record.handled()[..], [1, 3] | [1, 2, 3]), "{:?}", record.read());
    });
}

#[test]
fn m05_a_full_mailbox_keeps_each_senders_order_and_loses_no_wake() {
    explore(2, || {
        let record = Record::default();
        let actor = record.spawn(2);
        let sender = send(&actor, &[1, 2, 3]);
        actor.tell(RecorderMsg::Number(0)).blocking().unwrap();
        sender.join().unwrap();
        block_on(actor.shutdown(Duration::MAX));
        let (own, others): (Vec<_>, Vec<_>) = record.handled().into_iter().partition(|&number| number == 0);
        assert_eq!((own, others), (vec![0], vec![1, 2, 3]));
    });
}

#[test]
fn the_last_reference_to_go_stops_the_actor_after_its_messages() {
    explore(3, || {
        let record = Record::default();
        let actor = record.spawn(1);
        let (_, stopped) = (send(&actor, &[1]), actor.stopped());
        drop(actor);
        block_on(stopped);
        assert_eq!(record.read(), [Seen::Started, Seen::Handled(1), Seen::Stopped]);
    });
}

#[test]
fn a_send_against_a_restart_is_handled_once_and_in_order() {
    explore(2, || {
        let (record, policy) = (Record::default(), Supervision::one_for_one().backoff(Duration::ZERO, Duration::ZERO));
        let shared = record.clone();
        let actor = Supervisor::new(policy).spawn(move || ready(Ok(shared.recorder())));
        let sender = send(&actor, &[1, 2]);
        actor.try_tell(RecorderMsg::Fail).unwrap();
        sender.join().unwrap();
        block_on(actor.shutdown(Duration::MAX));
        assert_eq!(record.handled(), [1, 2]);
    });
}
