//! Models of the real runtime, in which each task is a loom thread. Run them with `.ci/loom`.
//!
//! No timer fires here, so a lost wake-up is a deadlock, which loom reports.

#![cfg(bombay_loom)]

mod directory;
mod hand_over;
mod mailbox;
mod recorder;
mod reply;

const INLINE: bool = false;

/// The same models, with inline actors.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod inline {
    mod directory;
    mod mailbox;
    pub mod recorder;

    const INLINE: bool = true;
}

/// Runs `model` in every interleaving with at most this many preemptions, or `LOOM_MAX_PREEMPTIONS`.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut search = loom::model::Builder::new();
    search.preemption_bound.get_or_insert(preemptions);
    search.check(model);
}

/// Polls `future` once with a waker that does nothing.
fn poll_once<F: Future + Unpin>(future: &mut F) -> std::task::Poll<F::Output> {
    std::pin::Pin::new(future).poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
}
