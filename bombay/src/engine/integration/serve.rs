//! Answers the services that send integration events. A frame is acknowledged only once the inbox's checkpoint has
//! passed all of the frame's messages. For a named tenant it is enough that they are stored, so that one tenant holds
//! up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex};
use bombay_runtime::remote::Incoming;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, mpsc};

use super::frame::Acknowledged;
use super::frame::{Answer, Frame};
use super::inbox::consumer_name;
use super::network::{FRAME_TIMEOUT, ServiceNetwork, address, network_error};
use super::receive::{Received, receive};
use crate::Error;
use crate::domain::tenant::Tenant;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::until_stopped;

/// The most frames that may be unanswered at once. The producer of a further one is told that the inbox is busy.
const MAX_IN_FLIGHT: u32 = 64;

/// The messages of a named tenant are deferred after this long, so that the rest of their frame is acknowledged.
const TENANT_TIMEOUT: Duration = Duration::from_secs(3);
/// The same for a tenant whose last messages were deferred. It is also how long a tenant's inbox is waited for.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
/// The set of the tenants whose messages were deferred is cleared at this size.
const MAX_DEFERRED: usize = 10_000;

type Deferred = Mutex<BTreeSet<Tenant>>;

/// Serves the inbox until the bus stops, and then leaves the network.
pub(crate) fn start(tenancy: &Tenancy, network: &ServiceNetwork) -> Result<(), Error> {
    let permits = Arc::new(Semaphore::new(MAX_IN_FLIGHT as usize));
    let (queue, mut queued) = mpsc::channel(MAX_IN_FLIGHT as usize);
    // This runs on Zenoh's thread, so it must not wait. The queue has room for every frame that gets a permit.
    let admit = {
        let permits = permits.clone();
        move |incoming: Incoming| match permits.clone().try_acquire_owned() {
            Ok(permit) => drop(queue.try_send((incoming, permit))),
            Err(_) => incoming.reply(Answer::write(Err(Error::Busy))),
        }
    };
    let deferred = Arc::new(Deferred::new(BTreeSet::new()));
    let declared = network.node().serve_bytes(&address(&network.service), admit).map_err(network_error)?;
    let (session, tenancy, mut stop) =
        (network.node().clone(), tenancy.clone(), tenancy.first.context.stop.subscribe());
    platform::spawn(async move {
        while let Some(Some((incoming, permit))) = until_stopped(&mut stop, queued.recv()).await {
            let (tenancy, deferred, mut stop) = (tenancy.clone(), deferred.clone(), stop.clone());
            platform::spawn(async move {
                let taking = platform::timeout(FRAME_TIMEOUT, take(&tenancy, &deferred, incoming.payload()));
                let outcome = until_stopped(&mut stop, taking).await.unwrap_or(Some(Err(Error::ShutDown)));
                incoming.reply(Answer::write(outcome.unwrap_or(Err(Error::TimedOut))));
                drop(permit);
            });
        }
        drop((declared, queued));
        // The frames in flight are answered before the session closes.
        platform::timeout(FRAME_TIMEOUT, permits.acquire_many(MAX_IN_FLIGHT)).await;
        session.close().await;
        drop(stop);
    });
    Ok(())
}

/// Stores a frame, and waits until the inbox has handled it.
async fn take(tenancy: &Tenancy, deferred: &Deferred, bytes: &[u8]) -> Result<Acknowledged, Error> {
    let frame = Frame::read(bytes)?;
    if tenancy.first.consumer(&consumer_name(&frame.from)).is_none() {
        return Err(Error::Denied(format!("this service accepts no events from `{}`", frame.from)));
    } else if !tenancy.databases.requires_tenant {
        let (site, received) = store(tenancy, &frame, &Vec::from_iter(0..frame.messages.len())).await?;
        let older = until_handled(&site, &frame, &received).await.map(|()| received.older)?;
        return Ok(Acknowledged { older, deferred: Vec::new() });
    }
    let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
    frame
        .messages
        .iter()
        .enumerate()
        .for_each(|(index, message)| by_tenant.entry(&message.tenant).or_default().push(index));
    if by_tenant.contains_key(&Tenant::DEFAULT) {
        return Err(Error::Denied("this service has tenants, and takes only events that were published in one".into()));
    }
    let mut taking = Vec::with_capacity(by_tenant.len());
    for (tenant, indices) in &by_tenant {
        let limit = if deferred.lock().contains(tenant) { SHORT_TIMEOUT } else { TENANT_TIMEOUT };
        taking.push(take_for_tenant(tenancy.of(Ok(Tenant::clone(tenant))), &frame, indices, limit));
    }
    let (taken, mut acknowledged) = (join_all(taking).await, Acknowledged::default());
    let mut deferred = deferred.lock();
    if deferred.len() >= MAX_DEFERRED {
        deferred.clear();
    }
    for (taken, (tenant, indices)) in taken.into_iter().zip(by_tenant) {
        deferred.remove(tenant);
        match taken {
            Ok(older) => acknowledged.older.extend(older),
            Err(error @ Error::Denied(_)) => tracing::warn!(%error, from = frame.from, "inbound events are dropped"),
            Err(_) => {
                deferred.insert(tenant.clone());
                acknowledged.deferred.extend(indices);
            }
        }
    }
    Ok(acknowledged)
}

/// Stores a named tenant's messages, which have these `indices`. Returns the indices of those that were ignored.
async fn take_for_tenant(
    tenancy: Tenancy,
    frame: &Frame,
    indices: &[usize],
    limit: Duration,
) -> Result<Vec<usize>, Error> {
    let (site, received) =
        platform::timeout(limit, store(&tenancy, frame, indices)).await.unwrap_or(Err(Error::TimedOut))?;
    platform::timeout(SHORT_TIMEOUT, until_handled(&site, frame, &received)).await;
    Ok(received.older)
}

async fn store(tenancy: &Tenancy, frame: &Frame, indices: &[usize]) -> Result<(Site, Received), Error> {
    let storing = move |site: Site| async move {
        receive(&site.context, &site.tenant, frame, indices).await.map(|it| (site.clone(), it))
    };
    tenancy.write(storing).await
}

async fn until_handled(site: &Site, frame: &Frame, received: &Received) -> Result<(), Error> {
    site.control(ControlRequest::Await(consumer_name(&frame.from), received.position), received.partitions)
        .await
        .map(drop)
}
