//! A workflow instance as a caller or an operator sees it, from any node.

use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::failed::Failed;
use crate::domain::key::id_bytes;
use crate::domain::tenant;
use crate::engine::command::workflow::{CancelOf, EndOf, StartOf, is_start_accepted};
use crate::engine::consumer::handle::ConsumerRequest;
use crate::engine::consumer::workflow::consumer_name;
use crate::engine::consumer::workflow::definition::{SignalOf, Workflow};
use crate::engine::context::residence::paused;
use crate::engine::journal::workflow::{Ending, Entry, State, Summary, read_entries};
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::{IfNew, Site};
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::Access;
use crate::store::partition::Partition;
use crate::{CommandError, Error, Never, Position, Reason, Request, Stored, Version};

/// One instance of the workflow `W`, from [`Bus::workflow`](crate::Bus::workflow). It need not have been started.
///
/// ```
/// # use bombay::workflow::{Failed, Flow};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Offer(u32);
/// #[bombay::workflow(name = "purchase", signals(Offer))]
/// async fn purchase(flow: Flow<Purchase>, _order: u32, budget: u32) -> Result<bool, Failed> {
///     Ok(flow.signal::<Offer>().await?.0 <= budget)
/// }
/// # #[bombay::command_bus(workflows(Purchase))] struct Shop;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let shop = Shop::open(bombay::Store::memory()).await?;
///
/// let instance = shop.workflow::<Purchase>(&7);
/// instance.start(30).await?;
/// instance.signal(Offer(25)).await?;
/// assert_eq!(instance.result().await?, Ok(true));
/// # Ok(()) }
/// ```
#[doc(alias = "WorkflowHandle")]
pub struct Instance<'a, W> {
    tenancy: &'a Tenancy,
    key: Result<Vec<u8>, Error>,
    workflow: PhantomData<fn(W)>,
}

/// How far a workflow instance has got. `T` is what its function returns.
///
/// See [`Instance::status`] for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status<T> {
    /// It has been started, and has not ended.
    Running,
    /// Its code has failed, for this reason. It waits for other code, or for an operator to resume or end it.
    Stopped(String),
    /// Its function has returned this, or an operator has ended it.
    Ended(Result<T, Failed>),
}

/// Waits until the workflow's consumer has handled all that is in the log for `instance`.
pub(super) async fn catch_up(site: &Site, workflow: &str, instance: &[u8]) -> Result<(), Error> {
    let request = ControlRequest::Await(consumer_name(workflow), site.context.store.refresh().await?);
    site.control(request, Partition::of(instance).into()).await.map(drop)
}

/// As [`Instance::cancel`], for an operator, who names the workflow. It fails with [`Error::NotFound`] for an instance
/// that has not been started, and with [`Error::Invalid`] for one that has ended.
#[cfg(feature = "service")]
pub(crate) async fn cancel_by_name(
    tenancy: &Tenancy,
    (workflow, key): (&str, &[u8]),
    mut header: super::request::Header,
) -> Result<(), Error> {
    use crate::bus::answer::Failure;

    let signature = tenancy.first.router.by_name(workflow, crate::engine::journal::workflow::CANCEL)?;
    let (envelope, id_is_new) = header.take_envelope(tenancy)?;
    let call =
        crate::bus::call::Call::new(signature, key, codec::encode_command(&())?, envelope).with_new_id(id_is_new);
    // A command would create the tenant that it names.
    let instance = call.stream();
    tenancy.read(|site| async move { summary(&site, workflow, instance).await }).await?;
    tenancy.send(&call).await.map(drop).map_err(|failure| match failure {
        Failure::Refused(Reason::Ended) => Error::Invalid("the workflow has ended already".into()),
        Failure::Refused(reason) => Error::Denied(reason.to_string()),
        Failure::NotSent(error) | Failure::Unknown(error) => error,
    })
}

async fn result_of<T: Stored>(tenancy: &Tenancy, ending: Ending) -> Result<Result<T, Failed>, Error> {
    match ending {
        Ok(value) => tenancy.decode(&value).await.map(Ok),
        Err(failed) => Ok(Err(failed)),
    }
}

impl<'a, W: Workflow> Instance<'a, W> {
    pub(crate) fn new(tenancy: &'a Tenancy, key: &W::Key) -> Self {
        Self { tenancy, key: id_bytes(key), workflow: PhantomData }
    }

