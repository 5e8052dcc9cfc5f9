//! The producer's side of [receipts](super::receipts): keeping them, working out floors, and going back.

use std::collections::{BTreeMap, BTreeSet};

use bombay_runtime::platform::{Mutex, Shared};
use serde::{Deserialize, Serialize};

use super::count_restore;
use super::frame::Acknowledged;
use super::receipts::{Audit, Floor, MAX_RECEIPTS, Receipt};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::behind;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::context::EngineContext;
use crate::store::pages::TablePages;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position};

/// The receipts of one outbox, for the partitions that this node holds.
pub(super) struct Receipts {
    context: Shared<EngineContext>,
    consumer: String,
    database: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Where each partition that this node holds began.
    starts: BTreeMap<Partition, Position>,
    receipts: BTreeSet<Receipt>,
    /// The floors that the receiver is known to have.
    floors: BTreeMap<Partition, Position>,
    /// Set once the receiver has said that it has lost events: its floors, and its receipts for what it has left. Those
    /// replace the old receipts only together with the checkpoint, since they no longer show the loss.
    go_back_to: Option<(Vec<Floor>, Vec<Receipt>)>,
}

/// What is stored for a partition, so that its next holder goes on checking. The fields are the stored format.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// No record up to here is ever sent again: the outbox began later, or was first given receipts later.
    start: Position,
    receipts: BTreeSet<Receipt>,
}

/// A database has checked the earlier receipts before it gave a new one, which therefore stands for them.
fn renew(receipts: &mut BTreeSet<Receipt>, new: &[Receipt]) {
    receipts.retain(|old| new.iter().all(|new| new.database != old.database));
    receipts.extend(new.iter().take(MAX_RECEIPTS).cloned());
}

impl Receipts {
    pub(super) fn new(context: Shared<EngineContext>, consumer: String, database: &str) -> Self {
        count_restore("receiver", 0);
        Self { context, consumer, database: database.into(), state: Mutex::default() }
    }

    fn prefix(&self) -> Vec<u8> {
        format!("acknowledged {}\0", self.consumer).into()
    }

    /// Reads the receipts of `partitions`. If the receiver has lost events, it lowers the checkpoint instead, and fails,
    /// so that the runner loads that.
    pub(super) async fn take_over(&self, partitions: Partitions, guard: Commit) -> Result<(), Error> {
        let (go_back_to, was_held) = {
            let state = self.state.lock();
            (state.go_back_to.clone(), state.starts.keys().copied().collect::<Partitions>())
        };
        // After a change of leases the stored receipts count, and the loss is found again from those.
        if let Some((floors, receipts)) = go_back_to.filter(|_| was_held == partitions) {
            self.go_back(partitions, floors, &receipts, guard).await?;
            return Err(Error::Unavailable("the receiver has lost events, which are sent again".into()));
        }
        let starts = self.floors(partitions).await?.into_iter().collect();
        let mut state = State { starts, ..State::default() };
        let range = KeyRange::prefix(&self.prefix());
        for (key, stored) in self.context.store.entries(Table::Marks, range, Partition::COUNT).await? {
            let Some(start) = key.last().and_then(|index| state.starts.get_mut(&Partition::numbered(*index))) else {
                continue;
            };
            let stored: Stored = codec::decode(&stored)?;
            *start = stored.start;
            state.receipts.extend(stored.receipts);
        }
        *self.state.lock() = state;
        Ok(())
    }

    pub(super) fn held(&self) -> Partitions {
        self.state.lock().starts.keys().copied().collect()
    }

    /// Fails from when the receiver has said that it has lost events until the runner has loaded again, and gone back.
    pub(super) fn check(&self) -> Result<(), Error> {
        let lost = || Error::Unavailable("the receiver has lost events that it had acknowledged".into());
        self.state.lock().go_back_to.is_none().then_some(()).ok_or_else(lost)
    }

    /// What goes with the next frame.
    pub(super) fn audit(&self, floors: Vec<Floor>) -> Result<Audit, Error> {
        let receipts = self.state.lock().receipts.iter().take(MAX_RECEIPTS).cloned().collect();
        self.check().map(|()| Audit { database: self.database.clone(), receipts, floors })
    }

