//! The traits that `#[workflow]` implements, and a workflow with its types erased.

use std::any::TypeId;

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::BoxFuture;

use super::flow::Flow;
use super::steps::SharedSteps;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::failed::Failed;
use crate::domain::form::Form;
use crate::domain::key::{id_bytes, stored_key};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::workflow::Ending;
use crate::engine::{fingerprint, panic_to_error};
use crate::{Aggregate, Error, Key, Recorded, Stored, Target};

/// An `async fn` that survives crashes. Only [`#[workflow]`](macro@crate::workflow) implements this trait.
///
/// See [`Flow`] for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a workflow",
    note = "name the `Name` of a `#[bombay::workflow(..)] async fn ..(flow: Flow<Name>, ..)`"
)]
pub trait Workflow: Sized + 'static {
    /// The name under which the workflow is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
    /// The type of the key that identifies one instance.
    type Key: Key;
    /// What an instance is started with.
    type Input: Stored + MaybeSend;
    /// What an instance returns when it succeeds.
    type Output: Stored + MaybeSend;

    /// How long after its end an instance is purged. `None` keeps it for good.
    #[doc(hidden)]
    fn __purge_after() -> Option<std::time::Duration> {
        None
    }

    /// Calls the function.
    #[doc(hidden)]
    fn run(flow: Flow<Self>, key: Self::Key, input: Self::Input) -> BoxFuture<'static, Result<Self::Output, Failed>>;

    /// Lists the arguments of the attribute.
    #[doc(hidden)]
    fn declare(declarations: &mut Declarations<Self>);
}

/// A command that the workflow `W` may send.
#[diagnostic::on_unimplemented(
    message = "the workflow `{W}` does not declare that it sends `{Self}`",
    label = "not among its `sends`",
    note = "add it to `#[workflow(sends(Target: [{Self}]))]`"
)]
pub trait AskedBy<W> {
    /// The target that handles the command.
    type To: Target;
}

/// An aggregate whose events reach the workflow `W`.
#[diagnostic::on_unimplemented(
    message = "the workflow `{W}` does not get the events of `{Self}`",
    label = "would wait for ever",
    note = "add `on({Self})` to `#[workflow(..)]`"
)]
pub trait HeardBy<W> {}

/// A signal that the workflow `W` takes.
#[diagnostic::on_unimplemented(
    message = "the workflow `{W}` does not take the signal `{Self}`",
    label = "not among its `signals`",
    note = "add it to `#[workflow(signals({Self}))]`"
)]
pub trait SignalOf<W> {
    /// The signal's stored name.
    const SIGNAL: &'static str;
}

/// A workflow that the workflow `W` may start.
#[diagnostic::on_unimplemented(
    message = "the workflow `{W}` does not declare that it starts `{Self}`",
    label = "not among its `children`",
    note = "add it to `#[workflow(children({Self}))]`"
)]
pub trait ChildOf<W> {}

/// Collects what the workflow `W` listens to, sends and starts.
pub struct Declarations<W>(Definition, std::marker::PhantomData<W>);

/// Finds the encoded key or input that an event has for a workflow, if it has one.
type Extract = Box<dyn Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync>;
/// Calls the function, given the encoded key and input.
type Begin = fn(SharedSteps, &[u8], &[u8]) -> Result<BoxFuture<'static, Result<Ending, Error>>, Error>;

pub(crate) struct Definition {
    pub(crate) name: &'static str,
    pub(super) begin: Begin,
    pub(crate) sources: Vec<Source>,
    /// Each command's type, with a hash of its structure.
    pub(crate) commands: Vec<(TypeId, u32)>,
    pub(crate) signals: Vec<Signal>,
    pub(crate) children: Vec<&'static str>,
}

/// An aggregate that a workflow listens to.
pub(crate) struct Source {
    pub(crate) aggregate: &'static str,
    prefix: Vec<u8>,
    key: Extract,
    pub(crate) start: Option<Extract>,
}

pub(crate) struct Signal {
    pub(crate) name: &'static str,
    /// The type of the pair of the workflow and the signal, by which it is routed.
    pub(crate) route: TypeId,
    pub(crate) form: Form,
}

/// A function from an event of `A` to a key or an input, or to none.
type FromEvent<A, T> = fn(&Recorded<A>) -> Option<T>;

impl<W: Workflow> Declarations<W> {
    /// Declares that the events of `A` reach the instance that `correlate` names, and start it if `start` has an input.
    /// If `is_by_id`, that instance's key is the aggregate's id, which is known even for an event that cannot be read.
    pub fn on<A: Aggregate>(
        &mut self,
        correlate: FromEvent<A, W::Key>,
        is_by_id: bool,
        start: Option<FromEvent<A, W::Input>>,
    ) {
        let key = move |record: &Decoded| match is_by_id {
            true => id_bytes(&stored_key::<W::Key>(stream::parts(&record.stream)?.id)?).map(Some),
            false => correlate(record.recorded()?).as_ref().map(id_bytes).transpose(),
        };
        let start = start.map(|start| -> Extract {
            Box::new(move |record| start(record.recorded()?).as_ref().map(codec::encode_value).transpose())
        });
        let prefix = StreamKind::Aggregate.prefix(A::NAME);
        self.0.sources.push(Source { aggregate: A::NAME, prefix, key: Box::new(key), start });
    }

    /// Declares that the workflow sends the command `C`.
    pub fn sends<C: Stored>(&mut self) {
        self.0.commands.push((TypeId::of::<C>(), fingerprint(Form::of::<C>().shape)));
    }

    /// Declares that the workflow takes the signal `S`.
    pub fn signal<S: SignalOf<W> + Stored>(&mut self) {
        self.0.signals.push(Signal { name: S::SIGNAL, route: TypeId::of::<(W, S)>(), form: Form::of::<S>() });
    }

    /// Declares that the workflow starts the workflow `C`.
    pub fn child<C: Workflow>(&mut self) {
        self.0.children.push(C::NAME);
    }
}

impl Definition {
    pub(crate) fn of<W: Workflow>() -> Self {
        let begin: Begin = |steps, key, input| {
            let running = W::run(Flow::new(steps), stored_key(key)?, codec::decode(input)?);
            Ok(Box::pin(async {
                match running.await {
                    Ok(value) => codec::encode_value(&value).map(|value| Ok(value.into())),
                    Err(failed) => codec::encode_value(&failed).map(|_| Err(failed)),
                }
            }))
        };
        let (sources, commands, signals, children) = Default::default();
        let definition = Self { name: W::NAME, begin, sources, commands, signals, children };
        let mut declarations = Declarations(definition, std::marker::PhantomData);
        W::declare(&mut declarations);
        declarations.0
    }

    fn source(&self, record: &Decoded) -> Option<&Source> {
        self.sources.iter().find(|source| record.bare_stream().starts_with(&source.prefix))
    }

    /// The key of the instance that an event goes to, if there is one.
    pub(crate) fn key_of(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        self.source(record).map_or(Ok(None), |source| panic_to_error(|| (source.key)(record)))
    }

    /// The input with which an event starts its instance, if it does.
    pub(crate) fn input_of(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        let start = self.source(record).and_then(|source| source.start.as_ref());
        start.map_or(Ok(None), |start| panic_to_error(|| start(record)))
    }
}

/// The stream of the instance `key` of the workflow `W`.
pub(crate) fn instance_of<W: Workflow>(key: &W::Key) -> Result<Vec<u8>, Error> {
    Ok(StreamKind::Saga.stream(W::NAME, &id_bytes(key)?))
}