    /// Starts the instance, and answers once that is durable. A key is started once: the same input again is a repeat,
    /// and any other start is refused with [`Reason::KeyReused`].
    ///
    /// See [`Instance`] for an example.
    pub fn start(&self, input: W::Input) -> Request<'a, W::Input, Never> {
        Request::new(self.tenancy, self.key.clone(), input).by_route::<StartOf<W>>()
    }

    /// Sends a signal, which is kept until the function [waits for it](crate::workflow::Flow::signal). It is refused
    /// with [`Reason::NotFound`] before the instance has been started, and with [`Reason::Ended`] after its end.
    ///
    /// See [`Instance`] for an example.
    pub fn signal<S: SignalOf<W> + 'static>(&self, signal: S) -> Request<'a, S, Never> {
        Request::new(self.tenancy, self.key.clone(), signal).by_route::<(W, S)>()
    }

    /// Cancels the instance: the steps that it waits for fail, and so do all its later ones, unless they are
    /// [shielded](crate::workflow::Call::shielded). The function goes on, and can undo what it has done with such
    /// steps. This is refused as a [signal](Self::signal) is.
    ///
    /// ```
    /// # use bombay::workflow::{Instance, Workflow};
    /// # async fn example(instance: Instance<'_, impl Workflow>) -> Result<(), bombay::BoxError> {
    /// instance.cancel().await?;
    /// if let Err(failed) = instance.result().await? {
    ///     println!("the function has ended with: {failed}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn cancel(&self) -> Request<'a, (), Never> {
        Request::new(self.tenancy, self.key.clone(), ()).by_route::<CancelOf<W>>()
    }

    /// How far the instance has got. Fails with [`Error::NotFound`] if it has not been started.
    ///
    /// ```
    /// # use bombay::workflow::{Instance, Workflow};
    /// # async fn example(instance: Instance<'_, impl Workflow>) -> Result<(), bombay::BoxError> {
    /// use bombay::workflow::Status;
    ///
    /// match instance.status().await? {
    ///     Status::Running => println!("it is under way"),
    ///     Status::Stopped(reason) => println!("it needs an operator: {reason}"),
    ///     _ => println!("it has ended"),
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(alias = "describe")]
    pub async fn status(&self) -> Result<Status<W::Output>, Error> {
        Ok(match self.state().await? {
            State::Running => Status::Running,
            State::Stopped(_, reason) => Status::Stopped(reason),
            State::Ended(_, ending) => Status::Ended(result_of(self.tenancy, ending.ok_or(Error::Purged)?).await?),
        })
    }

    /// Waits until the instance has ended, and gives what its function has returned. Fails with [`Error::NotFound`] if
    /// it has not been started, and with [`Error::Stopped`] rather than wait for one that has stopped.
    ///
    /// See [`Instance`] for an example.
    pub async fn result(&self) -> Result<Result<W::Output, Failed>, Error> {
        let instance = &self.stream()?;
        let waiting = |site: Site| async move {
            loop {
                match summary(&site, W::NAME, instance).await?.state {
                    State::Ended(_, ending) => return ending.ok_or(Error::Purged),
                    State::Stopped(_, reason) => {
                        return Err(Error::Stopped { consumer: consumer_name(W::NAME), reason });
                    }
                    State::Running => {
                        let request = ControlRequest::AwaitEnd(consumer_name(W::NAME), instance.clone().into());
                        site.node.control(request, Partition::of(instance).into()).await?;
                    }
                }
            }
        };
        result_of(self.tenancy, self.tenancy.read(waiting).await?).await
    }

    /// Lets an instance that has stopped try again. If it stops again, the error says why. Each start of the program
    /// does the same by itself.
    ///
    /// See [`terminate`](Self::terminate) for an example.
    pub async fn resume(&self) -> Result<(), Error> {
        match self.state().await? {
            State::Stopped(position, _) => self.retry(position).await,
            _ => Ok(()),
        }
    }

    /// Ends the instance with [`Failed::Terminated`], without running its function, so nothing is compensated. Its
    /// calls are given up and its children are cancelled. It does nothing to an instance that has ended.
    ///
    /// ```
    /// # use bombay::workflow::{Instance, Workflow};
    /// # async fn example(instance: Instance<'_, impl Workflow>) -> Result<(), bombay::BoxError> {
    /// if let Err(bombay::Error::Stopped { reason, .. }) = instance.resume().await {
    ///     println!("it has stopped again, and is terminated: {reason}");
    ///     instance.terminate().await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn terminate(&self) -> Result<(), Error> {
        self.catch_up().await?;
        let before = self.state().await?;
        let ending: Request<'_, (), Never> = Request::new(self.tenancy, self.key.clone(), ());
        match ending.by_route::<EndOf<W>>().await {
            Ok(_) | Err(CommandError::Refused(Reason::Ended)) => {}
            Err(error) => return Err(error.fault().cloned().unwrap_or(Error::NotFound)),
        }
        self.catch_up().await?;
        // The instance now ignores the record that it had stopped at, so a retry removes that dead letter.
        match before {
            State::Stopped(position, _) => self.retry(position).await,
            _ => Ok(()),
        }
    }

    /// The journal of the instance's present or last run.
    ///
    /// See [`Journal`] for an example.
    pub async fn journal(&self) -> Result<Journal, Error> {
        let instance = &self.stream()?;
        let reading = |site: Site| async move {
            let after = summary(&site, W::NAME, instance).await?.run_after;
            read_entries(&*site.context.store, instance, after).await
        };
        Ok(Journal::new(tenant::bare(instance).into(), self.tenancy.read(reading).await?))
    }

    fn stream(&self) -> Result<Vec<u8>, Error> {
        Ok(self.tenancy.tenant()?.key(StreamKind::Saga.stream(W::NAME, self.key.as_ref().map_err(Error::clone)?)))
    }

    async fn state(&self) -> Result<State, Error> {
        let instance = &self.stream()?;
        self.tenancy.read(|site| async move { Ok(summary(&site, W::NAME, instance).await?.state) }).await
    }

    async fn catch_up(&self) -> Result<(), Error> {
        let instance = &self.stream()?;
        self.tenancy.read(|site| async move { catch_up(&site, W::NAME, instance).await }).await
    }

    async fn retry(&self, position: Position) -> Result<(), Error> {
        let request = ControlRequest::Ask(consumer_name(W::NAME), ConsumerRequest::Retry(position));
        let site = self.tenancy.locate(IfNew::Leave).await?;
        // If the tenant has been moved since `position` was read, another tenant's record may be there.
        if Some(position) < site.since && !site.tenant.owns(&site.context.store.record_at(position).await?.stream) {
            return Err(paused(&site.tenant));
        }
        match site.node.control(request, Partition::of(&self.stream()?).into()).await {
            // Something else has retried it first.
            Err(Error::NotFound) => Ok(()),
            retried => retried.map(drop),
        }
    }
}

