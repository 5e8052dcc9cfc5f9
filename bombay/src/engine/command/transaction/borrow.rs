//! Gets hold of all the aggregates of a batch, without a deadlock.
//!
//! A batch goes through the nodes in the order of their ids, and waits for one node's aggregates before it turns to the
//! next. On a node, it queues all its requests before any other borrower queues one. So a borrower waits only for those
//! that came earlier to the same node, and those wait only for earlier ones or for later nodes.

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use futures_util::future::join_all;

use super::Coordinator;
use super::queue::Job;
use super::reservation::{Reserved, Wanted};
use crate::bus::stream::{self, StreamId};
use crate::engine::command::aggregate::{AnyHost, Participant};
use crate::engine::context::placement::Assignment;
use crate::store::leases::Fence;
use crate::store::partition::Partition;
use crate::{Error, Position, Version};

/// An aggregate that a batch has borrowed and loaded.
pub(super) struct Borrowed {
    pub(super) participant: Box<dyn Participant>,
    pub(super) fence: Option<Fence>,
    /// The version and the position of its last stored event.
    pub(super) stored: (Version, Position),
}

/// The aggregates of a batch, or why it cannot have them. Dropping this gives them all back.
pub(super) struct Participants {
    pub(super) by_stream: BTreeMap<StreamId, Result<Borrowed, Error>>,
    _reservations: Vec<Reserved>,
}

impl Coordinator {
    pub(crate) fn host(&self, stream: &[u8]) -> Result<&Shared<dyn AnyHost>, Error> {
        let owner = stream::parts(stream)?.owner;
        self.hosts.get(owner).ok_or_else(|| Error::UnknownCommand(format!("a transaction to {owner:.64?}")))
    }

    pub(super) async fn borrow_for(&self, jobs: &[Job], assignment: &Assignment) -> Participants {
        let me = self.context.placement.node;
        let mut fences = BTreeMap::new();
        let mut by_node = BTreeMap::from([(me, Vec::new())]);
        for job in jobs {
            for part in job.call.parts() {
                let (stream, partition) = (part.stream(), Partition::of(part.stream()));
                if fences.contains_key(stream) {
                    continue;
                }
                let fence = match (self.host(stream), assignment.lease(partition).holder) {
                    (Err(error), _) => Err(error),
                    (Ok(host), Some(node)) if node != me => {
                        by_node.entry(node).or_default().push(Wanted::new(stream, assignment, host.unique()));
                        Ok(assignment.fence(partition))
                    }
                    (Ok(host), _) => host.unique().fence_for(stream).await,
                };
                fences.insert(stream.clone(), fence);
            }
        }
        let (mut lent, mut reservations) = (Vec::new(), Vec::new());
        for (node, wanted) in by_node {
            if node == me {
                // An aggregate on another node has an actor here too, which keeps a copy of its state.
                let streams: Vec<_> = fences.iter().filter(|(_, fence)| fence.is_ok()).map(|it| it.0.clone()).collect();
                let participants = self.borrow_here(&streams).await;
                lent.extend(streams.into_iter().zip(participants));
            } else {
                let (reserved, failures) = self.reserve_at(node, assignment.incarnation, wanted).await;
                reservations.extend(reserved);
                fences.extend(failures.into_iter().map(|(stream, error)| (stream, Err(error))));
            }
        }
        let mut loads = Vec::with_capacity(lent.len());
        for (stream, participant) in lent {
            let fence = fences.remove(&stream).unwrap_or(Err(Error::Moved));
            let is_elsewhere = !assignment.owned.has(Partition::of(&stream));
            loads.push(async move { (stream, load(participant, fence, is_elsewhere).await) });
        }
        let mut by_stream = BTreeMap::from_iter(join_all(loads).await);
        by_stream.extend(fences.into_iter().filter_map(|(stream, fence)| Some((stream, Err(fence.err()?)))));
        Participants { by_stream, _reservations: reservations }
    }

    /// Borrows the states of `streams` from their actors on this node.
    pub(super) async fn borrow_here(&self, streams: &[StreamId]) -> Vec<Result<Box<dyn Participant>, Error>> {
        let mut by_owner = BTreeMap::<_, (&StreamId, usize)>::new();
        for stream in streams {
            by_owner.entry(stream::parts(stream).map_or("", |parts| parts.owner)).or_insert((stream, 0)).1 += 1;
        }
        for (first, instances) in by_owner.into_values() {
            self.host(first).iter().for_each(|host| host.make_room_for(instances));
        }
        let mut requests = Vec::with_capacity(streams.len());
        for stream in streams {
            requests.push(async move { self.host(stream)?.ask_to_borrow(stream).await });
        }
        let turn = self.borrowing.lock().await;
        let answers = join_all(requests).await;
        drop(turn);
        let mut participants = Vec::with_capacity(answers.len());
        for answer in answers {
            participants.push(async { answer?.await.map_err(|_| Error::ShutDown) }.await);
        }
        participants
    }
}

async fn load(
    participant: Result<Box<dyn Participant>, Error>,
    fence: Result<Option<Fence>, Error>,
    is_elsewhere: bool,
) -> Result<Borrowed, Error> {
    let (fence, mut participant) = (fence?, participant?);
    if is_elsewhere {
        participant.mark_behind();
    }
    Ok(Borrowed { stored: participant.load().await?, participant, fence })
}
