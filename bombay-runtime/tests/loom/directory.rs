//! Models of the entity table and its `Directory`. Loom allows five threads, and each incarnation takes one.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay_runtime::{BoxError, Directory, Entities, EntityOptions, Generation};
use loom::future::block_on;
use loom::thread::{self, JoinHandle};

use super::recorder::{Record, Recorder, RecorderMsg, Seen};
use crate::{explore, poll_once};

/// Logs the generation of each claim and each release. If they alternate, each generation appears twice in a row.
#[derive(Clone, Default)]
struct Claims(Arc<Mutex<Vec<Generation>>>);

impl Directory<u8> for Claims {
    async fn claim(&self, _: &u8, generation: Generation) -> Result<(), BoxError> {
        self.0.lock().unwrap().push(generation);
        Ok(())
    }

    async fn release(&self, _: &u8, generation: Generation) {
        self.0.lock().unwrap().push(generation);
    }
}

/// The entities under test. Each model uses one id or `max_live(1)`, so no two of its incarnations may overlap.
struct Node {
    entities: Entities<u8, Recorder>,
    record: Record,
    claims: Claims,
}

impl Node {
    fn with_max_live(max_live: usize) -> Self {
        let (record, claims) = (Record::default(), Claims::default());
        let (options, shared) = (EntityOptions::default().idle_after(Duration::MAX).max_live(max_live), record.clone());
        let entities = Entities::with_directory(options, claims.clone(), move |_| ready(Ok(shared.recorder())));
        Self { entities, record, claims }
    }

    /// Sends from another thread, which returns whether the message was accepted.
    fn send(&self, id: u8, number: u8) -> JoinHandle<bool> {
        let entities = self.entities.clone();
        thread::spawn(move || entities.tell(&id, RecorderMsg::Number(number)).blocking().is_ok())
    }

    /// Shuts down, checks that the incarnations came one after another, and returns how many there were.
    fn finish(&self) -> usize {
        block_on(self.entities.shutdown());
        assert_eq!(self.entities.live(), 0);
        let claims = self.claims.0.lock().unwrap();
        assert!(claims.is_sorted() && claims.chunk_by(PartialEq::eq).all(|run| run.len() == 2), "{claims:?}");
        let seen = self.record.read();
        for life in seen.split_inclusive(|seen| *seen == Seen::Stopped) {
            assert!(
                matches!(life, [Seen::Started, work @ .., Seen::Stopped] if !work.contains(&Seen::Started)),
                "{seen:?}"
            );
        }
        claims.len() / 2
    }
}

#[test]
fn e01_racing_commands_cause_one_activation_even_if_one_is_cancelled() {
    explore(2, || {
        let node = Node::with_max_live(2);
        let sender = node.send(0, 1);
        let _ = poll_once(&mut node.entities.tell(&0, RecorderMsg::Number(2)));
        assert!(sender.join().unwrap());
        assert_eq!((node.finish(), node.record.fates(1)), (1, 1));
    });
}

#[test]
fn e04_an_activation_against_a_passivation_handles_each_command_once() {
    explore(2, || {
        let node = Node::with_max_live(2);
        node.entities.tell(&0, RecorderMsg::Number(1)).blocking().unwrap();
        let sender = node.send(0, 2);
        node.entities.passivate(&0);
        assert!(sender.join().unwrap());
        node.finish();
        assert_eq!(node.record.handled(), [1, 2]);
    });
}

#[test]
fn e04_a_command_against_a_crash_reaches_one_incarnation() {
    explore(3, || {
        let node = Node::with_max_live(2);
        node.entities.try_tell(&0, RecorderMsg::Fail).unwrap();
        node.entities.tell(&0, RecorderMsg::Number(1)).blocking().unwrap();
        assert_eq!((node.finish(), node.record.handled()), (2, vec![1]));
    });
}

#[test]
fn e05_a_command_against_a_shutdown_is_handled_or_handed_back() {
    explore(3, || {
        let node = Node::with_max_live(1);
        let sender = node.send(0, 1);
        node.finish();
        assert_eq!(node.record.handled().len(), usize::from(sender.join().unwrap()));
    });
}

#[test]
fn e08_an_eviction_against_a_command_keeps_claims_and_releases_in_turn() {
    explore(1, || {
        let node = Node::with_max_live(1);
        node.entities.tell(&0, RecorderMsg::Number(1)).blocking().unwrap();
        let sender = node.send(1, 2);
        node.entities.tell(&0, RecorderMsg::Number(3)).blocking().unwrap();
        assert!(sender.join().unwrap());
        node.finish();
        assert_eq!([1, 2, 3].map(|number| node.record.fates(number)), [1; 3]);
    });
}
