//! Models of callers that run an inline actor, against each other and against its own task.

use std::time::Duration;

use loom::future::block_on;
use loom::thread;

use crate::explore;
use crate::inline::recorder::{Record, RecorderMsg, Seen};

#[test]
fn two_askers_are_both_answered_whichever_of_them_runs_the_actor() {
    explore(3, || {
        let actor = Record::default().spawn(1);
        let other = actor.clone();
        let other = thread::spawn(move || other.ask(RecorderMsg::Ping).blocking().is_ok());
        assert!(actor.ask(RecorderMsg::Ping).blocking().is_ok() && other.join().unwrap());
        block_on(actor.shutdown(Duration::MAX));
    });
}

#[test]
fn a_tell_during_a_hand_over_is_not_left_in_the_mailbox() {
    explore(3, || {
        let record = Record::default();
        let actor = record.spawn(2);
        let other = actor.clone();
        let other = thread::spawn(move || {
            other.try_tell(RecorderMsg::Number(1)).unwrap();
            other.ask(RecorderMsg::Ping).blocking().unwrap();
        });
        actor.ask(RecorderMsg::Ping).blocking().unwrap();
        other.join().unwrap();
        assert_eq!(record.handled(), [1]);
        block_on(actor.shutdown(Duration::MAX));
    });
}

#[test]
fn a_stop_against_an_ask_ends_the_actor_once() {
    explore(3, || {
        let record = Record::default();
        let actor = record.spawn(1);
        let other = actor.clone();
        let other = thread::spawn(move || drop(other.ask(RecorderMsg::Ping).blocking()));
        block_on(actor.shutdown(Duration::MAX));
        other.join().unwrap();
        assert_eq!(record.read(), [Seen::Started, Seen::Stopped]);
    });
}
