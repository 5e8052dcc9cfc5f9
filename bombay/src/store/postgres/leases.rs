//! Leases in PostgreSQL: calls to the SQL functions `renew`, `rearrange` and `leave`.
//!
//! These calls have a connection of their own, so that a heartbeat never queues behind a read or a commit.

use std::time::Duration;

use super::pool::ConnectionPool;
use super::{Postgres, first_row};
use crate::Error;
use crate::domain::codec;
use crate::store::leases::{Epoch, Heartbeat, Lease, LeaseState, Leases, Membership, Move, NodeId};
use crate::store::port::Pending;

/// A call is given up after this long, since sending a new heartbeat is then better than waiting for the old one.
const RETRY_FOR: Duration = Duration::from_secs(2);

pub(super) struct LeaseTable {
    pub(super) pool: ConnectionPool,
    schema: String,
}

impl LeaseTable {
    pub(super) fn new(settings: &Postgres) -> Result<Self, Error> {
        Ok(Self { pool: ConnectionPool::new(settings, 1, RETRY_FOR)?, schema: settings.quoted_schema()? })
    }
}

fn columns(Heartbeat { node, membership, lease, suspects }: &Heartbeat) -> (i64, &'static str, i32, Vec<i64>) {
    let membership = match membership {
        Membership::Alone => "alone",
        Membership::Member => "member",
        Membership::Leaving => "leaving",
    };
    (node.0, membership, lease.as_millis().try_into().unwrap_or(i32::MAX), suspects.iter().map(|node| node.0).collect())
}

impl Leases for LeaseTable {
    fn renew<'a>(&'a self, heartbeat: &'a Heartbeat) -> Pending<'a, LeaseState> {
        Box::pin(async move {
            let (node, membership, lease, suspects) = columns(heartbeat);
            let sql = format!("SELECT * FROM {}.renew($1, $2, $3, $4)", self.schema);
            let rows = self.pool.query(&sql, &[&node, &membership, &lease, &suspects]).await?;
            let row = first_row(&rows)?;
            let (holders, epochs): (Vec<Option<i64>>, Vec<i64>) = (row.try_get("holders")?, row.try_get("epochs")?);
            Ok(LeaseState {
                is_admitted: row.try_get("is_admitted")?,
                has_lapsed: row.try_get("has_lapsed")?,
                members: row.try_get::<_, Vec<i64>>("members")?.into_iter().map(NodeId).collect(),
                leases: holders
                    .into_iter()
                    .zip(epochs)
                    .map(|(holder, epoch)| Lease { holder: holder.map(NodeId), epoch: Epoch(epoch) })
                    .collect(),
                clock: row.try_get::<_, Option<&[u8]>>("clock")?.map_or(Ok(0), codec::decode)?,
            })
        })
    }

    fn rearrange<'a>(&'a self, heartbeat: &'a Heartbeat, moves: &'a [Move]) -> Pending<'a, ()> {
        Box::pin(async move {
            let (node, membership, lease, suspects) = columns(heartbeat);
            let (partitions, epochs, new_holders): (Vec<_>, Vec<_>, Vec<_>) =
                moves.iter().map(|Move { from, to }| (from.partition.index() as i16, from.epoch.0, to.0)).collect();
            let sql = format!("SELECT {}.rearrange($1, $2, $3, $4, $5, $6, $7)", self.schema);
            self.pool.query(&sql, &[&node, &membership, &lease, &suspects, &partitions, &epochs, &new_holders]).await?;
            Ok(())
        })
    }

    fn leave(&self, node: NodeId) -> Pending<'_, ()> {
        Box::pin(async move {
            Ok(self.pool.query(&format!("SELECT {}.leave($1)", self.schema), &[&node.0]).await.map(drop)?)
        })
    }
}
