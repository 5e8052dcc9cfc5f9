//! Answers the services that send integration events. A frame is acknowledged only once the inbox's checkpoint has
//! passed all of the frame's messages.

use std::sync::Arc;

use bombay_runtime::platform::{self, Shared};
use bombay_runtime::remote::Incoming;
use tokio::sync::{Semaphore, mpsc};

use super::frame::{Answer, Frame};
use super::inbox::consumer_name;
use super::network::{FRAME_TIMEOUT, ServiceNetwork, address, network_error};
use super::receive::{Received, receive};
use crate::Error;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::until_stopped;

/// The most frames that may be unanswered at once. The producer of a further one is told that the inbox is busy.
const MAX_IN_FLIGHT: u32 = 64;

/// Serves the inbox until the bus stops, and then leaves the network.
pub(crate) fn start(node: &Shared<LocalNode>, network: &ServiceNetwork) -> Result<(), Error> {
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
    let declared = network.node().serve_bytes(&address(&network.service), admit).map_err(network_error)?;
    let (session, node, mut stop) = (network.node().clone(), node.clone(), node.context.stop.subscribe());
    platform::spawn(async move {
        while let Some(Some((incoming, permit))) = until_stopped(&mut stop, queued.recv()).await {
            let (node, mut stop) = (node.clone(), stop.clone());
            platform::spawn(async move {
                let taking = platform::timeout(FRAME_TIMEOUT, take(&node, incoming.payload()));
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

/// Stores a frame, and waits until the inbox has handled it. Returns the indices of the messages that were ignored.
async fn take(node: &LocalNode, bytes: &[u8]) -> Result<Vec<usize>, Error> {
    let frame = Frame::read(bytes)?;
    let name = consumer_name(&frame.from);
    if node.consumer(&name).is_none() {
        return Err(Error::Denied(format!("this service accepts no events from `{}`", frame.from)));
    }
    let Received { position, partitions, older } = receive(&node.context, &frame).await?;
    node.control(ControlRequest::Await(name, position), partitions).await?;
    Ok(older)
}
