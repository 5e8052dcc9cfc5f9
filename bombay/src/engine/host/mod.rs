//! Hosts each aggregate instance as an entity: its one writer.

mod actor;
mod batch;

use std::marker::PhantomData;
use std::sync::OnceLock;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{Entities, EntityOptions, MaybeSend, MaybeSync, Msg, Reply};

pub(super) use self::actor::exists;
pub(crate) use self::actor::life_cycle_refusal;
use self::actor::{AggregateActor, AggregateMsg};
use super::context::Core;
use super::guarded;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::bus::stream::{Kind, StreamId};
use crate::domain::codec;
use crate::domain::key::id_bytes;
use crate::domain::shape::Shape;
use crate::wiring::{Answers, Decided, Handles};
use crate::{Aggregate, Error, IdOf, StateOf, Stored, Target};

/// The closed enum of the commands that a bus routes to one aggregate.
pub trait Routes: Msg<Slot: MaybeSend> + 'static {
    /// The aggregate.
    type Aggregate: Aggregate;
    /// The closed enum of its queries, each with its reply port.
    type Queries: Msg<Slot: MaybeSend> + 'static;

    /// Passes the command in this variant to its handler, [`Handles::decide`].
    fn decide(self, state: &StateOf<Self::Aggregate>, decided: &mut Decided<Self::Aggregate>);

    /// Passes the query in this variant to [`answer`].
    fn answer(query: Self::Queries, state: Result<&StateOf<Self::Aggregate>, Error>);
}

/// Proof that the aggregate `A` handles the command `C`.
pub struct Handler<A: Aggregate, C> {
    pub(super) command: &'static str,
    pub(super) was: &'static [&'static str],
    pub(super) shape: fn() -> Shape,
    creates: bool,
    aggregate: PhantomData<fn(A)>,
    decode: fn(&[u8]) -> Result<C, Error>,
}

impl<A: Aggregate, C> Handler<A, C> {
    /// The one handler.
    #[expect(clippy::new_without_default, reason = "it is a proof, made in constants")]
    pub const fn new() -> Self
    where
        A: Handles<C>,
        C: Stored,
    {
        Self {
            command: A::COMMAND,
            was: A::WAS,
            shape: Shape::of::<C>,
            creates: A::CREATES,
            aggregate: PhantomData,
            decode: |bytes| codec::decode(bytes),
        }
    }
}

/// The reply port of a query whose answer is `T`.
pub type QueryReply<T> = Reply<Result<T, Error>>;

/// A query on its way.
pub type Answering<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Runs the handler of `query` on `state`, and replies with its answer or with why there is none.
pub fn answer<A: Answers<Q>, Q>(state: Result<&StateOf<A>, Error>, query: Q, reply: QueryReply<A::Answer>) {
    reply.send(state.and_then(|state| guarded(|| Ok(A::answer(state, query)))));
}

/// The live instances of one aggregate, once its bus is open.
pub struct Host<R: Routes>(OnceLock<Entities<StreamId, AggregateActor<R>>>);

impl<R: Routes> Default for Host<R> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<R: Routes> Host<R> {
    pub(super) fn start(&self, core: &Shared<Core>, options: &EntityOptions) -> Started<R> {
        let core = core.clone();
        let start = move |stream| std::future::ready(Ok(AggregateActor::new(core.clone(), stream)));
        Started(self.0.get_or_init(|| Entities::new(options.clone(), start)).clone())
    }

    /// Sends the query that `lift` makes, and waits for its answer.
    pub fn query<T: MaybeSend + 'static>(
        &self,
        id: &IdOf<R::Aggregate>,
        lift: impl FnOnce(QueryReply<T>) -> R::Queries,
    ) -> Answering<'_, T> {
        let (reply, answer) = Reply::channel();
        let message = AggregateMsg::Query(lift(reply).pack());
        let stream = id_bytes(id).map(|id| Kind::Aggregate.stream(R::Aggregate::NAME, &id).into());
        Box::pin(async move {
            admit(self.0.get().ok_or(Error::ShutDown)?, &stream?, message).await?;
            answer.await.unwrap_or(Err(Error::ShutDown))
        })
    }
}

async fn admit<R: Routes>(
    entities: &Entities<StreamId, AggregateActor<R>>,
    stream: &StreamId,
    message: AggregateMsg<R>,
) -> Result<(), Error> {
    entities.tell(stream, message).await.map_err(|error| if error.is_busy() { Error::Busy } else { Error::ShutDown })
}

/// A host as the engine keeps it, whatever its aggregate.
pub(super) trait Hosting: MaybeSend + MaybeSync {
    fn drain(&self) -> BoxFuture<'_, ()>;
}

pub(super) struct Started<R: Routes>(Entities<StreamId, AggregateActor<R>>);

impl<R: Routes> Hosting for Started<R> {
    fn drain(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.shutdown())
    }
}

/// Lifts a call's bytes into the closed enum, so that every command takes one path, whether it
/// comes from a caller, a saga or a schedule.
pub(super) struct Lift<R: Routes, C> {
    pub(super) host: Started<R>,
    pub(super) handler: Handler<R::Aggregate, C>,
    pub(super) variant: fn(C) -> R,
}

impl<R: Routes, C> Deliver for Lift<R, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        // Packed before the future is built, which would otherwise hold the widest command.
        let slot = (self.handler.decode)(&call.0.payload).map(|command| (self.variant)(command).pack());
        Box::pin(send(&self.host, slot, self.handler.creates, call))
    }
}

async fn send<R: Routes>(host: &Started<R>, slot: Result<R::Slot, Error>, creates: bool, call: &Call) -> Outcome {
    let (reply, answer) = Reply::channel();
    admit(&host.0, &call.0.stream, AggregateMsg::Command { slot: slot?, creates, call: call.clone(), reply }).await?;
    call.admit();
    answer.await.unwrap_or(Err(Failure::Unknown(Error::ShutDown)))
}
