//! Runs an inline actor's future on the thread of whoever finds the actor idle. That is called a hand-over.
//!
//! The future is parked in an [`InlineTask`], which is also its waker. An ordinary wake has the future polled by a task
//! of the executor's, which is spawned the first time that it is needed. A wake through [`hand_over`] polls the future
//! at once instead. Whenever a hand-over is not possible, it is an ordinary wake, so no caller has to know which it was.

mod loan;
mod task;
mod work;

pub(crate) use loan::{Loan, hand_over};
use task::InlineTask;

use super::Spawner;

/// Starts `future` on this thread, and leaves it parked when it has to wait.
///
/// # Panics
/// Panics outside a tokio runtime, as `tokio::spawn` does.
pub(crate) fn start_here(future: impl Future<Output = ()> + Send + 'static) {
    match Spawner::current().for_inline() {
        Some(spawner) => InlineTask::start_here(spawner, future),
        None => Spawner::AMBIENT.spawn(future),
    }
}

/// Starts `future` in a task of `spawner`'s. It can be handed over once it has had to wait.
pub(crate) fn start_in_task(spawner: &Spawner, future: impl Future<Output = ()> + Send + 'static) {
    match spawner.clone().for_inline() {
        Some(spawner) => InlineTask::start_in_task(spawner, future),
        None => spawner.spawn(future),
    }
}