    /// Takes in the answer to a frame that had these `floors`, and then makes the [`check`](Self::check).
    pub(super) fn note(
        &self,
        Acknowledged { receipts, go_back_to, .. }: &Acknowledged,
        floors: &[Floor],
    ) -> Result<(), Error> {
        let mut state = self.state.lock();
        match go_back_to {
            Some(floors) => state.go_back_to = Some((floors.clone(), receipts.clone())),
            None => {
                renew(&mut state.receipts, receipts);
                state.floors.extend(floors.iter().copied());
            }
        }
        drop(state);
        self.check()
    }

    /// Adds the receipts to `commit`, for `partitions`.
    pub(super) fn store(&self, partitions: Partitions, commit: &mut Commit) -> Result<(), Error> {
        self.check().and_then(|()| self.store_with(&[], partitions, commit))
    }

    fn store_with(&self, new: &[Receipt], partitions: Partitions, commit: &mut Commit) -> Result<(), Error> {
        let state = self.state.lock();
        let mut receipts = state.receipts.clone();
        renew(&mut receipts, new);
        for (partition, start) in
            state.starts.iter().filter(|(partition, _)| partitions.has(**partition) && !receipts.is_empty())
        {
            let stored = Stored { start: *start, receipts: receipts.clone() };
            commit.put(Table::Marks, [self.prefix(), vec![partition.index() as u8]].concat(), codec::encode(&stored)?);
        }
        Ok(())
    }

    /// The floors that the receiver does not have yet. `guard` has this node's fences.
    pub(super) async fn new_floors(&self, guard: &Commit) -> Result<Vec<Floor>, Error> {
        let mut floors = self.floors(self.held()).await?;
        floors.retain(|(partition, floor)| self.state.lock().floors.get(partition) != Some(floor));
        if !floors.is_empty() && !guard.fences.is_empty() {
            // If a lease has moved, the checkpoint is another node's, and this node's receipts do not vouch for it.
            self.context.commit(guard.clone()).await?;
        }
        Ok(floors)
    }

    /// The checkpoint, or less where a dead letter or a tenant that is behind has records which it has passed unsent.
    async fn floors(&self, partitions: Partitions) -> Result<Vec<Floor>, Error> {
        let (store, consumer) = (&*self.context.store, &self.consumer);
        let checkpoint = Checkpoint::read(store, consumer).await?;
        let behind = behind::read(store, consumer, &Tenant::DEFAULT, partitions).await?;
        let letters = store.entries(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(consumer)), 1).await?;
        let letter = letters.first().map(|(key, _)| dead_letter::parse_key(key)).transpose()?;
        let floor = |partition| {
            let passed = checkpoint.of(partition);
            let left = behind.values().filter_map(|marks| Some(marks.get(&partition)?.handled(passed)));
            (partition, left.chain(letter.map(|(_, position)| position.previous())).fold(passed, Position::min))
        };
        Ok(partitions.iter().map(floor).collect())
    }

    async fn go_back(
        &self,
        partitions: Partitions,
        floors: Vec<Floor>,
        receipts: &[Receipt],
        mut commit: Commit,
    ) -> Result<(), Error> {
        let (store, consumer) = (&*self.context.store, &self.consumer);
        let mut to = self.state.lock().starts.clone();
        for (partition, floor) in floors {
            to.entry(partition).and_modify(|start| *start = floor.max(*start));
        }
        Checkpoint::read(store, consumer).await?.lower(consumer, &to, &mut commit)?;
        // A dead letter that was retried now could overtake a lost event. Its record is read again, and makes a new one.
        let behind = behind::read(store, consumer, &Tenant::DEFAULT, partitions).await?;
        let mut pages = TablePages::of(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(consumer)));
        while let Some(letters) = pages.next(store).await? {
            for (key, letter) in letters {
                let (position, letter) = (dead_letter::parse_key(&key)?.1, StoredDeadLetter::decode(&letter)?);
                let is_read_again = to.get(&letter.partition).is_some_and(|floor| position > *floor);
                if is_read_again && !behind.contains_key(&letter.tenant) {
                    commit.delete(Table::DeadLetters, key);
                }
            }
        }
        self.store_with(receipts, partitions, &mut commit)?;
        self.context.commit(commit).await?;
        self.state.lock().go_back_to = None;
        let after = to.values().min().map(|position| position.get());
        tracing::error!(
            consumer,
            after,
            "the receiver has lost events that it had acknowledged, so they are sent again"
        );
        count_restore("receiver", 1);
        Ok(())
    }
}
