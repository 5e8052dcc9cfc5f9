//! This service's connection to the other services, and the calls that it makes to them.

use std::time::Duration;

use bombay_runtime::platform::Shared;
use serde::de::DeserializeOwned;

use super::envelope::{Answer, TIMED_OUT};
use super::link::{Connect, Link};
use crate::Error;
use crate::bus::stream::check_name;
use crate::store::Access;

/// How long a service works on a call before it answers that it is not done.
pub(super) const WORK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a caller waits for an answer. It is longer than [`WORK_TIMEOUT`], so that a slow service can say so.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// A service's name, and how it reaches the others.
pub(crate) type Settings = (String, Shared<dyn Connect>);

pub(crate) struct ServiceNetwork {
    pub(crate) service: String,
    pub(super) link: Box<dyn Link>,
}

/// Where a service takes one kind of call.
#[derive(Clone, Copy)]
pub(super) enum Door {
    Inbox,
    Offers,
    Commands,
}

impl Door {
    /// A service's name has been checked, so its address holds no wildcard and no further `/`.
    pub(super) fn of(self, service: &str) -> String {
        let door = match self {
            Self::Inbox => "inbox",
            Self::Offers => "offers",
            Self::Commands => "commands",
        };
        format!("{door}/{service}")
    }
}

pub(super) struct Unanswered {
    pub(super) error: Error,
    /// Whether the other service has said that it was not done in time.
    pub(super) is_at_work: bool,
}

/// The error of what needs another service, on a bus that can reach none. `so` says what follows.
pub(super) fn no_network(so: &str) -> Error {
    Error::Wiring(format!("the bus was opened without `Options::integration` or `--integration-connect`, so {so}"))
}

impl ServiceNetwork {
    /// Connects to the network. Returns `None` if there are no settings, or if the bus is read-only.
    pub(crate) async fn open(settings: Option<Settings>, access: Access) -> Result<Option<Shared<Self>>, Error> {
        let Some((service, network)) = settings else { return Ok(None) };
        check_name(&service)?;
        if access == Access::ReadOnly {
            return Ok(None);
        }
        Ok(Some(Shared::new(Self { service, link: network.connect().await? })))
    }

    /// Sends one frame to `service`, and waits until that has acknowledged it.
    pub(super) async fn call<A: DeserializeOwned>(
        &self,
        to: (&str, Door),
        frame: Vec<u8>,
        limit: Duration,
    ) -> Result<A, Error> {
        self.try_call(to, frame, limit).await.map_err(|unanswered| unanswered.error)
    }

    pub(super) async fn try_call<A: DeserializeOwned>(
        &self,
        (service, door): (&str, Door),
        frame: Vec<u8>,
        limit: Duration,
    ) -> Result<A, Unanswered> {
        let address = door.of(service);
        let (cause, is_at_work) = match self.link.call(&address, frame, limit).await {
            Ok(reply) => match Answer::read(&reply) {
                Ok(Answer::Acknowledged(answer)) => return Ok(answer),
                Ok(Answer::Unacknowledged { code, text }) => (format!("{code:.64}: {text:.512}"), code == TIMED_OUT),
                Err(error) => (error.to_string(), false),
            },
            Err(cause) => (cause, false),
        };
        // The replica may be of an older release, or alive without its database.
        self.link.try_another(&address);
        let error = Error::Unavailable(format!("the service `{service}` has not acknowledged: {cause}"));
        Err(Unanswered { error, is_at_work })
    }
}
