//! Answers the other services until the bus stops, and then leaves the network.

use std::sync::Arc;

use bombay_runtime::platform::{self, BoxFuture, Shared};
use futures_util::future::join_all;
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc, watch};

use super::commands::take::{Taken, Taker};
use super::envelope::Answer;
use super::events::intake::Intake;
use super::link::Arrival;
use super::mirrors::source::{Offered, Source};
use super::network::{Door, ServiceNetwork, WORK_TIMEOUT};
use crate::Error;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::until_stopped;

/// What a bus lets other services have, beside its inbox.
#[derive(Default)]
pub(crate) struct Exposed {
    pub(crate) offers: Vec<Offered>,
    pub(crate) takes: Vec<Taken>,
}

/// Answers the calls at one door.
pub(super) trait Doorkeeper: Send + Sync + 'static {
    const DOOR: Door;
    /// The most calls that may be unanswered at once. The sender of a further one is told that the service is busy.
    const MAX_IN_FLIGHT: u32;

    type Answer: Serialize + Send;

    fn answer(&self, frame: &[u8]) -> impl Future<Output = Result<Self::Answer, Error>> + Send;
}

pub(crate) fn start(tenancy: &Tenancy, network: &Shared<ServiceNetwork>, exposed: Exposed) -> Result<(), Error> {
    let stop = tenancy.first.context.stop.subscribe();
    let doors = [
        open(Intake::new(tenancy.clone()), network, stop.clone())?,
        open(Source::new(tenancy.clone(), exposed.offers), network, stop.clone())?,
        open(Taker { tenancy: tenancy.clone(), takes: exposed.takes }, network, stop.clone())?,
    ];
    let network = network.clone();
    platform::spawn(async move {
        join_all(doors).await;
        network.link.close().await;
        // Shutting down waits for this receiver.
        drop(stop);
    });
    Ok(())
}

/// Opens a door. The returned future serves it, and ends once the bus has stopped and all calls are answered.
fn open<K: Doorkeeper>(
    keeper: K,
    network: &ServiceNetwork,
    mut stop: watch::Receiver<bool>,
) -> Result<BoxFuture<'static, ()>, Error> {
    let (keeper, permits) = (Arc::new(keeper), Arc::new(Semaphore::new(K::MAX_IN_FLIGHT as usize)));
    // The queue has room for every call that gets a permit.
    let (queue, mut queued) = mpsc::channel(K::MAX_IN_FLIGHT as usize);
    let admit = {
        let permits = permits.clone();
        move |arrival: Arrival| match permits.clone().try_acquire_owned() {
            Ok(permit) => drop(queue.try_send((arrival, permit))),
            Err(_) => (arrival.reply)(Answer::<()>::write(Err(Error::Busy))),
        }
    };
    let served = network.link.serve(&K::DOOR.of(&network.service), Box::new(admit))?;
    Ok(Box::pin(async move {
        while let Some(Some((Arrival { frame, reply }, permit))) = until_stopped(&mut stop, queued.recv()).await {
            let (keeper, mut stop) = (keeper.clone(), stop.clone());
            platform::spawn(async move {
                let answering = platform::timeout(WORK_TIMEOUT, keeper.answer(&frame));
                let outcome = until_stopped(&mut stop, answering).await.unwrap_or(Some(Err(Error::ShutDown)));
                reply(Answer::write(outcome.unwrap_or(Err(Error::TimedOut))));
                drop(permit);
            });
        }
        drop((served, queued));
        platform::timeout(WORK_TIMEOUT, permits.acquire_many(K::MAX_IN_FLIGHT)).await;
    }))
}
