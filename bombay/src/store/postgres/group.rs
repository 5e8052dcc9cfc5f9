//! A group of commits, converted to the arguments of one call to the SQL function `write_group` (see `3-timeline.sql`).
//!
//! Each list is passed as parallel arrays, one for each column. The first array says which commit of the group an item
//! belongs to.
//!
//! A check that a unique index makes anyway is left out at first, since all checks are made under the commit lock. If
//! an index then refuses the group, it is sent again with every check, to find the commits that conflict.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::pool::{AttemptError, ConnectionPool, QueryError};
use super::{landmark, signed, unsigned};
use crate::domain::codec;
use crate::domain::projection::MAX_ARGUMENTS;
use crate::store::just_written::JustWritten;
use crate::store::port::{Cell, Commit, CommitError, Record, Table};
use crate::store::timeline::{Landmark, Timeline};
use crate::{Error, Position, Version};

type Bytes = Vec<u8>;

/// How many arguments `write_group` takes.
pub(super) const ARGUMENTS: usize = 30;

#[derive(Default)]
pub(super) struct Group {
    /// The server refuses the group unless it still continues from this landmark.
    landmark: Landmark,
    /// The columns are the commit's index, a partition, and the epoch that its lease must have.
    fences: (Vec<i32>, Vec<i16>, Vec<i64>),
    expected_versions: Versions,
    /// Those that the index on streams and versions checks.
    implied_versions: Versions,
    /// The columns are the commit's index, and the key and value of an idempotency record that must not exist yet.
    new_claims: (Vec<i32>, Vec<Bytes>, Vec<Bytes>),
    expects: Cells,
    records: Records,
    writes: Cells,
    clock: u64,
    statements: (Vec<Position>, Vec<Cow<'static, str>>),
    /// The statements' arguments, padded to `MAX_ARGUMENTS` for each statement.
    arguments: Vec<Option<String>>,
    /// For each commit, how many records it adds, and the position of its last restored record if it has any.
    sizes: Vec<(u64, Option<Position>)>,
    streams: HashSet<Bytes>,
    /// Each table entry that a commit expects or writes, and whether one writes it.
    cells: HashMap<(Table, Bytes), bool>,
    pub(super) bytes: usize,
}

/// The columns are the commit's index, a stream, and the version at which that stream must end.
type Versions = (Vec<i32>, Vec<Bytes>, Vec<i64>);
/// The columns are the commit's index, the table, the key and the value.
type Cells = (Vec<i32>, Vec<i16>, Vec<Bytes>, Vec<Option<Bytes>>);
/// The columns are the commit's index, the position (only of a restored record), the stream, the version and the body.
type Records = (Vec<i32>, Vec<Option<i64>>, Vec<Bytes>, Vec<i64>, Vec<Bytes>);
pub(super) type Answers = Vec<Result<Position, CommitError>>;

impl Group {
    pub(super) fn after(landmark: Landmark) -> Self {
        Self { landmark, ..Self::default() }
    }

    pub(super) fn len(&self) -> usize {
        self.sizes.len()
    }

    /// Whether `commit` may join the group. The server checks all commits of a group at once, so they must share no
    /// stream and no table entry that one of them writes, and a commit that imports records must be alone.
    pub(super) fn is_independent_of(&self, commit: &Commit) -> bool {
        let restores = !commit.restored.is_empty() || self.sizes.iter().any(|(_, restored)| restored.is_some());
        let shares_stream = commit.appends.iter().any(|append| self.streams.contains(&append.stream));
        let is_written = |cell: &Cell| self.cells.get(&(cell.table, cell.key.clone())).copied();
        let shares_cell = commit.writes.iter().any(|cell| is_written(cell).is_some())
            || commit.expects.iter().any(|cell| is_written(cell) == Some(true));
        !(restores || shares_stream || shares_cell)
    }

