//! Hosts each aggregate instance as an actor, which is the one writer of its stream on this node.

mod actor;
mod batch;
mod cached;
mod gates;
mod participant;

use std::any::TypeId;
use std::collections::HashMap;

use bombay_runtime::platform::Mutex;
use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{Answer, Entities, EntityOptions, MaybeSend, MaybeSync, Msg, Reply};

use self::actor::{AggregateActor, AggregateMsg};
pub(crate) use self::batch::MAX_BYTES as MAX_BATCH_BYTES;
use self::cached::Cached;
pub(crate) use self::cached::{Applied, check_with, life_cycle_refusal, refused};
pub(crate) use self::gates::{GateAnswer, GateQuery};
pub(crate) use self::participant::Participant;
use super::unique::AggregateRules;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::bus::stream::{StreamId, StreamKind};
use crate::domain::codec;
use crate::domain::form::Form;
use crate::domain::key::id_bytes;
use crate::domain::personal::keys::Keys;
use crate::engine::context::EngineContext;
use crate::engine::context::residence::{Home, paused};
use crate::engine::panic_to_error;
use crate::store::port::Pending;
use crate::wiring::{Answers, Decided, Handles};
use crate::{Aggregate, Error, IdOf, Sender, StateOf, Stored, Target};

/// An enum with a variant for each command that a bus routes to one aggregate.
pub trait Routes: Msg<Slot: MaybeSend> + 'static {
    /// The aggregate that handles these commands.
    type Aggregate: Aggregate;
    /// An enum with a variant for each query of the aggregate, which holds the query and its [`QueryReply`].
    type Queries: Msg<Slot: MaybeSend> + 'static;

    /// Passes the command in this variant to its gates and its handler, in [`Handles`].
    fn decide(self, state: &StateOf<Self::Aggregate>, sender: &Sender<'_>) -> Decided<Self::Aggregate>;

    /// Passes the query in this variant to [`answer`].
    fn answer(query: Self::Queries, state: Result<&StateOf<Self::Aggregate>, Error>);
}

type Gate<A> = fn(&StateOf<A>, &Sender<'_>) -> Result<(), <A as Target>::Refusal>;

/// Describes how the aggregate `A` handles the command `C`. A value can be made only if `A` implements [`Handles`] for
/// `C`.
pub struct Handler<A: Aggregate, C> {
    pub(crate) command: &'static str,
    pub(crate) was: &'static [&'static str],
    pub(crate) form: Form,
    creates: bool,
    gate: Gate<A>,
    decode: fn(&[u8]) -> Result<C, Error>,
}

impl<A: Aggregate, C> Handler<A, C> {
    /// Describes `A`'s handler for `C`.
    #[expect(clippy::new_without_default, reason = "it is a proof, made in constants")]
    pub const fn new() -> Self
    where
        A: Handles<C>,
        C: Stored,
    {
        Self {
            command: A::COMMAND,
            was: A::WAS,
            form: Form::of::<C>(),
            creates: A::CREATES,
            gate: A::gate,
            decode: |bytes| codec::decode(bytes),
        }
    }
}

/// A [`Handler`] with the type of its command erased, for where a call is all that is at hand.
pub(crate) struct AnyHandler<R: Routes> {
    creates: bool,
    gate: Gate<R::Aggregate>,
    decode: Box<Decode<R>>,
}

type Decode<R> = dyn Fn(&[u8]) -> Result<R, Error> + Send + Sync;

impl<R: Routes> AnyHandler<R> {
    pub(crate) fn of<C: 'static>(handler: &Handler<R::Aggregate, C>, variant: fn(C) -> R) -> Self {
        let Handler { creates, gate, decode, .. } = *handler;
        Self { creates, gate, decode: Box::new(move |bytes| decode(bytes).map(variant)) }
    }
}

/// What all instances of one aggregate share.
pub(crate) struct Hosted<R: Routes> {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) unique: AggregateRules,
    pub(crate) handlers: HashMap<TypeId, AnyHandler<R>>,
}

impl<R: Routes> Hosted<R> {
    fn command(&self, command: TypeId) -> Result<&AnyHandler<R>, Error> {
        self.handlers.get(&command).ok_or_else(|| Error::Wiring(format!("`{}` has no such route", R::Aggregate::NAME)))
    }

    /// The command of `call`, and whether it creates its aggregate.
    fn decode(&self, call: &Call) -> Result<(R, bool), Error> {
        let handler = self.command(call.signature().type_id)?;
        Ok((panic_to_error(|| (handler.decode)(call.payload()))?, handler.creates))
    }
}

/// The channel through which the answer to a query, of type `T`, is sent back.
pub type QueryReply<T> = Reply<Result<T, Error>>;

/// The future of a query's answer.
pub type Answering<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// Runs the handler of `query` on `state`, and sends its answer, or the error that prevented one, to `reply`.
pub fn answer<A: Answers<Q>, Q>(state: Result<&StateOf<A>, Error>, query: Q, reply: QueryReply<A::Answer>) {
    reply.send(state.and_then(|state| Keys::in_scope().reveal(|| panic_to_error(|| Ok(A::answer(state, query))))));
}

/// Finds the database of the tenant that a query is for.
pub(crate) trait Locate: MaybeSend + MaybeSync {
    /// The tenant's home as it is now, or `None` for the default tenant.
    fn locate_now(&self) -> Option<Pending<'_, Home>>;
}

