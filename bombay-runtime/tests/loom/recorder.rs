//! An actor that records whether each message was handled or dead-lettered.
//!
//! The record is behind a lock that loom does not see, so it adds no interleavings and orders no memory.

use std::future::ready;
use std::sync::{Arc, Mutex};

use bombay_runtime::{Actor, ActorRef, BoxError, Context, Msg, Reply, SpawnOptions, StopReason};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Seen {
    Started,
    Handled(u8),
    DeadLetter(u8),
    Stopped,
}

#[derive(Clone, Default)]
pub struct Record(Arc<Mutex<Vec<Seen>>>);

impl Record {
    pub fn write(&self, seen: Seen) {
        self.0.lock().unwrap().push(seen);
    }

    pub fn read(&self) -> Vec<Seen> {
        self.0.lock().unwrap().clone()
    }

    pub fn handled(&self) -> Vec<u8> {
        let number = |seen| if let Seen::Handled(number) = seen { Some(number) } else { None };
        self.read().into_iter().filter_map(number).collect()
    }

    /// How often `number` was handled or dead-lettered.
    pub fn fates(&self, number: u8) -> usize {
        self.read().iter().filter(|seen| [Seen::Handled(number), Seen::DeadLetter(number)].contains(seen)).count()
    }

    pub fn recorder(&self) -> Recorder {
        Recorder(self.clone())
    }

    pub fn spawn(&self, capacity: usize) -> ActorRef<Recorder> {
        let actor = bombay_runtime::spawn_with(SpawnOptions::default().mailbox(capacity), ready(Ok(self.recorder())));
        let record = self.clone();
        actor.on_dead_letter(move |message, _| {
            if let RecorderMsg::Number(number) = message {
                record.write(Seen::DeadLetter(number));
            }
        });
        actor
    }
}

pub struct Recorder(Record);

pub enum RecorderMsg {
    Number(u8),
    Ping(Reply<()>),
    Fail,
}

impl Msg for RecorderMsg {
    type Slot = Self;

    fn pack(self) -> Self {
        self
    }

    fn unpack(slot: Self) -> Self {
        slot
    }
}

impl Actor for Recorder {
    type Msg = RecorderMsg;
    type Error = BoxError;
    const INLINE: bool = super::INLINE;

    async fn on_start(&mut self, _: &mut Context<Self>) -> Result<(), BoxError> {
        self.0.write(Seen::Started);
        Ok(())
    }

    async fn handle(&mut self, message: RecorderMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
        match message {
            RecorderMsg::Number(number) => self.0.write(Seen::Handled(number)),
            RecorderMsg::Ping(reply) => reply.send(()),
            RecorderMsg::Fail => return Err("on purpose".into()),
        }
        Ok(())
    }

    async fn on_stop(&mut self, _: &StopReason) {
        self.0.write(Seen::Stopped);
    }
}
