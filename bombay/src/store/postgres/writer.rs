//! The PostgreSQL store's writer task. It sends all queued commits to the server as one group, one group at a time.

use bombay_runtime::Reply;
use bombay_runtime::platform::{self, Shared};
use tokio::sync::mpsc;

use super::group::Group;
use super::pool::ConnectionPool;
use crate::Position;
use crate::store::just_written::JustWritten;
use crate::store::port::{Commit, CommitError};
use crate::store::timeline::Timeline;

/// A group takes no further commit once it has this many commits, or `GROUP_BYTES` bytes.
const GROUP_COMMITS: usize = 1_024;
const GROUP_BYTES: usize = 8 << 20;

#[expect(clippy::large_enum_variant, reason = "all jobs but the last are commits")]
pub(super) enum Job {
    Commit(Commit, Reply<Result<Position, CommitError>>),
    Close,
}

pub(super) async fn write(
    pool: ConnectionPool,
    sql: Shared<str>,
    timeline: Shared<Timeline>,
    just_written: Shared<JustWritten>,
    mut queue: mpsc::Receiver<Job>,
) {
    let (writer, mut number, mut next) = (platform::random_u64().cast_signed(), 0, queue.recv().await);
    while next.is_some() {
        // Yield, so that the callers who were just answered can queue their next commits in time for this group.
        platform::yield_now().await;
        let (mut group, mut replies) = (Group::after(timeline.landmark()), Vec::new());
        while let Some(job) = next.take_if(|job| fits(&group, job)) {
            match job {
                Job::Close => queue.close(),
                Job::Commit(commit, reply) => match group.add(commit) {
                    Ok(()) => replies.push(reply),
                    Err(error) => reply.send(Err(error)),
                },
            }
            next = queue.try_recv().ok();
        }
        if !replies.is_empty() {
            number += 1;
            let answers = group.commit(&pool, &sql, Some((writer, number)), &timeline, &just_written).await;
            replies.into_iter().zip(answers).for_each(|(reply, answer)| reply.send(answer));
        }
        if next.is_none() {
            next = queue.recv().await;
        }
    }
}

fn fits(group: &Group, job: &Job) -> bool {
    let Job::Commit(commit, _) = job else { return true };
    group.len() == 0 || (group.len() < GROUP_COMMITS && group.bytes < GROUP_BYTES && group.is_independent_of(commit))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::port::{Note, Table};

    /// How many of `commits` an empty group takes.
    fn taken(commits: Vec<Commit>) -> usize {
        let mut group = Group::default();
        for commit in commits {
            if !fits(&group, &Job::Commit(commit.clone(), Reply::channel().0)) {
                break;
            }
            group.add(commit).unwrap();
        }
        group.len()
    }

    #[test]
    fn a_group_takes_commits_up_to_its_limits_of_commits_and_bytes() {
        assert_eq!(taken(vec![Commit::default(); GROUP_COMMITS + 2]), GROUP_COMMITS);
        let quarter = |key| {
            let note = Note { stream: vec![key], body: vec![0; GROUP_BYTES / 8] };
            let mut commit = Commit { notes: vec![note], ..Commit::default() };
            commit.put(Table::Rows, vec![key], vec![0; GROUP_BYTES / 8]);
            commit
        };
        assert_eq!(taken((0..6).map(quarter).collect()), 4);
    }

    #[test]
    fn a_commit_that_depends_on_an_earlier_one_waits_for_the_next_group() {
        let mut commit = Commit::default();
        commit.put(Table::Rows, b"key".into(), Vec::new());
        assert_eq!(taken(vec![commit; 2]), 1);
    }
}
