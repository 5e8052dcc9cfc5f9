//! Sets a runner up, with the handle by which the rest of the node reaches it.

use std::pin::pin;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::select;
use tokio::sync::{mpsc, watch};

use super::sliding::Sliding;
use super::tenants::Tenants;
use super::{Inputs, Runner, calls, stored};
use crate::engine::consumer::Consumer;
use crate::engine::consumer::handle::{ConsumerHandle, Progress};
use crate::engine::consumer::tail::TailReader;
use crate::engine::consumer::watchdog::Watchdog;
use crate::engine::consumer::window::Window;
use crate::engine::context::EngineContext;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::{ConsumerOptions, Error};

/// The size of the queue of operators' requests. A further request waits for room in it.
const REQUESTS: usize = 16;

/// Starts the task that runs `consumer`, unless the bus is read-only or the consumer cannot run.
pub(crate) async fn start<C: Consumer>(
    consumer: C,
    context: Shared<EngineContext>,
    tail: TailReader,
    name: String,
    options: ConsumerOptions,
) -> Result<ConsumerHandle, Error> {
    let saved = stored::first_checkpoint(&consumer, &context, &name, &options).await?;
    let (cursor, (sender, requests)) = (saved.lowest(Partitions::ALL), mpsc::channel(REQUESTS));
    let read_only = context.access == Access::ReadOnly;
    let trouble = consumer.cannot_run().filter(|_| !read_only);
    let is_running = !read_only && trouble.is_none();
    let first = Progress::at(cursor, if is_running { Partitions::NONE } else { Partitions::ALL });
    let (progress, watched) = watch::channel(Progress { trouble: trouble.clone(), ..first });
    let (unavailable, partitions) = (
        if read_only { Error::ReadOnly } else { trouble.unwrap_or(Error::ShutDown) },
        consumer.pinned_to().map_or(Partitions::ALL, Into::into),
    );
    let watchdog = Shared::new(Watchdog::new(name.clone(), options.time_limit));
    let handle = ConsumerHandle {
        name: name.clone(),
        partitions,
        progress: watched,
        watchdog: watchdog.clone(),
        recent: consumer.recent_changes(),
        catalog: consumer.catalog(),
        upstream: consumer.upstream(),
        waiters: consumer.waiters(),
        requests: sender,
        unavailable,
        is_running,
        needs_other_service: C::NEEDS_OTHER_SERVICE,
    };
    if is_running {
        let inputs = Inputs {
            requests,
            head: context.store.head(),
            assignments: context.placement.subscribe(),
            stop: context.stop.subscribe(),
        };
        let (owned, handles, fences, parking, failed_sql) = Default::default();
        let (incarnation, stopped, is_loaded, has_caught_up) = Default::default();
        let consumer = Shared::new(consumer);
        let (calls, calling) = calls::channel(consumer.clone(), context.stop.subscribe());
        let runner = Runner {
            concurrency: consumer.concurrency(options.on_failure).map(|default| options.concurrency_or(default)),
            window: Window::default(),
            sliding: Sliding::default(),
            calls,
            pin: consumer.pinned_to(),
            batch_size: options.commit_every,
            size_after_success: None,
            tenants: Tenants::default(),
            consumer,
            context,
            tail,
            name,
            options,
            owned,
            fences,
            incarnation,
            handles,
            cursor,
            saved,
            parking,
            untried_from: None,
            failed_sql,
            stopped,
            hold: None,
            is_loaded,
            has_caught_up,
            progress,
            watchdog,
        };
        platform::spawn(async {
            select(pin!(runner.run(inputs)), pin!(calling)).await;
        });
    }
    Ok(handle)
}
