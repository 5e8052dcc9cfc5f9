//! Commits laid out as the arrays of one call to `commit_group`.

use std::collections::{BTreeMap, HashSet};

use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::link::{Failed, Link, Trouble};
use super::{signed, unsigned};
use crate::domain::codec;
use crate::domain::projection::MAX_ARGUMENTS;
use crate::store::port::{Cell, Commit, CommitError, Table};
use crate::{Error, Position};

type Bytes = Vec<u8>;

#[derive(Default)]
pub(super) struct Group {
    fences: (Vec<i32>, Vec<i16>, Vec<i64>),
    ends: (Vec<i32>, Vec<Bytes>, Vec<i64>),
    expects: Cells,
    records: Records,
    writes: Cells,
    clock: u64,
    statements: (Vec<Position>, Vec<&'static str>),
    arguments: Vec<Option<String>>,
    /// Each commit's number of new records, and the last position that it restores.
    sizes: Vec<(u64, Option<Position>)>,
    streams: HashSet<Bytes>,
    cells: HashSet<(Table, Bytes)>,
    pub(super) bytes: usize,
}

type Cells = (Vec<i32>, Vec<i16>, Vec<Bytes>, Vec<Option<Bytes>>);
type Records = (Vec<i32>, Vec<Option<i64>>, Vec<Bytes>, Vec<i64>, Vec<Bytes>);
pub(super) type Answers = Vec<Result<Position, CommitError>>;

impl Group {
    pub(super) fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Whether `commit` can be checked at the same time as those that are in already.
    pub(super) fn has_room_for(&self, commit: &Commit) -> bool {
        let restores = !commit.restored.is_empty() || self.sizes.iter().any(|(_, restored)| restored.is_some());
        let shares_stream = commit.appends.iter().any(|append| self.streams.contains(&append.stream));
        let shares_cell = commit
            .expects
            .iter()
            .chain(&commit.writes)
            .any(|cell| self.cells.contains(&(cell.table, cell.key.clone())));
        !(restores || shares_stream || shares_cell)
    }

    /// Fails if the commit's own appends do not follow each other.
    pub(super) fn add(&mut self, commit: Commit) -> Result<(), CommitError> {
        let (of, mut ends, before) = (self.len() as i32, BTreeMap::new(), self.records.0.len());
        for append in &commit.appends {
            let (_, end) = ends.entry(append.stream.clone()).or_insert((append.after.get(), append.after.get()));
            if std::mem::replace(end, append.after.get().saturating_add(append.bodies.len() as u64))
                != append.after.get()
            {
                return Err(CommitError::Conflict);
            }
        }
        self.streams.extend(ends.keys().cloned());
        self.ends.extend(ends.into_iter().map(|(stream, (after, _))| (of, stream, signed(after))));
        self.fences.extend(commit.fences.iter().map(|fence| (of, fence.partition.index() as i16, fence.epoch.0)));
        self.cells.extend(commit.expects.iter().chain(&commit.writes).map(|cell| (cell.table, cell.key.clone())));
        self.expects
            .extend(commit.expects.into_iter().map(|Cell { table, key, value }| (of, table as i16, key, value)));
        let last_writes: BTreeMap<_, _> =
            commit.writes.into_iter().map(|cell| ((cell.table, cell.key), cell.value)).collect();
        self.bytes += last_writes.values().flatten().map(Vec::len).sum::<usize>();
        self.writes.extend(last_writes.into_iter().map(|((table, key), value)| (of, table as i16, key, value)));

        for append in commit.appends {
            let versions = (1..).map(|step| signed(append.after.get().saturating_add(step)));
            self.records.extend(
                versions.zip(append.bodies).map(|(version, body)| (of, None, append.stream.clone(), version, body)),
            );
        }
        self.records.extend(commit.notes.into_iter().map(|note| (of, None, note.stream, 0, note.body)));
        self.sizes.push(((self.records.0.len() - before) as u64, commit.restored.last().map(|record| record.position)));
        let restored = commit.restored.into_iter();
        self.records.extend(
            restored.map(|old| (of, Some(signed(old.position.get())), old.stream, signed(old.version.get()), old.body)),
        );
        self.bytes += self.records.4[before..].iter().map(Vec::len).sum::<usize>();
        self.clock = self.clock.max(commit.clock);
        for (position, statement) in commit.statements {
            self.statements.extend([(position, statement.sql)]);
            self.arguments.extend(statement.arguments.into_iter().chain(std::iter::repeat(None)).take(MAX_ARGUMENTS));
        }
        Ok(())
    }

    /// The server knows a group again by its writer and its number, so it can be sent until it is answered.
    pub(super) async fn commit(&self, link: &Link, sql: &str, identity: Option<(i64, i64)>) -> Answers {
        let (writer, number) = identity.unzip();
        let Self { fences, ends, expects, records, writes, .. } = self;
        let clock = codec::encode(&self.clock).ok().filter(|_| self.clock > 0);
        #[rustfmt::skip]
        let arguments: [&(dyn ToSql + Sync); 24] = [
            &writer, &number,
            &fences.0, &fences.1, &fences.2,
            &ends.0, &ends.1, &ends.2,
            &expects.0, &expects.1, &expects.2, &expects.3,
            &records.0, &records.1, &records.2, &records.3, &records.4,
            &writes.0, &writes.1, &writes.2, &writes.3,
            &clock, &self.statements.1, &self.arguments,
        ];
        let answers = match link.query(sql, &arguments).await {
            Ok(rows) => self.answers(&rows).map_err(CommitError::Unknown),
            Err(failed) => Err(self.failure(failed)),
        };
        answers.unwrap_or_else(|error| vec![Err(error); self.len()])
    }

    fn answers(&self, rows: &[Row]) -> Result<Answers, Error> {
        let row = super::only(rows)?;
        let (mut head, fenced, conflicts): (u64, Vec<i32>, Vec<i32>) =
            (unsigned(row.try_get(0)?), row.try_get(1)?, row.try_get(2)?);
        let answer = |(of, (records, restored)): (i32, &(u64, Option<Position>))| {
            if fenced.contains(&of) {
                return Err(CommitError::Refused(Error::Moved));
            } else if conflicts.contains(&of) {
                return Err(CommitError::Conflict);
            }
            head = restored.map_or(head + records, Position::get);
            Ok(Position::new(head))
        };
        Ok((0..).zip(&self.sizes).map(answer).collect())
    }

    fn failure(&self, failed: Failed) -> CommitError {
        let Trouble::Rejected(error) = &failed.trouble else {
            return if failed.may_have_run {
                CommitError::Unknown(failed.into())
            } else {
                CommitError::Refused(failed.into())
            };
        };
        let statement = error.detail().and_then(|index| self.statements.0.get(index.parse::<usize>().ok()?));
        match (error.code().code(), statement) {
            _ if failed.may_have_run => CommitError::Unknown(failed.into()),
            ("BB001", Some(position)) => CommitError::Statement(*position, error.message().into()),
            ("BB002", _) => CommitError::Conflict,
            ("BB003", _) => CommitError::Refused(Error::Moved),
            _ => CommitError::Refused(failed.into()),
        }
    }
}
