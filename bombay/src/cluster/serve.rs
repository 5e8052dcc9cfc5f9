//! Answers clients and other nodes. Whatever arrives gets a typed answer.

use std::time::Duration;

use bombay_runtime::platform;

use super::member::Member;
use super::wire::{self, Answer, Command, Request};
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::store::partition::Partition;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Door {
    /// A command that comes in here is taken on to its holder.
    Clients,
    /// One that comes in here is never passed on, so none can go round in a circle.
    Nodes,
}

/// The reply to a frame that was not [admitted](Member::admit).
pub(crate) fn turn_away(error: Error) -> Vec<u8> {
    wire::answer(0, &Answer::of(Err(error.into())))
}

impl Member {
    pub(crate) async fn reply_to(&self, door: Door, frame: &[u8]) -> Vec<u8> {
        let answer = self.answer(door, frame).await.unwrap_or_else(|error| Answer::of(Err(error.into())));
        wire::answer(self.station.core.logical.ceiling(), &answer)
    }

    async fn answer(&self, door: Door, frame: &[u8]) -> Result<Answer, Error> {
        match wire::read_request(frame)? {
            Request { command: Some(command), .. } => Ok(Answer::of(self.command(door, command).await)),
            Request { errand: Some((errand, partitions)), .. } if door == Door::Nodes => {
                self.run_here(&errand, partitions).await.map(Answer::report)
            }
            _ => Err(Error::Unreadable("the frame: it has no `command`".into())),
        }
    }

    async fn command(&self, door: Door, mut command: Command) -> Outcome {
        let (core, router) = (&self.station.core, &self.station.router);
        let limit = command.timeout_ms.map(Duration::from_millis);
        if door == Door::Clients {
            command.relayed = None;
            core.check_stamp(command.hlc.unwrap_or_default())?;
        }
        let call = command.into_call(router)?;
        let sending = async {
            if door == Door::Clients {
                return self.route(&call, self.settings.patience).await;
            }
            if !core.placement.share.borrow().mine.has(Partition::of(&call.0.stream)) {
                core.placement.doubt.notify_one();
                return Err(Error::Moved.into());
            }
            router.send_here(&call).await
        };
        // Between nodes the limit is the cluster's own, and running into it is no fault of the command's.
        let late = if door == Door::Clients {
            Error::TimedOut
        } else {
            Error::Unavailable("its holder did not finish in time".into())
        };
        match limit {
            Some(limit) => platform::timeout(limit, sending).await.unwrap_or(Err(Failure::Unknown(late))),
            None => sending.await,
        }
    }
}
