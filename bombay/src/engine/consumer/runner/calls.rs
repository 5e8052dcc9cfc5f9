//! Runs the calls of a sliding window side by side, also while the runner waits for the store.

use std::pin::pin;

use bombay_runtime::platform::{Shared, catch_panic_async};
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, watch};

use crate::Error;
use crate::engine::consumer::window::Outcome;
use crate::engine::consumer::{Consumer, Delivery};
use crate::engine::time::backoff::Backoff;
use crate::engine::until_stopped;
use crate::store::port::Commit;

/// One call of [`Consumer::handle`].
pub(super) struct Call {
    pub(super) delivery: Shared<Delivery>,
    /// Set if the record's last call was interrupted. The call then begins with a pause.
    pub(super) backoff: Option<Backoff>,
}

/// The runner's ends of the two channels. The consumer's concurrency bounds both.
pub(super) struct Calls {
    to_start: mpsc::UnboundedSender<Call>,
    pub(super) ended: mpsc::UnboundedReceiver<(Call, Outcome)>,
}

impl Calls {
    pub(super) fn start(&self, call: Call) {
        // The receiver lives as long as the runner.
        let _ = self.to_start.send(call);
    }
}

/// Returns the channels, and the future that makes the calls. Dropping that future cancels them.
pub(super) fn channel<C: Consumer>(
    consumer: Shared<C>,
    stop: watch::Receiver<bool>,
) -> (Calls, impl Future<Output = ()>) {
    let ((to_start, mut starting), (report, ended)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let running = async move {
        let mut running = FuturesUnordered::new();
        loop {
            let next = async { if running.is_empty() { std::future::pending().await } else { running.next().await } };
            let woken = match select(pin!(starting.recv()), pin!(next)).await {
                Either::Left((call, _)) => Either::Left(call),
                Either::Right((ended, _)) => Either::Right(ended),
            };
            match woken {
                Either::Left(Some(call)) => running.push(make(&*consumer, call, &stop)),
                Either::Right(Some(ended)) => drop(report.send(ended)),
                _ => return,
            }
        }
    };
    (Calls { to_start, ended }, running)
}

async fn make<C: Consumer>(consumer: &C, call: Call, stop: &watch::Receiver<bool>) -> (Call, Outcome) {
    let (mut batch, mut writes) = (consumer.begin(), Commit::default());
    let handling = async {
        if let Some(backoff) = &call.backoff {
            until_stopped(&mut stop.clone(), backoff.pause()).await.ok_or(Error::ShutDown)?;
        }
        consumer.handle(&mut batch, &call.delivery).await
    };
    let result =
        catch_panic_async(handling).await.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()).into()));
    consumer.finish(&mut batch, &mut writes);
    (call, Outcome { result, writes })
}
