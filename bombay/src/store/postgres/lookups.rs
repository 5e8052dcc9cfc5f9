//! Groups lookups as the writer groups commits: those that wait at the same time are answered by one query.
//!
//! So the round trips for a batch of rows, saga instances, deadlines or command ids do not grow with the batch, and
//! no caller has to know of the others. A query is sent after its lookups were asked for, so no answer is stale.

use std::time::Duration;

use bombay_runtime::Reply;
use bombay_runtime::platform;
use tokio::sync::mpsc;

use super::read::{Lookup, Pooled};
use crate::Error;

/// The most lookups in one query.
const GROUP: usize = 1_024;
/// How many lookups can be queued. When the queue is full, a further one waits for room.
const QUEUE_CAPACITY: usize = 4_096;
/// How long a group waits for the one before it. Waiting makes groups larger, but a slow query must not hold up all.
const PATIENCE: Duration = Duration::from_millis(10);

type Job<L> = (L, Reply<Result<<L as Lookup>::Answer, Error>>);

pub(super) struct Lookups<L: Lookup>(mpsc::Sender<Job<L>>);

impl<L: Lookup> Lookups<L> {
    /// Starts the task that forms the groups. It ends when this is dropped.
    pub(super) fn start(reader: Pooled) -> Self {
        let (jobs, mut queue) = mpsc::channel(QUEUE_CAPACITY);
        platform::spawn(async move {
            while let Some(first) = queue.recv().await {
                // Yield, so that callers who were woken together can queue their lookups in time for this group.
                platform::yield_now().await;
                let group = [first].into_iter().chain(std::iter::from_fn(|| queue.try_recv().ok()));
                let mut answering = Box::pin(answer::<L>(reader.clone(), group.take(GROUP).collect()));
                if platform::timeout(PATIENCE, &mut answering).await.is_none() {
                    platform::spawn(answering);
                }
            }
        });
        Self(jobs)
    }

    pub(super) async fn ask(&self, lookup: L) -> Result<L::Answer, Error> {
        let (reply, answer) = Reply::channel();
        // Without this, tokio would make a caller with many lookups yield after every hundred, and split its group.
        tokio::task::coop::unconstrained(self.0.send((lookup, reply))).await.map_err(|_| Error::ShutDown)?;
        answer.await.unwrap_or(Err(Error::ShutDown))
    }
}

async fn answer<L: Lookup>(reader: Pooled, group: Vec<Job<L>>) {
    let (lookups, replies): (Vec<L>, Vec<_>) = group.into_iter().unzip();
    let mut replies = replies.into_iter();
    while replies.len() > 0 {
        let answers = match &lookups[lookups.len() - replies.len()..] {
            [lookup] => lookup.alone(&reader).await.map(|answer| vec![answer]),
            lookups => L::together(lookups, &reader).await,
        };
        match answers {
            Ok(answers) => answers.into_iter().zip(&mut replies).for_each(|(answer, reply)| reply.send(Ok(answer))),
            Err(error) => replies.by_ref().for_each(|reply| reply.send(Err(error.clone()))),
        }
    }
}
