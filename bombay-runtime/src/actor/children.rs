//! The jobs and the supervised actors that an incarnation has started. All of them end before its `on_stop` runs.

use alloc::vec::Vec;
use core::convert::Infallible;

use super::Job;
use super::killable::killable;
use crate::limit::Pruning;
use crate::mailbox::Mailbox;
use crate::platform::Shared;
use crate::{Actor, Answer, LimitReached, Reply, StopReason, Supervisor};

pub(super) struct Children {
    jobs: Vec<Job>,
    supervisors: Vec<Supervisor>,
    pruning: Pruning,
    /// Each running job holds a clone of this port, so `jobs_ended` is ready once the last clone is dropped.
    token: Option<Shared<Reply<()>>>,
    jobs_ended: Answer<()>,
}

impl Children {
    pub fn new() -> Self {
        let (token, jobs_ended) = Reply::channel();
        let token = Some(Shared::new(token));
        Self { jobs: Vec::new(), supervisors: Vec::new(), pruning: Pruning::default(), token, jobs_ended }
    }

    fn make_room(&mut self) -> Result<(), LimitReached> {
        self.pruning.make_room("jobs and supervisors of one actor", self.jobs.len() + self.supervisors.len(), || {
            self.jobs.retain(|job| !job.is_over());
            self.supervisors.retain(|supervisor| !supervisor.group().is_over());
            self.jobs.len() + self.supervisors.len()
        })
    }

    /// Registers a job, and returns a clone of `token`, which the job's task must hold until it ends.
    pub fn add_job(&mut self, job: &Job) -> Result<Option<Shared<Reply<()>>>, LimitReached> {
        self.make_room()?;
        self.jobs.push(job.clone());
        Ok(self.token.clone())
    }

    pub fn add_supervisor(&mut self, supervisor: &Supervisor) -> Result<(), LimitReached> {
        self.make_room()?;
        self.supervisors.push(supervisor.clone());
        Ok(())
    }

    /// Cancels the jobs, then stops the child actors. If the parent is killed meanwhile, the child actors are killed
    /// too.
    pub async fn stop_all<A: Actor>(&mut self, mailbox: &Mailbox<A>) -> Result<(), StopReason> {
        self.jobs.drain(..).for_each(|job| job.cancel());
        self.token = None;
        let _ = (&mut self.jobs_ended).await;

        let groups = || self.supervisors.iter().rev().map(Supervisor::group);
        for group in groups() {
            group.close(&StopReason::Stopped);
            group.children().iter().for_each(|child| child.awaited_by(mailbox.id()));
        }
        let in_turn = async {
            for supervisor in self.supervisors.iter().rev() {
                supervisor.group().stop_children(supervisor.group().policy.stop_within).await;
            }
            Ok::<(), Infallible>(())
        };
        let outcome = match mailbox.is_killed() {
            true => Err(StopReason::Killed),
            false => killable(mailbox, in_turn).await,
        };
        if outcome.is_err() {
            groups().for_each(|group| group.kill());
            for supervisor in &self.supervisors {
                supervisor.group().wait_until_empty().await;
            }
        }
        outcome
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        self.jobs.iter().for_each(Job::cancel);
    }
}
