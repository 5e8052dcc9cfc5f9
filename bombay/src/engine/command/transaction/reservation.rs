//! Reservations: a node holds back the commands to some of its aggregates, while a batch on another node uses them.

// Only a cluster asks for reservations.
#![cfg_attr(not(any(feature = "cluster", feature = "simulation")), allow(dead_code))]

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use bombay_runtime::{MaybeSend, MaybeSync, Reply};
use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Coordinator, queue};
use crate::Error;
use crate::bus::stream::StreamId;
use crate::bus::transaction::MAX_COMMANDS;
use crate::domain::order::Incarnation;
use crate::engine::command::aggregate::Participant;
use crate::engine::command::unique::AggregateRules;
use crate::engine::context::placement::Assignment;
use crate::engine::until_stopped;
use crate::store::leases::NodeId;
use crate::store::partition::Partition;
use crate::store::port::Pending;

/// The most reservations that a node holds or waits for. A further one fails as busy.
const MAX_RESERVATIONS: usize = 4_096;

/// What a coordinator needs from a cluster.
pub(crate) trait Reserve: MaybeSend + MaybeSync {
    /// Has `node` carry out [`Coordinator::reserve`].
    fn reserve(&self, node: NodeId, request: ReservationRequest) -> Pending<'_, Vec<usize>>;

    /// Has `node` carry out [`Coordinator::release`]. The message may be lost.
    fn release(&self, node: NodeId, partition: Partition, reservation: u64) -> BoxFuture<'_, ()>;
}

/// The fields are part of the wire format.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReservationRequest {
    id: u64,
    incarnation: Incarnation,
    wanted: Vec<Wanted>,
}

impl ReservationRequest {
    /// A partition of the node that the request is for.
    pub(crate) fn partition(&self) -> Partition {
        Partition::of(self.wanted.first().map_or(&[][..], |wanted| &wanted.stream))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Wanted {
    stream: ByteBuf,
    /// The epoch of the lease that the commit will name in its fence.
    epoch: i64,
    /// The coordinator keeps up the unique rules in its commit, so it must have the same as the holder.
    unique_rules: u64,
}

impl Wanted {
    pub(super) fn new(stream: &[u8], assignment: &Assignment, rules: &AggregateRules) -> Self {
        let epoch = assignment.lease(Partition::of(stream)).epoch.0;
        Self { stream: ByteBuf::from(stream), epoch, unique_rules: rules.digest() }
    }
}

/// A reservation at another node, which is released when this is dropped.
pub(super) struct Reserved {
    cluster: Shared<dyn Reserve>,
    node: NodeId,
    partition: Partition,
    id: u64,
}

impl Drop for Reserved {
    fn drop(&mut self) {
        let (cluster, Self { node, partition, id, .. }) = (self.cluster.clone(), &*self);
        let (node, partition, id) = (*node, *partition, *id);
        platform::spawn(async move { cluster.release(node, partition, id).await });
    }
}

/// This node's reservations by their ids. Dropping a port ends its reservation.
#[derive(Default)]
pub(super) struct Reservations(Mutex<BTreeMap<u64, Reply<()>>>);

/// Takes a reservation out of its node's list, however it ends.
struct Listed(Shared<Coordinator>, u64);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl Coordinator {
    /// Reserves the `wanted` aggregates at `node`, and also returns each that it has not reserved, with the cause.
    pub(super) async fn reserve_at(
        &self,
        node: NodeId,
        incarnation: Incarnation,
        wanted: Vec<Wanted>,
    ) -> (Option<Reserved>, Vec<(StreamId, Error)>) {
        let streams: Vec<StreamId> = wanted.iter().map(|wanted| wanted.stream[..].into()).collect();
        let all_fail = |error: Error| streams.iter().map(|stream| (stream.clone(), error.clone())).collect();
        let Some(cluster) = self.cluster.get().and_then(|cluster| cluster.upgrade()) else {
            return (None, all_fail(Error::Moved));
        };
        let request = ReservationRequest { id: platform::random_u64(), incarnation, wanted };
        let reserved = Reserved { cluster, node, partition: request.partition(), id: request.id };
        let failures = match reserved.cluster.reserve(node, request).await {
            Ok(left_out) => {
                let why = "one of its aggregates has moved, or is on a node whose release has other unique rules";
                let left_out = left_out.into_iter().filter_map(|index| streams.get(index));
                left_out.map(|stream| (stream.clone(), Error::Unavailable(why.into()))).collect()
            }
            Err(error) => all_fail(error),
        };
        (Some(reserved), failures)
    }

    /// Waits up to `limit` for the aggregates of `request`, and then holds them until they are released, or for `limit`
    /// again. Returns the indices of those that this node cannot reserve.
    pub(crate) async fn reserve(
        self: &Shared<Self>,
        request: ReservationRequest,
        limit: Duration,
    ) -> Result<Vec<usize>, Error> {
        let (port, mut released) = Reply::channel();
        {
            let mut reservations = self.reservations.0.lock();
            if reservations.len() >= MAX_RESERVATIONS || reservations.contains_key(&request.id) {
                return Err(Error::Busy);
            }
            reservations.insert(request.id, port);
        }
        let listed = Listed(self.clone(), request.id);
        let (left_out, participants) =
            match platform::timeout(limit, select(pin!(self.hold(&request)), &mut released)).await {
                Some(Either::Left((held, _))) => held?,
                _ => return Err(Error::Unavailable("one of its aggregates was not free in time".into())),
            };
        let mut stop = self.context.stop.subscribe();
        platform::spawn(async move {
            until_stopped(&mut stop, platform::timeout(limit, released)).await;
            drop((participants, listed));
        });
        Ok(left_out)
    }

    pub(crate) fn release(&self, reservation: u64) {
        let port = self.reservations.0.lock().remove(&reservation);
        drop(port);
    }

    async fn hold(&self, request: &ReservationRequest) -> Result<(Vec<usize>, Vec<Box<dyn Participant>>), Error> {
        if request.wanted.len() > queue::MAX_COMMANDS + MAX_COMMANDS {
            return Err(Error::TooMany(queue::MAX_COMMANDS + MAX_COMMANDS));
        }
        let (mut left_out, mut streams) = (Vec::new(), Vec::<StreamId>::new());
        for (index, wanted) in request.wanted.iter().enumerate() {
            match self.may_reserve(wanted, request.incarnation).await {
                true => streams.push(wanted.stream[..].into()),
                false => left_out.push(index),
            }
        }
        if !left_out.is_empty() {
            self.context.placement.recheck_leases();
        }
        streams.sort();
        streams.dedup();
        let mut participants = self.borrow_here(&streams).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        participants.iter_mut().for_each(|participant| participant.mark_behind());
        Ok((left_out, participants))
    }

    async fn may_reserve(&self, wanted: &Wanted, incarnation: Incarnation) -> bool {
        let Ok(host) = self.host(&wanted.stream) else { return false };
        let rules = host.unique();
        rules.digest() == wanted.unique_rules
            && rules
                .fence_for(&wanted.stream)
                .await
                .is_ok_and(|fence| fence.is_some_and(|it| it.epoch.0 == wanted.epoch))
            && self.context.incarnation() == incarnation
    }
}
