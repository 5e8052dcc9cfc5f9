//! A bus as a `tower::Service`.

use std::task::{Context, Poll};

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::BoxFuture;

use super::bus::Bus;
use super::request::RefusalOf;
use crate::engine::wiring::{CommandBus, HandledBy};
use crate::{CommandError, CommandId, IdOf, Receipt, Stored};

/// The request of a bus that is used as a `tower::Service`: a command and the id that it goes to.
///
/// ```
/// # use book::*;
/// let request = bombay::Addressed::new(Barcode(7), Shelve).id("delivery 12").principal("desk 2");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Addressed<Id, C> {
    to: Id,
    command: C,
    id: Option<CommandId>,
    principal: Option<String>,
}

impl<Id, C> Addressed<Id, C> {
    /// A request to send `command` to the instance `to` of its target, as [`Bus::ask`] does.
    pub fn new(to: Id, command: C) -> Self {
        Self { to, command, id: None, principal: None }
    }

    /// Sets the command's id, as [`Request::id`](crate::Request::id) does. Set it if a tower layer retries requests, or
    /// a retry may take effect a second time.
    pub fn id(self, id: impl Into<CommandId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets on whose behalf the command is sent, as [`Request::principal`](crate::Request::principal) does.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }
}

/// The service is always ready, since only the request says which mailbox a command has to wait for.
impl<B: CommandBus, C: HandledBy<B> + Stored + MaybeSend> tower_service::Service<Addressed<IdOf<C::Target>, C>>
    for Bus<B>
{
    type Response = Receipt;
    type Error = CommandError<C, RefusalOf<B, C>>;
    type Future = BoxFuture<'static, Result<Receipt, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Addressed { to, command, id, principal }: Addressed<IdOf<C::Target>, C>) -> Self::Future {
        let bus = self.clone();
        Box::pin(async move {
            let mut request = bus.ask(&to, command);
            if let Some(id) = id {
                request = request.id(id);
            }
            if let Some(principal) = principal {
                request = request.principal(principal);
            }
            request.await
        })
    }
}