    /// Adds `commit` to the group. It conflicts if it appends to one stream twice and the versions do not follow on.
    pub(super) fn add(&mut self, commit: Commit) -> Result<(), CommitError> {
        if commit.incarnation.is_some_and(|incarnation| incarnation != self.landmark.incarnation) {
            return Err(CommitError::Outdated);
        }
        let (index, mut versions, before) = (self.len() as i32, BTreeMap::new(), self.records.0.len());
        for append in &commit.appends {
            let (_, end) = versions.entry(append.stream.clone()).or_insert((append.after.get(), append.after.get()));
            if std::mem::replace(end, append.after.get().saturating_add(append.bodies.len() as u64))
                != append.after.get()
            {
                return Err(CommitError::Conflict);
            }
        }
        self.streams.extend(versions.keys().cloned());
        for (stream, (after, end)) in versions {
            // A version that was read in this incarnation is not beyond its stream's end, and the index refuses a stale one.
            let is_implied = commit.incarnation.is_some() && end > after && !commit.may_meet_purge;
            let checks = if is_implied { &mut self.implied_versions } else { &mut self.expected_versions };
            checks.extend([(index, stream, signed(after))]);
        }
        self.fences.extend(commit.fences.iter().map(|fence| (index, fence.partition.index() as i16, fence.epoch.0)));
        let cells =
            commit.expects.iter().map(|cell| (cell, false)).chain(commit.writes.iter().map(|cell| (cell, true)));
        self.cells.extend(cells.map(|(cell, is_written)| ((cell.table, cell.key.clone()), is_written)));
        let mut last_writes: BTreeMap<_, _> =
            commit.writes.into_iter().map(|cell| ((cell.table, cell.key), cell.value)).collect();
        self.bytes +=
            last_writes.iter().map(|((_, key), value)| key.len() + value.as_ref().map_or(0, Vec::len)).sum::<usize>();
        for Cell { table, key, value } in commit.expects {
            let entry = (table, key);
            let is_new_claim =
                table == Table::Claims && value.is_none() && matches!(last_writes.get(&entry), Some(Some(_)));
            match is_new_claim.then(|| last_writes.remove(&entry)).flatten().flatten() {
                Some(claim) => self.new_claims.extend([(index, entry.1, claim)]),
                None => self.expects.extend([(index, table as i16, entry.1, value)]),
            }
        }
        self.writes.extend(last_writes.into_iter().map(|((table, key), value)| (index, table as i16, key, value)));

        for append in commit.appends {
            let versions = (1..).map(|step| signed(append.after.get().saturating_add(step)));
            self.records.extend(
                versions.zip(append.bodies).map(|(version, body)| (index, None, append.stream.clone(), version, body)),
            );
        }
        self.records.extend(commit.notes.into_iter().map(|note| (index, None, note.stream, 0, note.body)));
        self.sizes.push(((self.records.0.len() - before) as u64, commit.restored.last().map(|record| record.position)));
        let restored = commit.restored.into_iter();
        self.records.extend(
            restored
                .map(|old| (index, Some(signed(old.position.get())), old.stream, signed(old.version.get()), old.body)),
        );
        self.bytes += self.records.4[before..].iter().map(Vec::len).sum::<usize>();
        self.clock = self.clock.max(commit.clock);
        for (position, statement) in commit.statements {
            self.add_statement(position, statement.sql.into(), statement.arguments);
        }
        Ok(())
    }

    /// Has the group delete `records`, by the function `purge` of `schema`.
    pub(super) fn purge(&mut self, schema: &str, records: &[Record]) {
        let positions: Vec<_> = records.iter().map(|record| record.position.to_string()).collect();
        let sql = format!("SELECT {schema}.purge(string_to_array($1, ',')::bigint[])");
        self.add_statement(Position::ZERO, sql.into(), vec![Some(positions.join(","))]);
    }

    fn add_statement(&mut self, position: Position, sql: Cow<'static, str>, arguments: Vec<Option<String>>) {
        self.statements.extend([(position, sql)]);
        self.arguments.extend(arguments.into_iter().chain(std::iter::repeat(None)).take(MAX_ARGUMENTS));
    }

