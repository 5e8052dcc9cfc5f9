//! A bus as a `tower::Service`.

use std::task::{Context, Poll};

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::BoxFuture;

use super::bus::Bus;
use super::request::RefusalOf;
use crate::engine::wiring::{CommandBus, HandledBy};
use crate::{CommandError, CommandId, IdOf, Receipt, Stored};

/// The request of a bus that is used as a `tower::Service`: a command and the id that it goes to.
#[derive(Clone, Debug)]
#[must_use]
pub struct Addressed<Id, C> {
    to: Id,
    command: C,
    id: Option<CommandId>,
    principal: Option<String>,
}

impl<Id, C> Addressed<Id, C> {
    /// The arguments of [`Bus::ask`].
    pub fn new(to: Id, command: C) -> Self {
        Self { to, command, id: None, principal: None }
    }

    /// As [`Request::id`](crate::Request::id). A retrying layer needs it.
    pub fn id(self, id: impl Into<CommandId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// As [`Request::principal`](crate::Request::principal).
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
