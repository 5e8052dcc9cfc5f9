//! The handle that an application holds on its open bus.

use bombay_runtime::platform::Shared;

use super::consumer::status;
use super::diagram;
use super::running::Engine;
use super::station::Errand;
use super::wiring::{AnsweredBy, Answering, CommandBus, CommandLayout, Wiring};
use crate::domain::aggregate::IdentifiedBy;
use crate::store::export;
use crate::store::partition::Partitions;
use crate::{ConsumerStatus, Error, Options, Timestamp};

/// An open bus. The struct under [`#[command_bus]`](macro@crate::command_bus) dereferences to it.
///
/// Clones share one bus. Dropping the last one stops it in the background, and loses nothing that
/// was acknowledged; [`shutdown`](Self::shutdown) also waits until the store is free. That macro has an example.
pub struct Bus<B: CommandBus> {
    pub(super) engine: Shared<Engine>,
    parts: Shared<B::Parts>,
}

impl<B: CommandBus> Clone for Bus<B> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), parts: self.parts.clone() }
    }
}

impl<B: CommandBus> std::fmt::Debug for Bus<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(std::any::type_name::<B>())
            .field("head", &*self.engine.core.store.head().borrow())
            .finish_non_exhaustive()
    }
}

impl<B: CommandBus> Bus<B> {
    /// Opens the store and starts the sagas, projections and deadlines.
    #[doc(hidden)]
    pub async fn open(options: Options, parts: B::Parts) -> Result<Self, Error> {
        let parts = Shared::new(parts);
        Ok(Self { engine: Shared::new(Engine::open::<B>(options, &parts).await?), parts })
    }

    /// The system as a Mermaid flowchart: commands, aggregates, events, and what follows them.
    #[doc(hidden)]
    pub fn diagram() -> String {
        diagram::mermaid(&Wiring::<B>::plan())
    }

    /// The size of each command of each aggregate, and whether its mailbox boxes it.
    #[doc(hidden)]
    pub fn layouts() -> Vec<CommandLayout> {
        Wiring::<B>::plan().layouts
    }

    /// Asks an aggregate a question. The answer reflects every command acknowledged before the
    /// call, and nothing that is not durable. An absent aggregate is [`Error::NotFound`].
    pub fn query<Q: AnsweredBy<B, Target: IdentifiedBy<I>>, I>(&self, id: &I, query: Q) -> Answering<'_, Q::Answer> {
        query.send(&self.parts, Q::Target::id(id))
    }

    /// The time on the bus's clock.
    pub fn now(&self) -> Timestamp {
        self.engine.core.clock.now()
    }

    /// Waits until nothing is left to do at the present time: every told command is answered,
    /// every consumer has reached the end of the log, and no deadline, schedule or retry is due.
    ///
    /// It fails with [`Error::Stopped`] rather than wait for a consumer that has stopped. It does
    /// not return while others keep sending commands.
    pub async fn settle(&self) -> Result<(), Error> {
        self.engine.settle().await
    }

    pub(crate) fn follows(&self, clock: &tokio::sync::watch::Sender<Timestamp>) -> bool {
        matches!(&self.engine.core.clock, super::clock::Clock::Test(own) if own.same_channel(clock))
    }

    pub(crate) fn next_due(&self) -> Timestamp {
        self.engine.next_due()
    }

    /// How far each saga, projection and sink has got, by name.
    pub async fn consumers(&self) -> Result<Vec<ConsumerStatus>, Error> {
        self.engine.run(Errand::Status, Partitions::ALL).await.map(|found| status::merge(found.consumers))
    }

    /// Lets the stopped consumer with this [`name`](ConsumerStatus::name) try again.
    pub async fn resume(&self, consumer: &str) -> Result<(), Error> {
        let partitions = self.engine.station.consumer(consumer).ok_or(Error::NotFound)?.partitions;
        self.engine.run(Errand::Ask(consumer.into(), status::Request::Resume), partitions).await.map(drop)
    }

    /// Writes the whole store as it is at this moment, while the bus goes on working.
    /// [`Store::import`](crate::Store::import) reads it. Writing to `output` blocks the calling task.
    pub async fn export(&self, output: impl std::io::Write) -> Result<(), Error> {
        export::export(&*self.engine.core.store.freeze().await?, output).await
    }

    /// Refuses new commands, answers those admitted, and closes the store, for every clone.
    /// Sagas and projections go on from their checkpoints at the next start.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.engine.shut_down().await;
        Ok(())
    }
}