/// The tenant that a query is for.
pub struct QueryTenant<'a>(pub(crate) &'a dyn Locate);

/// The live instances of one aggregate, once its bus is open. Each database has its own.
pub struct Host<R: Routes>(Mutex<HashMap<usize, Entities<StreamId, AggregateActor<R>>>>);

impl<R: Routes> Default for Host<R> {
    fn default() -> Self {
        Self(Mutex::new(HashMap::new()))
    }
}

impl<R: Routes> Host<R> {
    pub(crate) fn start(&self, hosted: Hosted<R>, options: &EntityOptions) -> RunningHost<R> {
        let hosted = Shared::new(hosted);
        let shared = hosted.clone();
        let start = move |stream| std::future::ready(Ok(AggregateActor(Cached::new(shared.clone(), stream))));
        let entities = Entities::new(options.clone(), start);
        self.0.lock().insert(hosted.context.database, entities.clone());
        RunningHost(entities, hosted)
    }

    /// Sends a query to the instance `id`, and waits for the answer. `lift` builds the query's message around the
    /// channel for its reply.
    pub fn query<'a, T: MaybeSend + 'static>(
        &'a self,
        tenant: QueryTenant<'a>,
        id: &IdOf<R::Aggregate>,
        lift: impl FnOnce(QueryReply<T>) -> R::Queries,
    ) -> Answering<'a, T> {
        let (reply, answer) = Reply::channel();
        let message = AggregateMsg::Query(lift(reply).pack());
        let stream = id_bytes(id).map(|id| StreamKind::Aggregate.stream(R::Aggregate::NAME, &id));
        let ask = move |database: usize, stream: Vec<u8>| async move {
            let entities = self.0.lock().get(&database).cloned();
            admit(&entities.ok_or(Error::ShutDown)?, &stream.into(), message).await?;
            answer.await.unwrap_or(Err(Error::ShutDown))
        };
        let Some(locating) = tenant.0.locate_now() else { return Box::pin(async { ask(0, stream?).await }) };
        Box::pin(async {
            let home = locating.await?;
            let answer = ask(home.context.database, home.tenant.key(stream?)).await;
            // A query need not be `Clone`, so it cannot be sent again to the tenant's new database.
            if home.is_current().await? { answer } else { Err(paused(&home.tenant)) }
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

/// A running host with its aggregate's type erased, for transactions, for gates and for shutting down.
pub(crate) trait AnyHost: MaybeSend + MaybeSync {
    fn unique(&self) -> &AggregateRules;

    /// Makes sure that this many instances can be live at once. A lent one cannot be evicted, so a borrower of more
    /// than that would wait for ever.
    fn make_room_for(&self, instances: usize);

    /// Queues a request for the state of an instance. The answer comes once the messages before it are handled.
    fn ask_to_borrow<'a>(&'a self, stream: &'a StreamId) -> Pending<'a, Answer<Box<dyn Participant>>>;

    fn check_gates<'a>(&'a self, stream: &'a StreamId, query: GateQuery) -> Pending<'a, GateAnswer>;

    fn drain(&self) -> BoxFuture<'_, ()>;
}

pub(crate) struct RunningHost<R: Routes>(Entities<StreamId, AggregateActor<R>>, Shared<Hosted<R>>);

impl<R: Routes> Clone for RunningHost<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<R: Routes> AnyHost for RunningHost<R> {
    fn unique(&self) -> &AggregateRules {
        &self.1.unique
    }

    fn make_room_for(&self, instances: usize) {
        self.0.__raise_max_live(instances);
    }

    fn ask_to_borrow<'a>(&'a self, stream: &'a StreamId) -> Pending<'a, Answer<Box<dyn Participant>>> {
        let (borrower, lent) = Reply::channel();
        Box::pin(async { admit(&self.0, stream, AggregateMsg::Lend(borrower)).await.map(|()| lent) })
    }

    fn check_gates<'a>(&'a self, stream: &'a StreamId, query: GateQuery) -> Pending<'a, GateAnswer> {
        let (reply, answer) = Reply::channel();
        Box::pin(async {
            admit(&self.0, stream, AggregateMsg::Gates(Box::new(query), reply)).await?;
            answer.await.unwrap_or(Err(Error::ShutDown))
        })
    }

    fn drain(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.0.shutdown())
    }
}

/// The route of the command `C` to its aggregate. It decodes the call's bytes into `R`, the enum of the aggregate's
/// commands, so every command takes the same path, whether it comes from a caller, a saga or another node.
pub(crate) struct AggregateRoute<R: Routes, C> {
    pub(crate) host: RunningHost<R>,
    pub(crate) handler: Handler<R::Aggregate, C>,
    pub(crate) variant: fn(C) -> R,
}

impl<R: Routes, C> Deliver for AggregateRoute<R, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        // `pack` boxes a large command. It runs before the future is built, or the future would be as large as the
        // largest command.
        let slot = (self.handler.decode)(call.payload()).map(|command| (self.variant)(command).pack());
        Box::pin(send(&self.host, slot, self.handler.creates, call))
    }
}

async fn send<R: Routes>(host: &RunningHost<R>, slot: Result<R::Slot, Error>, creates: bool, call: &Call) -> Outcome {
    let (reply, answer) = Reply::channel();
    admit(&host.0, call.stream(), AggregateMsg::Command { slot: slot?, creates, call: call.clone(), reply }).await?;
    call.admit();
    answer.await.unwrap_or(Err(Failure::Unknown(Error::ShutDown)))
}