    /// Sends the group, and returns an answer for each commit. `id` is the writer's id and the group's number. By these
    /// the server recognises a group that is sent again, so a retry cannot apply it twice.
    pub(super) async fn commit(
        mut self,
        pool: &ConnectionPool,
        sql: &str,
        id: Option<(i64, i64)>,
        timeline: &Timeline,
        just_written: &JustWritten,
    ) -> Answers {
        let mut sent = self.send(pool, sql, id).await;
        if let Err(QueryError { cause: AttemptError::Rejected(error), may_have_run }) = &sent
            && *error.code() == SqlState::UNIQUE_VIOLATION
        {
            let may_have_run = *may_have_run;
            self.add_implied_checks();
            sent = self.send(pool, sql, id).await;
            sent.as_mut().err().into_iter().for_each(|failed| failed.may_have_run |= may_have_run);
        }
        let answers = match sent {
            Ok(rows) => self.answers(&rows, timeline, just_written).map_err(CommitError::Unknown),
            Err(failed) => Err(self.commit_error(failed, id.is_some())),
        };
        answers.unwrap_or_else(|error| vec![Err(error); self.len()])
    }

    fn add_implied_checks(&mut self) {
        let (commits, streams, versions) = std::mem::take(&mut self.implied_versions);
        self.expected_versions.extend(commits.into_iter().zip(streams).zip(versions).map(|((a, b), c)| (a, b, c)));
        let claims = self.new_claims.0.iter().zip(&self.new_claims.1);
        self.expects.extend(claims.map(|(index, key)| (*index, Table::Claims as i16, key.clone(), None)));
    }

    async fn send(&self, pool: &ConnectionPool, sql: &str, id: Option<(i64, i64)>) -> Result<Vec<Row>, QueryError> {
        let ((writer, number), known) = (id.unzip(), landmark::arguments(self.landmark));
        let Self { fences, expected_versions, expects, records, new_claims, writes, .. } = self;
        let clock = codec::encode(&self.clock).ok().filter(|_| self.clock > 0);
        #[rustfmt::skip]
        let arguments: [&(dyn ToSql + Sync); ARGUMENTS] = [
            &known[0], &known[1], &known[2],
            &writer, &number,
            &fences.0, &fences.1, &fences.2,
            &expected_versions.0, &expected_versions.1, &expected_versions.2,
            &expects.0, &expects.1, &expects.2, &expects.3,
            &records.0, &records.1, &records.2, &records.3, &records.4,
            &new_claims.0, &new_claims.1, &new_claims.2,
            &writes.0, &writes.1, &writes.2, &writes.3,
            &clock, &self.statements.1, &self.arguments,
        ];
        pool.query(sql, &arguments).await
    }

    fn answers(&mut self, rows: &[Row], timeline: &Timeline, just_written: &JustWritten) -> Result<Answers, Error> {
        let row = super::first_row(rows)?;
        let (mut head, fenced, conflicts): (u64, Vec<i32>, Vec<i32>) =
            (unsigned(row.try_get(0)?), row.try_get(1)?, row.try_get(2)?);
        if let (Some(last), Some(fingerprint)) = (row.try_get("head")?, row.try_get("fingerprint")?) {
            let (commits, restored, streams, versions, bodies) = std::mem::take(&mut self.records);
            if restored.iter().all(Option::is_none) {
                let sent = commits.iter().zip(streams).zip(versions).zip(bodies);
                let stored = sent.filter(|(((index, _), _), _)| !fenced.contains(index) && !conflicts.contains(index));
                let records = stored.zip(head + 1..).map(|((((_, stream), version), body), position)| Record {
                    position: Position::new(position),
                    stream,
                    version: Version::new(unsigned(version)),
                    body,
                });
                just_written.add(self.landmark.incarnation, records);
            }
            timeline.advance(Landmark { head: Position::new(unsigned(last)), fingerprint, ..self.landmark });
        }
        let answer = |(index, (records, restored)): (i32, &(u64, Option<Position>))| {
            if fenced.contains(&index) {
                return Err(CommitError::Refused(Error::Moved));
            } else if conflicts.contains(&index) {
                return Err(CommitError::Conflict);
            }
            head = restored.map_or(head + records, Position::get);
            Ok(Position::new(head))
        };
        Ok((0..).zip(&self.sizes).map(answer).collect())
    }

