//! Sends a client every event of one aggregate instance, from a version on.

use std::collections::VecDeque;
use std::sync::Arc;

use async_graphql::dynamic::{
    FieldValue, InputValue, Object, ResolverContext, SubscriptionField, SubscriptionFieldFuture, TypeRef,
};
use bombay_runtime::platform::BoxFuture;
use futures_util::stream;
use heck::ToUpperCamelCase;
use nexus::EventOf;
use serde_json::{Value, json};

use super::answer::Answer;
use super::instance_watch::{InstanceAccess, InstanceWatch};
use super::mapping::{TypeMapping, long};
use super::mutation::parse_id;
use super::subscription::{Messenger, Outgoing};
use super::types::{Direction, LONG, Types, plain_field};
use super::variables::argument;
use super::{Operation, id_text};
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::budget::cpu::{heavy, in_task};
use crate::service::budget::{Reservation, Resource};
use crate::service::problem::{Code, Problem};
use crate::wiring::{CommandBus, HostedBy};
use crate::{Aggregate, Bus, Error, Recorded, Version};

/// How many events are read at once. Their messages wait in memory until the client takes them.
const PAGE: usize = 32;

/// The field that gives the events of one aggregate.
#[derive(Clone)]
pub(in crate::service) struct Events {
    pub(in crate::service) access: InstanceAccess,
    pub(in crate::service) event: Arc<TypeMapping>,
}

struct ShownEvent {
    version: Version,
    /// Its logical time. Unlike its position, that stays the same when its tenant moves.
    hlc: u64,
    value: Value,
}

/// Reads up to a page of the events of the instance with an id, after a version.
pub(in crate::service) struct EventReader(Box<ReadEvents>);

type ReadEvents = dyn Fn(&Principal, &str, Version) -> BoxFuture<'static, Result<Vec<ShownEvent>, Error>> + Send + Sync;

impl EventReader {
    pub(in crate::service) fn new<B: CommandBus, A: HostedBy<B>>(bus: Bus<B>, mapping: Arc<TypeMapping>) -> Arc<Self> {
        Arc::new(Self(Box::new(move |principal, id, after| {
            let (bus, mapping, id) = (bus.tenant_of(principal), mapping.clone(), parse_id::<A>(id));
            Box::pin(async move {
                let events = in_task(async move { bus.history::<A>(&id?).after(after).limit(PAGE).await }).await?;
                let _heavy = heavy(events.len() > PAGE / 4).await;
                events.iter().map(|recorded| show(recorded, &mapping)).collect()
            })
        })))
    }
}

fn show<A: Aggregate>(recorded: &Recorded<A>, mapping: &TypeMapping) -> Result<ShownEvent, Error> {
    let Recorded { version, position, event, .. } = recorded;
    let event =
        panic_to_error(|| mapping.show::<EventOf<A>>(event).map_err(|why| Error::Unreadable(why).at(*position)))?;
    let value = json!({ "version": long(version.get()), "position": long(position.get()), "time": recorded.time(), "event": event });
    Ok(ShownEvent { version: *version, hlc: recorded.metadata.hlc, value })
}

impl Events {
    pub(super) fn field(&self, index: usize, types: &mut Types) -> Result<SubscriptionField, Error> {
        let InstanceAccess { name, scope, .. } = &self.access;
        let ty = types.unique_name(&(name.to_upper_camel_case() + "Entry"));
        let entry = Object::new(&ty)
            .field(plain_field("version", TypeRef::named_nn(LONG)).description("Counts from 1 with no gap."))
            .field(plain_field("position", TypeRef::named_nn(LONG)))
            .field(plain_field("time", TypeRef::named_nn(TypeRef::STRING)))
            .field(plain_field("event", types.type_ref(&self.event, Direction::Out)?));
        types.all.push(entry.into());

        let access = self.access.clone();
        let field = SubscriptionField::new(name, TypeRef::named_nn(ty), move |context| {
            let access = access.clone();
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let session = Session::open(access, index, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(session.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        let after = InputValue::new("after", TypeRef::named(LONG)).description("Only the events after this version.");
        let about = format!("Each event of one instance, the stored ones first. Needs the scope `{scope}`.");
        Ok(field.description(about).argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID))).argument(after))
    }
}

struct Session {
    access: InstanceAccess,
    reader: Arc<EventReader>,
    id: String,
    watch: InstanceWatch,
    /// The version of the last event that has been read, and its logical time once one has been.
    last: (Version, Option<u64>),
    /// Whether the last read came to the end of the events.
    is_at_end: bool,
    waiting: VecDeque<Answer>,
    waiting_memory: Reservation,
}

impl Session {
    fn open(
        access: InstanceAccess,
        index: usize,
        operation: &Operation,
        context: &ResolverContext<'_>,
    ) -> Result<Self, Problem> {
        let id = argument(context, "id").map(id_text).unwrap_or_default();
        let stream = access.find(&operation.caller.principal, &id)?;
        let after =
            argument(context, "after").map(|after| TypeMapping::whole_number("after", "version", after)).transpose()?;
        Ok(Self {
            watch: InstanceWatch::open(Some(stream), 1, operation, context)?,
            reader: operation.executor.events[index].clone(),
            last: (Version::new(after.unwrap_or(0)), None),
            is_at_end: false,
            waiting: VecDeque::new(),
            waiting_memory: operation.account.reservation(Resource::Answers),
            access,
            id,
        })
    }

    fn events_after(&self, version: u64) -> impl Future<Output = Result<Vec<ShownEvent>, Error>> + use<> {
        let (account, reading) = (
            self.watch.outgoing.account().clone(),
            (self.reader.0)(self.watch.last_principal(), &self.id, Version::new(version)),
        );
        in_task(account.clone().run(async move { account.look_up(reading).await }))
    }

    /// Reads the last event again with the new ones. If that is another than before, the store has gone back.
    async fn read(&mut self) -> Result<(), Problem> {
        let (version, hlc) = (self.last.0.get(), self.last.1);
        let events = self.events_after(version - u64::from(hlc.is_some())).await;
        let events = events.map_err(|error| Problem::of(&self.access.name, error))?;
        let is_gone = match hlc {
            Some(_) => events.first().map(|first| first.hlc) != hlc,
            // The client has got the event at `after` on an earlier subscription.
            None => {
                events.is_empty() && version > 0 && self.events_after(version - 1).await.is_ok_and(|all| all.is_empty())
            }
        };
        if is_gone {
            return Err(
                Code::Rewound.because("there is no such event now, as after the store has gone back; begin again")
            );
        }
        self.is_at_end = events.len() < PAGE;
        for ShownEvent { version, hlc, value } in &events[hlc.is_some().into()..] {
            let message = self.watch.outgoing.value(value)?;
            self.waiting_memory.grow(message.len())?;
            self.waiting.push_back(message);
            self.last = (*version, Some(*hlc));
        }
        Ok(())
    }
}

impl Messenger for Session {
    fn outgoing(&self) -> &Outgoing {
        &self.watch.outgoing
    }

    async fn next(&mut self) -> Result<Option<Answer>, Problem> {
        while !self.watch.end.is_reached() {
            self.access.find(&self.watch.principal().await?, &self.id)?;
            if let Some(message) = self.waiting.pop_front() {
                self.waiting_memory.resize(self.waiting_memory.amount() - message.len())?;
                return Ok(Some(message));
            } else if std::mem::take(&mut self.is_at_end) {
                self.watch.until_news().await;
            } else if let Err(problem) = self.read().await
                && !self.watch.end.is_reached()
            {
                return Err(problem);
            }
        }
        Ok(None)
    }
}
