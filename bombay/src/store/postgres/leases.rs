//! Leases in PostgreSQL: calls to the SQL functions `heartbeat`, `rearrange`, `recover` and `leave`.
//!
//! These calls have a connection of their own, so that a heartbeat never queues behind a read or a commit.

use std::time::Duration;

use bombay_runtime::platform::{Mutex, Shared};
use tokio_postgres::types::ToSql;

use super::connect::Connector;
use super::pool::ConnectionPool;
use super::{first_row, landmark, migrate, signed, unsigned};
use crate::domain::codec;
use crate::store::format::Format;
use crate::store::leases::{Epoch, Heartbeat, Lease, LeaseState, Leases, Membership, Move, NodeId};
use crate::store::port::{Note, Pending};
use crate::store::timeline::{Continuity, Timeline};
use crate::{Error, Position};

/// A call is given up after this long, since sending a new heartbeat is then better than waiting for the old one.
const RETRY_FOR: Duration = Duration::from_secs(2);

pub(super) struct LeaseTable {
    pub(super) pool: ConnectionPool,
    schema: String,
    timeline: Shared<Timeline>,
    /// The schema's format at the last heartbeat.
    format: Mutex<Format>,
}

impl LeaseTable {
    pub(super) fn new(
        connector: &Shared<Connector>,
        schema: String,
        timeline: Shared<Timeline>,
        format: Format,
    ) -> Result<Self, Error> {
        let pool = ConnectionPool::new(connector, 1, RETRY_FOR)?;
        Ok(Self { pool, schema, timeline, format: Mutex::new(format) })
    }

    pub(super) fn format(&self) -> Format {
        *self.format.lock()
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
            let (known, newest) = (self.timeline.landmark(), Format::NEWEST as i32);
            let [incarnation, head, fingerprint] = landmark::arguments(known);
            let sql = format!("SELECT * FROM {}.heartbeat($1, $2, $3, $4, $5, $6, $7, $8)", self.schema);
            let arguments: [&(dyn ToSql + Sync); 8] =
                [&incarnation, &head, &fingerprint, &node, &membership, &lease, &suspects, &newest];
            let rows = self.pool.query(&sql, &arguments).await?;
            let row = first_row(&rows)?;
            let is_empty = || Error::Store("the schema's tables are empty; a restore may be under way".into());
            *self.format.lock() = migrate::format_of(row.try_get::<_, Option<i32>>("needs")?.ok_or_else(is_empty)?)?;
            let continuity = match (row.try_get("is_current")?, row.try_get("kept")?) {
                (true, _) => Continuity::Unbroken(known.incarnation),
                (false, None) => Continuity::Replaced,
                (false, Some(kept)) => Continuity::Rewound { kept: Position::new(unsigned(kept)), seen: known.head },
            };
            let (holders, epochs): (Vec<Option<i64>>, Vec<i64>) = (row.try_get("holders")?, row.try_get("epochs")?);
            Ok(LeaseState {
                continuity,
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

    fn recover(&self, note: Option<Note>) -> Pending<'_, ()> {
        Box::pin(async move {
            let known = self.timeline.landmark();
            let ([incarnation, head, fingerprint], floor) = (landmark::arguments(known), signed(known.floor().get()));
            let (stream, body) = note.map(|note| (note.stream, note.body)).unzip();
            let sql = format!("SELECT * FROM {}.recover($1, $2, $3, $4, $5, $6)", self.schema);
            let rows = self.pool.query(&sql, &[&incarnation, &head, &fingerprint, &floor, &stream, &body]).await?;
            self.timeline.restart(landmark::from_row(first_row(&rows)?)?);
            Ok(())
        })
    }

    fn leave(&self, node: NodeId) -> Pending<'_, ()> {
        Box::pin(async move {
            Ok(self.pool.query(&format!("SELECT {}.leave($1)", self.schema), &[&node.0]).await.map(drop)?)
        })
    }
}
