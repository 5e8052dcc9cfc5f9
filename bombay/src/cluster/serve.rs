//! Answers the frames that clients and other nodes send. Every frame gets an `Answer`, even one that cannot be read.

use std::time::Duration;

use bombay_runtime::platform;

use super::member::Member;
use super::wire::{self, Answer, Command, Request};
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::engine::tenant::databases::IfNew;
use crate::engine::tenant::tenancy::no_tenant;
use crate::store::partition::Partition;

/// Which of a node's two endpoints a frame arrived at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Endpoint {
    /// The endpoint for clients. A command that arrives here is forwarded to the node that holds its partition.
    Clients,
    /// The endpoint for other nodes. A command that arrives here is never forwarded, so it cannot go round in a circle.
    Nodes,
}

/// The reply to a frame that was not [admitted](Member::admit).
pub(crate) fn rejection(error: Error) -> Vec<u8> {
    wire::answer(0, &Answer::of(Err(error.into())))
}

impl Member {
    pub(crate) async fn reply_to(&self, endpoint: Endpoint, frame: &[u8]) -> Vec<u8> {
        let answer = self.answer(endpoint, frame).await.unwrap_or_else(|error| Answer::of(Err(error.into())));
        wire::answer(self.context.hlc.tick(), &answer)
    }

    async fn answer(&self, endpoint: Endpoint, frame: &[u8]) -> Result<Answer, Error> {
        match wire::read_request(frame)? {
            Request { command: Some(command), .. } => Ok(Answer::of(self.command(endpoint, command).await)),
            Request { control: Some((request, partitions)), .. } if endpoint == Endpoint::Nodes => {
                self.control_here(&request, partitions).await.map(Answer::report)
            }
            Request { reserve: Some(request), .. } if endpoint == Endpoint::Nodes => {
                self.node.router.transactions.reserve(request, self.settings.lease).await.map(Answer::Reserved)
            }
            Request { release: Some(reservation), .. } if endpoint == Endpoint::Nodes => {
                self.node.router.transactions.release(reservation);
                Ok(Answer::Reserved(Vec::new()))
            }
            _ => Err(Error::Unreadable("the frame: it has no `command`".into())),
        }
    }

    async fn command(&self, endpoint: Endpoint, mut command: Command) -> Outcome {
        let (context, router) = (&self.context, &self.node.router);
        let limit = command.timeout_ms.map(Duration::from_millis);
        if endpoint == Endpoint::Clients {
            command.relayed = None;
            context.check_stamp(command.hlc.unwrap_or_default())?;
        }
        let call = command.into_call(router)?;
        let sending = async {
            match (endpoint, call.tenant()) {
                (Endpoint::Clients, None) if self.databases.requires_tenant => return Err(no_tenant().into()),
                (Endpoint::Clients, None) => return self.route(&call, self.settings.patience).await,
                (Endpoint::Clients, Some(_)) => {
                    let site = self.databases.locate(&call.envelope().tenant, IfNew::Create).await?;
                    let _permit = self.of_clients[site.context.database].try_acquire().map_err(|_| Error::Busy)?;
                    return self.databases.send(&call).await;
                }
                (Endpoint::Nodes, _) => {}
            }
            if !context.placement.assignment().owned.has(Partition::of(call.stream())) {
                context.placement.recheck_leases();
                return Err(Error::Moved.into());
            }
            router.send_here(&call).await
        };
        // A client chooses its own time limit, so it gets `TimedOut`. Between nodes the limit is the cluster's, so the
        // error is `Unavailable`, after which the sending node may try again.
        let late = if endpoint == Endpoint::Clients {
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