    fn commit_error(&self, failed: QueryError, is_numbered: bool) -> CommitError {
        let AttemptError::Rejected(error) = &failed.cause else {
            return if failed.may_have_run {
                CommitError::Unknown(failed.into())
            } else {
                CommitError::Refused(failed.into())
            };
        };
        let statement = error.detail().and_then(|index| self.statements.0.get(index.parse::<usize>().ok()?));
        // `write_group` raises BB001 if a statement of the application fails, BB002 for a conflict, BB003 for a stale
        // fence, and BB004 for a landmark that it does not match.
        match (error.code().code(), statement) {
            // The server would have recognised a numbered group that an earlier attempt had stored.
            ("BB004", _) if is_numbered || !failed.may_have_run => CommitError::Outdated,
            _ if failed.may_have_run => CommitError::Unknown(failed.into()),
            ("BB001", Some(position)) => CommitError::Statement(*position, error.message().into()),
            ("BB002", _) => CommitError::Conflict,
            ("BB003", _) => CommitError::Refused(Error::Moved),
            _ => CommitError::Refused(failed.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::port::Append;

    fn append(stream: &str, after: u64, events: usize) -> Commit {
        let append = Append { stream: stream.into(), after: Version::new(after), bodies: vec![stream.into(); events] };
        Commit { appends: vec![append], ..Commit::default() }
    }

    fn expect_absent(key: &str) -> Commit {
        let mut commit = Commit::default();
        commit.expect(Table::Marks, key.into(), None);
        commit
    }

    fn put(key: &str) -> Commit {
        let mut commit = Commit::default();
        commit.put(Table::Marks, key.into(), Vec::new());
        commit
    }

    fn group_of(commit: Commit) -> Group {
        let mut group = Group::default();
        group.add(commit).unwrap();
        group
    }

    #[test]
    fn commits_share_a_group_unless_one_changes_what_the_other_uses_or_imports_records() {
        let record = Record { position: Position::new(1), stream: b"i".into(), version: Version::ZERO, body: vec![] };
        let pairs = [
            ("two streams", append("a", 0, 1), append("b", 0, 1), true),
            ("one stream", append("a", 0, 1), append("a", 1, 1), false),
            ("two entries", put("a"), put("b"), true),
            ("two writes", put("a"), put("a"), false),
            ("a write and a check", put("a"), expect_absent("a"), false),
            ("two checks", expect_absent("a"), expect_absent("a"), true),
            ("an import", Commit { restored: vec![record], ..Commit::default() }, put("a"), false),
        ];
        for (case, one, other, share) in pairs {
            assert_eq!(group_of(one.clone()).is_independent_of(&other), share, "{case}");
            assert_eq!(group_of(other).is_independent_of(&one), share, "{case}, in reverse");
        }
    }

    #[test]
    fn a_version_check_is_left_to_the_unique_index_only_where_that_would_refuse_a_stale_one() {
        let is_checked = |commit| !group_of(commit).expected_versions.0.is_empty();
        let incarnation = Some(Landmark::default().incarnation);
        assert!(!is_checked(Commit { incarnation, ..append("a", 3, 1) }));
        assert!(is_checked(Commit { incarnation, ..append("a", 3, 0) }), "no event goes into the index");
        assert!(is_checked(Commit { incarnation, may_meet_purge: true, ..append("a", 3, 1) }));
        assert!(is_checked(append("a", 3, 1)), "the version may be from before a restore");
    }

    #[cfg(feature = "cluster")]
    mod on_a_server {
        use super::*;
        use crate::domain::projection::Statement;
        use crate::store::format::Format;
        use crate::store::leases::{Epoch, Fence};
        use crate::store::partition::Partition;
        use crate::store::port::{CLOCK, Port, Read};
        use crate::store::postgres::{Postgres, PostgresStore};
        use crate::store::{Access, FormatChange};

        async fn open() -> PostgresStore {
            let url = std::env::var("BOMBAY_POSTGRES").expect("run this under .ci/with-postgres");
            let settings = Postgres::new(url).schema(format!("group_{:x}", bombay_runtime::platform::random_u64()));
            PostgresStore::open(&settings, Access::ReadWrite, FormatChange::CreateIn(Format::NEWEST)).await.unwrap()
        }

        fn with_stale_fence(commit: Commit) -> Commit {
            Commit { fences: vec![Fence { partition: Partition::numbered(0), epoch: Epoch(-1) }], ..commit }
        }

        #[tokio::test]
        async fn the_commits_that_fail_in_a_group_take_no_position_and_are_not_shown_to_readers() {
            let store = open().await;
            let mut group = Group::after(store.timeline.landmark());
            for commit in [append("a", 0, 2), append("b", 5, 1), with_stale_fence(append("c", 0, 1)), append("d", 0, 3)]
            {
                group.add(commit).unwrap();
            }
            let PostgresStore { readers, commit_sql, timeline, just_written, .. } = &store;
            let answers = group.commit(readers, commit_sql, Some((1, 1)), timeline, just_written).await;
            let (conflict, moved) = (CommitError::Conflict, CommitError::Refused(Error::Moved));
            assert_eq!(answers, [Ok(Position::new(2)), Err(conflict), Err(moved), Ok(Position::new(5))]);

            let Landmark { incarnation, head, .. } = timeline.landmark();
            assert_eq!(head, Position::new(5));
            let kept = just_written.take(incarnation, Position::ZERO, head, 9).unwrap();
            assert_eq!(kept.items, store.freeze().await.unwrap().log(Position::ZERO, 9).await.unwrap().items);
            assert_eq!(store.get(Table::Marks, CLOCK).await, Ok(None), "no commit had a clock");
        }

        #[tokio::test]
        async fn a_commit_with_sql_tells_a_conflict_from_a_lost_lease() {
            let store = open().await;
            let statements = vec![(Position::new(1), Statement { sql: "SELECT 1", arguments: Vec::new() })];
            let stale = Commit { statements, ..append("a", 5, 1) };
            assert_eq!(store.commit(stale.clone()).await, Err(CommitError::Conflict));
            assert_eq!(store.commit(with_stale_fence(stale)).await, Err(CommitError::Refused(Error::Moved)));
        }

        #[tokio::test]
        async fn a_refusal_after_a_lost_answer_leaves_the_outcome_unknown_unless_the_server_would_recognise_the_group()
        {
            const LOST: &str = "08006";
            const DUPLICATE: &str = "23505";
            const CONFLICT: &str = "BB002";
            const RESTORED: &str = "BB004";

            let store = open().await;
            let PostgresStore { readers, schema, commit_sql, timeline, just_written, .. } = &store;
            let setup = readers.detached_connection().await.unwrap();
            let script = format!(
                "CREATE SEQUENCE {schema}.attempt;
                 CREATE FUNCTION {schema}.fail(codes text[]) RETURNS boolean LANGUAGE plpgsql AS $$
                 BEGIN RAISE USING ERRCODE = codes[nextval('{schema}.attempt')]; END $$"
            );
            setup.batch_execute(&script).await.unwrap();
            // Each attempt fails with the next of `codes`.
            let error_after = async |codes: &[&str], id| {
                setup.batch_execute(&format!("SELECT setval('{schema}.attempt', 1, false)")).await.unwrap();
                let sql = format!("{commit_sql} WHERE {schema}.fail('{{{}}}')", codes.join(","));
                let mut group = Group::after(timeline.landmark());
                group.add(append("a", 0, 1)).unwrap();
                group.commit(readers, &sql, id, timeline, just_written).await.remove(0).unwrap_err()
            };
            assert_eq!(error_after(&[RESTORED], None).await, CommitError::Outdated);
            assert_eq!(error_after(&[LOST, RESTORED], Some((1, 1))).await, CommitError::Outdated);
            for codes in [&[LOST, CONFLICT][..], &[LOST, DUPLICATE, RESTORED]] {
                let error = error_after(codes, None).await;
                assert!(matches!(error, CommitError::Unknown(_)), "{codes:?}: {error:?}");
            }
        }
    }
}
