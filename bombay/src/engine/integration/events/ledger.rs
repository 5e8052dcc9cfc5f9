//! The receiver's side of [receipts](super::receipts), in one of its databases.

use bombay_runtime::platform;
use futures_util::future::try_join_all;
use tokio::sync::Mutex;

use super::count_restore;
use super::receipts::{Audit, Floor, Receipt};
use crate::Error;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};

pub(super) struct Ledger {
    database: String,
    /// The last receipt that this process has given. The lock keeps the stored count from falling.
    last: Mutex<Option<(Incarnation, Receipt)>>,
}

/// What the check of a producer's receipts has found.
#[derive(Clone)]
pub(super) struct Checked {
    /// The check holds only while the store has this incarnation.
    pub(super) incarnation: Incarnation,
    /// Set if the store has lost something.
    pub(super) go_back_to: Option<Vec<Floor>>,
}

fn run_key(run: u64) -> Vec<u8> {
    [b"receipts ", &run.to_be_bytes()[..]].concat()
}

fn floors_prefix(producer: &str, audit: &Audit) -> Vec<u8> {
    format!("floor {producer}\0{}\0", audit.database).into()
}

impl Ledger {
    pub(super) fn new(database: &str) -> Self {
        Self { database: database.into(), last: Mutex::new(None) }
    }

    pub(super) async fn check(&self, context: &EngineContext, producer: &str, audit: &Audit) -> Result<Checked, Error> {
        let incarnation = context.incarnation();
        let is_kept = async |receipt: &Receipt| {
            let stored = context.store.get(Table::Marks, &run_key(receipt.run)).await?;
            Ok::<_, Error>(stored.map_or(Ok(0), |count| codec::decode::<u64>(&count))? >= receipt.count)
        };
        let own: Vec<_> = audit.receipts.iter().filter(|it| it.database == self.database).map(is_kept).collect();
        if try_join_all(own).await?.into_iter().all(|is_kept| is_kept) {
            return Ok(Checked { incarnation, go_back_to: None });
        }
        let database = &self.database;
        tracing::error!(
            producer,
            database,
            "the store has lost events that it had acknowledged, so they are sent again"
        );
        count_restore("receiver", 1);
        let range = KeyRange::prefix(&floors_prefix(producer, audit));
        let floors = context.store.entries(Table::Marks, range, Partition::COUNT).await?;
        let floors = floors.iter().map(|(_, floor)| codec::decode(floor)).collect::<Result<_, _>>()?;
        Ok(Checked { incarnation, go_back_to: Some(floors) })
    }

    /// Gives a receipt for all that the store holds now. If the producer's receipts were good, it also stores its floors.
    pub(super) async fn sign(
        &self,
        context: &EngineContext,
        (producer, audit): (&str, &Audit),
        Checked { incarnation, go_back_to }: &Checked,
    ) -> Result<Receipt, Error> {
        let mut last = self.last.lock().await;
        // A run ends with a commit that fails or is dropped, since that may yet be stored after a later one.
        let receipt = match last.take().filter(|(signed_in, _)| signed_in == incarnation) {
            Some((_, receipt)) => Receipt { count: receipt.count + 1, ..receipt },
            None => Receipt { database: self.database.clone(), run: platform::random_u64(), count: 1 },
        };
        let mut commit = Commit { incarnation: Some(*incarnation), ..Commit::default() };
        commit.put(Table::Marks, run_key(receipt.run), codec::encode(&receipt.count)?);
        for floor @ (partition, _) in audit.floors.iter().filter(|_| go_back_to.is_none()) {
            let key = [floors_prefix(producer, audit), vec![partition.index() as u8]].concat();
            commit.put(Table::Marks, key, codec::encode(floor)?);
        }
        context.commit(commit).await?;
        *last = Some((*incarnation, receipt.clone()));
        Ok(receipt)
    }
}
