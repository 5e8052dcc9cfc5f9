//! Answers producers. A frame is acknowledged only once the inbox's checkpoint has passed all of it.

use std::sync::Arc;

use bombay_runtime::platform::{self, Shared};
use bombay_runtime::remote::Incoming;
use tokio::sync::{Semaphore, mpsc};

use super::frame::{Answer, Frame};
use super::inbox::consumer_name;
use super::link::{PATIENCE, address, network_error};
use super::receive::{Received, receive};
use crate::Error;
use crate::engine::context::until_stopped;
use crate::engine::peers::Peers;
use crate::engine::station::{Errand, Station};

/// Frames that may be unanswered at once. Past it, a producer is told that the inbox is busy.
const IN_FLIGHT: u32 = 64;

#[derive(Clone)]
struct Server {
    station: Shared<Station>,
    peers: Option<Shared<dyn Peers>>,
}

/// Serves until the bus stops, and then leaves the network.
pub(in crate::engine) fn start(station: &Shared<Station>, peers: &Option<Shared<dyn Peers>>) -> Result<(), Error> {
    let Some(link) = &station.core.link else { return Ok(()) };
    let (room, (queue, mut queued)) = (Arc::new(Semaphore::new(IN_FLIGHT as usize)), mpsc::channel(IN_FLIGHT as usize));
    let places = room.clone();
    // It runs on Zenoh's thread, so it never waits. A frame with a place always fits the queue.
    let admit = move |incoming: Incoming| match places.clone().try_acquire_owned() {
        Ok(place) => drop(queue.try_send((incoming, place))),
        Err(_) => incoming.reply(Answer::write(Err(Error::Busy))),
    };
    let declared = link.node().serve_bytes(&address(&link.service), admit).map_err(network_error)?;
    let (node, mut stop) = (link.node().clone(), station.core.stop.subscribe());
    let server = Server { station: station.clone(), peers: peers.clone() };
    platform::spawn(async move {
        while let Some(Some((incoming, place))) = until_stopped(&mut stop, queued.recv()).await {
            let (server, mut stop) = (server.clone(), stop.clone());
            platform::spawn(async move {
                let taking = platform::timeout(PATIENCE, server.take(incoming.payload()));
                let outcome = until_stopped(&mut stop, taking).await.unwrap_or(Some(Err(Error::ShutDown)));
                incoming.reply(Answer::write(outcome.unwrap_or(Err(Error::TimedOut))));
                drop(place);
            });
        }
        drop((declared, queued));
        // So that the last answers are sent before the node closes.
        platform::timeout(PATIENCE, room.acquire_many(IN_FLIGHT)).await;
        node.close().await;
        drop(stop);
    });
    Ok(())
}

impl Server {
    async fn take(&self, bytes: &[u8]) -> Result<Vec<usize>, Error> {
        let frame = Frame::read(bytes)?;
        let name = consumer_name(&frame.from);
        if self.station.consumer(&name).is_none() {
            return Err(Error::Denied(format!("this service accepts no events from `{}`", frame.from)));
        }
        let Received { position, partitions, older } = receive(&self.station.core, &frame).await?;
        self.station.run_anywhere(self.peers.as_deref(), &Errand::Await(name, position), partitions).await?;
        Ok(older)
    }
}