/// The stored summary. An instance counts as running from the moment that its start is in the log.
async fn summary(site: &Site, workflow: &str, instance: &[u8]) -> Result<Summary, Error> {
    let context = &site.context;
    if let Some(summary) = Summary::read(&*context.store, instance).await? {
        return if summary.is_purged() { Err(Error::Purged) } else { Ok(summary) };
    }
    if is_start_accepted(context, instance).await? {
        return Ok(Summary { run_after: Version::ZERO, state: State::Running });
    }
    if context.access == Access::ReadWrite {
        catch_up(site, workflow, instance).await?;
    }
    Summary::read(&*context.store, instance).await?.ok_or(Error::NotFound)
}

/// The recorded inputs and steps of one run of a workflow instance. It prints as a line for each entry.
///
/// Keep some as files, and [`assert_replays`](crate::testing::assert_replays) tells whether a changed function still
/// fits the instances that are under way.
///
/// ```
/// # use bombay::workflow::{Instance, Workflow};
/// # async fn example(instance: Instance<'_, impl Workflow>) -> Result<(), bombay::BoxError> {
/// let journal = instance.journal().await?;
/// println!("{journal}");
/// std::fs::write("tests/purchase.journal", journal.to_bytes())?;
/// # Ok(()) }
/// ```
#[derive(Clone, PartialEq, Eq)]
#[doc(alias = "WorkflowHistory")]
pub struct Journal(pub(crate) StoredJournal);

/// The stored format of a kept journal: the instance's stream, and the encoded entries.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredJournal(pub(crate) ByteBuf, pub(crate) Vec<ByteBuf>);

impl Journal {
    pub(crate) fn new(instance: Vec<u8>, entries: Vec<Vec<u8>>) -> Self {
        Self(StoredJournal(instance.into(), entries.into_iter().map(ByteBuf::from).collect()))
    }

    /// The journal as the content of a file, which every later release of Bombay reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        // Only a failing writer or `Serialize` makes encoding fail, and byte strings have neither.
        codec::encode(&self.0).unwrap_or_default()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has made.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        codec::decode_as(bytes, "a journal").map(Self)
    }
}

impl Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.1.iter().try_for_each(|entry| match codec::decode::<Entry>(entry) {
            Ok(entry) => writeln!(f, "{} {entry}", entry.time),
            Err(error) => writeln!(f, "{error}"),
        })
    }
}

impl Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
