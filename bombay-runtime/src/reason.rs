//! An actor's id, and the reasons for which an actor ends.

use core::error::Error;
use core::fmt;

use crate::platform::{BoxError, Panic, Shared};

/// The id of an actor, which is unique within the process and stays the same across restarts. An id displays as the
/// actor's type and a number, such as `Counter#7`.
///
/// See [`Context::watch`](crate::Context::watch) for an example.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ActorId {
    pub(crate) number: u64,
    pub(crate) type_name: &'static str,
}

impl fmt::Display for ActorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.type_name.split('<').next().unwrap_or_default();
        write!(f, "{}#{}", path.rsplit("::").next().unwrap_or_default(), self.number)
    }
}

impl fmt::Debug for ActorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why an actor ended, either for good or before a restart.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum ParserMsg { Parse(&'static str) }
/// # struct Parser;
/// # impl Actor for Parser { type Msg = ParserMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: ParserMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { ParserMsg::Parse(text) => _ = text.parse::<u8>()? }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let parser = bombay::spawn(Parser);
/// parser.tell(ParserMsg::Parse("not a number")).await?;
///
/// let StopReason::Failed(fault) = parser.stopped().await else { panic!("the handler returns an error") };
/// assert!(!fault.is_panic());
/// assert!(fault.downcast_ref::<std::num::ParseIntError>().is_some());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StopReason {
    /// The actor was asked to stop, stopped itself, was passivated, or lost its last strong reference.
    #[error("stopped")]
    Stopped,
    /// The actor was killed, exceeded the time limit of a shutdown, or had its task dropped by the executor.
    #[error("was killed")]
    Killed,
    /// The actor's start function or `on_start` returned an error or panicked.
    #[error("failed to start: {0}")]
    StartFailed(Fault),
    /// The actor's code returned an error or panicked, a linked actor failed, or a supervisor that the actor owns gave
    /// up.
    #[error("failed: {0}")]
    Failed(Fault),
    /// The actor's supervisor ended it because a sibling is being restarted.
    #[error("was ended along with a sibling")]
    Sibling,
}

impl StopReason {
    /// Whether this is anything but an orderly stop.
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Stopped)
    }

    /// The error or panic behind a failure.
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::StartFailed(fault) | Self::Failed(fault) => Some(fault),
            _ => None,
        }
    }

    pub(crate) fn failed(error: impl Into<BoxError>) -> Self {
        Self::Failed(Fault(Shared::new(error.into())))
    }

    /// Turns `Failed` into `StartFailed`, for a failure during the start.
    pub(crate) fn at_start(self) -> Self {
        match self {
            Self::Failed(fault) => Self::StartFailed(fault),
            other => other,
        }
    }
}

/// The error or panic that ended an actor, shared by everyone who is told of it.
///
/// See [`StopReason`] for an example.
#[derive(Debug, Clone)]
pub struct Fault(Shared<BoxError>);

impl Fault {
    /// Whether the actor panicked.
    pub fn is_panic(&self) -> bool {
        self.0.is::<Panic>()
    }

    /// The error, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.downcast_ref()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_panic() { "panic: " } else { "" }, self.0)
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

/// The notice that an actor has ended for good.
///
/// See [`Context::watch`](crate::Context::watch) for an example.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{actor} {reason}")]
#[non_exhaustive]
pub struct Exit {
    /// The actor that ended.
    pub actor: ActorId,
    /// Why the actor ended.
    pub reason: StopReason,
    /// Whether the ended actor was linked to the receiver of this notice, and not only watched by it.
    pub linked: bool,
}

impl Exit {
    /// Returns the reason with which a linked actor fails in turn. That reason holds the `Exit` of the first actor that
    /// failed. It is not wrapped again at each link, because a long chain would overflow the stack when displayed or
    /// dropped.
    pub(crate) fn propagate(self) -> StopReason {
        match &self.reason {
            StopReason::Failed(fault) if fault.0.is::<Self>() => self.reason,
            _ => StopReason::failed(self),
        }
    }
}
