//! The builder of a service: it records what is exposed. `start` turns that into routes once the bus is open.

use std::any::TypeId;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use super::UploadLimits;
use super::auth::caller::TenantOf;
use super::auth::caller::{DynAuthenticator, Rights};
use super::budget::limits::Settings;
use super::graphql::accumulator::Streamed;
use super::graphql::actions::{Action, Actions};
use super::graphql::events::{EventReader, Events};
use super::graphql::instance_watch::InstanceAccess;
use super::graphql::mapping::TypeMapping;
use super::graphql::mutation::{self, Mutation};
use super::graphql::query::{self, Query};
use super::graphql::schema::{self, Offered};
use super::graphql::view::View;
use super::graphql::workflow::{self, Workflow};
use super::http::Reach;
use super::live::view::LiveView;
use super::start::{ServiceParts, SetupStep};
use super::{Authenticator, Principal, Scope, ViewOptions};
use crate::Key;
use crate::accumulators::Accumulator;
use crate::bus::stream::StreamKind;
use crate::domain::form::RefusalForm;
use crate::wiring::{AnsweredBy, CommandBus, HandledBy, HostedBy, KeptBy, RunBy, Wiring};
use crate::{Aggregate, Bus, Error, IdOf, Stored, Target, Transaction};

const YEAR: Duration = Duration::from_hours(365 * 24);

/// A builder for a GraphQL service over the bus `B`. It lists the commands and projections that clients can reach, and
/// the scope that a client needs for each.
///
/// ```no_run
/// # use book::*;
/// use bombay::service::{Jwt, Scope, Service};
///
/// const DESK: Scope = Scope::new("desk");
/// const OPERATOR: Scope = Scope::new("operator");
///
/// fn main() -> std::process::ExitCode {
///     Service::new("library", Jwt::secret_from_env("LIBRARY_SECRET"))
///         .mutation::<Lend>("lend", DESK)
///         .view::<Member>("members", DESK)
///         .console(OPERATOR)
///         .main(Library::open)
/// }
/// ```
#[must_use]
pub struct Service<B: CommandBus> {
    pub(super) name: String,
    pub(super) authenticator: Box<dyn DynAuthenticator>,
    pub(super) offered: Offered,
    /// The part of each builder call that has to wait until the bus is open.
    pub(super) steps: Vec<SetupStep<B>>,
    pub(super) tenant_of: Option<TenantOf>,
    pub(super) console: Option<(Scope, Reach)>,
    pub(super) console_personal: Option<Scope>,
    pub(super) has_idempotency_keys_by_principal: bool,
    pub(super) origins: Vec<String>,
    pub(super) session_age: Duration,
    pub(super) reauthenticate_every: Duration,
    pub(super) limits: Settings,
    /// Each scope that has been named, as often as it has.
    pub(super) scopes: Vec<Scope>,
    /// The service that is to confirm the manifest.
    pub(super) identity_service: Option<String>,
    /// The slices that have been added.
    pub(super) slices: Vec<TypeId>,
}

impl<B: CommandBus> Service<B> {
    /// A service that exposes nothing yet. `name`, in capitals, is the prefix of the service's environment variables.
    ///
    /// See [`Service`] for an example.
    pub fn new(name: impl Into<String>, authenticator: impl Authenticator) -> Self {
        Self {
            name: name.into(),
            authenticator: Box::new(authenticator),
            offered: Offered::default(),
            steps: Vec::new(),
            tenant_of: None,
            console: None,
            console_personal: None,
            has_idempotency_keys_by_principal: false,
            origins: Vec::new(),
            session_age: Duration::from_hours(1),
            reauthenticate_every: Duration::from_secs(30),
            limits: Settings::default(),
            scopes: Vec::new(),
            identity_service: None,
            slices: Vec::new(),
        }
    }

    fn on_start(mut self, step: impl FnOnce(&mut ServiceParts<B>) + Send + 'static) -> Self {
        self.steps.push(Box::new(step));
        self
    }

    /// Gives the service [tenants](Bus::tenant). `tenant_of` returns the name of a principal's tenant, from what the
    /// authenticator has found out about the principal.
    ///
    /// All that a principal sends and reads then stays within its tenant, and a principal without one is refused. The
    /// exceptions have `across_tenants` in their names.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const OPERATOR: Scope = Scope::new("operator");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .tenant(|who| who.fact("branch"))
    ///     .view::<Member>("members", DESK)
    ///     .console_across_tenants(OPERATOR);
    /// ```
    pub fn tenant(self, tenant_of: impl Fn(&Principal) -> Option<&str> + Send + Sync + 'static) -> Self {
        Self { tenant_of: Some(Box::new(tenant_of)), ..self }
    }

    /// Offers the command `C` as the mutation `name`, to principals with `scope`.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .mutation::<Lend>("lend", DESK)
    ///     // Members may borrow only for themselves.
    ///     .mutation_if::<Lend>("borrow", READ, |who, _book, lend| lend.member == who.id())
    ///     .refusals_as_data();
    /// assert!(service.sdl()?.contains("lend("));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn mutation<C: HandledBy<B> + Stored + Send>(self, name: &str, scope: Scope) -> Self {
        self.mutation_if::<C>(name, scope, |_, _, _| true)
    }

    /// As [`mutation`](Self::mutation), but a command is sent only if `allows` returns true for the principal, the
    /// target's id and the command.
    ///
    /// See [`mutation`](Self::mutation) for an example.
    pub fn mutation_if<C: HandledBy<B> + Stored + Send>(
        self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<C::Target>, &C) -> bool + Send + Sync + 'static,
    ) -> Self {
        let mutation = name.to_owned();
        self.mutation_with::<C>(name, scope, move |principal, id, command| match allows(principal, id, &command) {
            true => Ok(command),
            false => Err(Error::Denied(format!("{} may not send this `{mutation}`", principal.id()))),
        })
    }

    /// As [`mutation`](Self::mutation), but `prepare` can change the client's command before it is sent, for example to
    /// set the subject of its personal values and files. Like the `build` of a [`transaction`](Self::transaction),
    /// `prepare` may fail, and must always return the same command for the same input.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service.mutation_with::<Lend>("lend", DESK, |_who, _book, lend| {
    ///     Ok(Lend { member: lend.member.to_lowercase() })
    /// });
    /// ```
    pub fn mutation_with<C: HandledBy<B> + Stored + Send>(
        mut self,
        name: &str,
        scope: Scope,
        prepare: impl Fn(&Principal, &IdOf<C::Target>, C) -> Result<C, Error> + Send + Sync + 'static,
    ) -> Self {
        let mutation =
            Mutation { name: name.into(), scope, input: TypeMapping::of::<C>(name), target: Some(C::Target::NAME) };
        self.scopes.push(scope);
        self.offered.mutations.push(mutation.clone());
        self.offered.refusals.insert(C::Target::NAME, RefusalForm::of::<<C::Target as Target>::Refusal>());
        self.gated_by::<C>(name)
            .on_start(|parts| parts.mutations.push((mutation, mutation::sender(parts.bus.clone(), prepare))))
    }

    /// Offers a mutation of the application's own, to principals with `scope`. `build` turns its input into any commands
    /// to aggregates, which are sent in one commit, on the principal's behalf and under the client's idempotency key.
    ///
    /// `build` may fail with [`Error::Invalid`], [`Error::Denied`] or [`Error::NotFound`]. For one input it must always
    /// make the same commands, or a client's retry would count as a reuse of its key.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Swap { returned: Barcode, taken: Barcode, member: String }
    ///
    /// let service = service
    ///     .transaction("swap", DESK, |_who, Swap { returned, taken, member }, transaction| {
    ///         Ok(transaction.ask(&returned, Return).ask(&taken, Lend { member }))
    ///     })
    ///     .actions::<Book>("bookActions", DESK)
    ///     .list_as_action::<Return>("swap");
    /// assert!(service.sdl()?.contains("swap("));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn transaction<I: Stored>(
        mut self,
        name: &str,
        scope: Scope,
        build: impl for<'a> Fn(&Principal, I, Transaction<'a, B>) -> Result<Transaction<'a, B>, Error>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let mutation = Mutation { name: name.into(), scope, input: TypeMapping::of::<I>(name), target: None };
        self.scopes.push(scope);
        self.offered.mutations.push(mutation.clone());
        let to_aggregates =
            Wiring::<B>::plan().signatures.into_iter().filter(|route| route.kind == StreamKind::Aggregate);
        self.offered.refusals.extend(to_aggregates.map(|route| (route.target, route.refusal)));
        self.on_start(|parts| parts.mutations.push((mutation, mutation::transaction_sender(parts.bus.clone(), build))))
    }

    /// Offers a mutation that [forgets](Bus::forget) a person, to principals with `scope`. `subject_of` finds the subject
    /// for its input, and may fail as the `build` of a [`transaction`](Self::transaction) may.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const OPERATOR: Scope = Scope::new("operator");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Forget { member: String }
    ///
    /// let service = service.forget_mutation("forgetMember", OPERATOR, |_who, Forget { member }| Ok(member));
    /// ```
    #[cfg(feature = "personal")]
    pub fn forget_mutation<I: Stored>(
        mut self,
        name: &str,
        scope: Scope,
        subject_of: impl Fn(&Principal, I) -> Result<String, Error> + Send + Sync + 'static,
    ) -> Self {
        let mutation = Mutation { name: name.into(), scope, input: TypeMapping::of::<I>(name), target: None };
        self.scopes.push(scope);
        self.offered.mutations.push(mutation.clone());
        self.on_start(|parts| {
            parts.mutations.push((mutation, mutation::forgetting_sender(parts.bus.clone(), subject_of)))
        })
    }

    /// Makes every mutation of a command or a transaction return `{ receipt, refusal }`, in which the refusal is typed.
    /// By default a mutation returns its receipt, and a refusal is an error with the refusal's fields in its
    /// `extensions`.
    ///
    /// See [`mutation`](Self::mutation) for an example.
    pub fn refusals_as_data(mut self) -> Self {
        self.offered.has_outcomes = true;
        self
    }

    /// Keeps the idempotency keys of mutations apart by principal, so that nobody can use up another's key or learn its
    /// answer. A key that was sent before this was turned on is not recognised after. An application's own route gets
    /// the same with [`Principal::command_id`].
    pub fn idempotency_keys_by_principal(self) -> Self {
        Self { has_idempotency_keys_by_principal: true, ..self }
    }

    /// Offers an aggregate's `#[query]` as the query `name`, to principals with `scope`. Its answer reflects every
    /// command that has been acknowledged.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # use bombay::{Stored, wiring::{AnsweredBy, CommandBus}};
    /// # fn offer<B: CommandBus, Borrower: AnsweredBy<B, Answer: Stored> + Stored + Send>(service: Service<B>) {
    /// let service = service
    ///     .query::<Borrower>("borrower", DESK)
    ///     .query_if::<Borrower>("borrowerForStaff", READ, |who, _book, _query| who.fact("role") == Some("staff"));
    /// # }
    /// ```
    pub fn query<Q: AnsweredBy<B, Answer: Stored> + Stored + Send>(self, name: &str, scope: Scope) -> Self {
        self.query_if::<Q>(name, scope, |_, _, _| true)
    }

    /// As [`query`](Self::query), but it is answered only if `allows` returns true for the principal, the instance's id
    /// and the query.
    ///
    /// See [`query`](Self::query) for an example.
    pub fn query_if<Q: AnsweredBy<B, Answer: Stored> + Stored + Send>(
        mut self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<Q::Target>, &Q) -> bool + Send + Sync + 'static,
    ) -> Self {
        let (input, output) = (TypeMapping::of::<Q>(name), Arc::new(TypeMapping::of::<Q::Answer>(name)));
        self.scopes.push(scope);
        self.offered.queries.push(Query { name: name.into(), scope, input, output });
        self.on_start(|parts| parts.queries.push(query::asker(parts.bus.clone(), allows)))
    }

    /// Tells principals with `scope` which mutations an instance of `A` allows them, and why not, as a query and as a
    /// subscription, both called `name`. The answer comes from the mutations' scopes and the commands' `#[gate]`s.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .mutation::<Lend>("lend", DESK)
    ///     .actions::<Book>("bookActions", DESK)
    ///     .actions_if::<Book>("openShelfActions", READ, |_who, book| book.0 < 1000);
    /// assert!(service.sdl()?.contains("bookActions("));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn actions<A: HostedBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.actions_if::<A>(name, scope, |_, _| true)
    }

    /// As [`actions`](Self::actions), but a principal can ask about an instance only if `allows` returns true for its id.
    ///
    /// See [`actions`](Self::actions) for an example.
    pub fn actions_if<A: HostedBy<B>>(
        mut self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<A>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.scopes.push(scope);
        self.offered.actions.push(Actions::new::<A>(InstanceAccess::new::<A>(name, scope, allows)));
        self
    }

    /// Lists the [`transaction`](Self::transaction) `mutation` among the [`actions`](Self::actions) of `C`'s aggregate,
    /// where it is allowed if `C` is.
    ///
    /// See [`transaction`](Self::transaction) for an example.
    pub fn list_as_action<C: HandledBy<B, Target: Aggregate> + 'static>(self, mutation: &str) -> Self {
        self.gated_by::<C>(mutation)
    }

    fn gated_by<C: HandledBy<B> + 'static>(mut self, mutation: &str) -> Self {
        self.offered.gated.push(Action {
            mutation: mutation.into(),
            target: C::Target::NAME,
            command: TypeId::of::<C>(),
        });
        self
    }

    /// Offers the workflow `W` to principals with `scope`, as a mutation that starts an instance and a query that finds
    /// one, both called `name`. Selecting the field `result` of either waits for the instance's end.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Delivered;
    /// # #[bombay::workflow(name = "purchase", sends(Book: [Shelve]), signals(Delivered))]
    /// # async fn purchase(flow: Flow<Purchase>, book: Barcode, price: u32) -> Result<u32, Failed> {
    /// #     flow.signal::<Delivered>().await?; flow.ask(&book, Shelve).await?; Ok(price) }
    /// # use bombay::workflow::{Failed, Flow};
    /// # #[bombay::command_bus(routes(Book: [Shelve]), workflows(Purchase))] struct Library;
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # fn main() -> Result<(), bombay::Error> {
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .workflow::<Purchase>("purchase", DESK)
    ///     .workflow_query_if::<Purchase>("purchaseStatus", READ, |_who, book| book.0 < 1000);
    /// assert!(service.sdl()?.contains("purchaseStatus("));
    /// # Ok(()) }
    /// ```
    pub fn workflow<W: RunBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.workflow_if::<W>(name, scope, |_, _| true)
    }

    /// As [`workflow`](Self::workflow), but a principal can start or find an instance only if `allows` returns true for
    /// its key.
    ///
    /// See [`workflow`](Self::workflow) for an example.
    pub fn workflow_if<W: RunBy<B>>(
        self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &W::Key) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.offer_workflow::<W>(name, scope, Some(TypeMapping::of::<W::Input>(name)), allows)
    }

    /// As [`workflow`](Self::workflow), without the mutation: for a workflow that clients may await and not start.
    ///
    /// See [`workflow`](Self::workflow) for an example.
    pub fn workflow_query<W: RunBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.workflow_query_if::<W>(name, scope, |_, _| true)
    }

    /// As [`workflow_if`](Self::workflow_if), without the mutation.
    ///
    /// See [`workflow`](Self::workflow) for an example.
    pub fn workflow_query_if<W: RunBy<B>>(
        self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &W::Key) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.offer_workflow::<W>(name, scope, None, allows)
    }

    fn offer_workflow<W: RunBy<B>>(
        mut self,
        name: &str,
        scope: Scope,
        input: Option<TypeMapping>,
        allows: impl Fn(&Principal, &W::Key) -> bool + Send + Sync + 'static,
    ) -> Self {
        let output = Arc::new(TypeMapping::of::<W::Output>(name));
        self.scopes.push(scope);
        self.offered.workflows.push(Workflow { name: name.into(), scope, input, output });
        self.on_start(|parts| parts.workflows.push(workflow::runner::<B, W>(parts.bus.clone(), allows)))
    }

    /// Offers every row of the projection `P` to principals with `scope`, as a query and as a subscription (a live
    /// view), both called `name`.
    ///
    /// See [`Service`] for an example.
    pub fn view<P: KeptBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.view_with(name, scope, ViewOptions::<P>::default())
    }

    /// As [`view`](Self::view), but `options` decides what each principal sees.
    ///
    /// See [`ViewOptions`] for an example.
    pub fn view_with<P: KeptBy<B>, C: Clone + Eq + Hash + Send + Sync + 'static, V: Stored>(
        self,
        name: &str,
        scope: Scope,
        options: ViewOptions<P, C, V>,
    ) -> Self {
        self.offer_rows(View::new::<P, V>(name, scope, false, options.outline.clone()), options)
    }

    /// Offers every row of the projection `P` to principals with `scope`, page by page, as a query and as a subscription,
    /// both called `name`. Unlike a [`view`](Self::view), a list uses the projection's indexes: clients can filter by
    /// ranges, sort, search and count.
    ///
    /// See [`list_with`](Self::list_with) for an example.
    pub fn list<P: KeptBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.list_with(name, scope, ViewOptions::<P>::default())
    }

    /// As [`list`](Self::list), but `options` decides what each principal sees, and which other lists a row leads to.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let own = ViewOptions::<Member>::default().keys(|who| Keys::only([who.id().to_owned()]));
    /// let service = service.list::<Member>("members", DESK).list_with("myLoans", READ, own);
    /// assert!(service.sdl()?.contains("myLoans("));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn list_with<P: KeptBy<B>, C: Clone + Eq + Hash + Send + Sync + 'static, V: Stored>(
        self,
        name: &str,
        scope: Scope,
        options: ViewOptions<P, C, V>,
    ) -> Self {
        self.offer_rows(View::new::<P, V>(name, scope, true, options.outline.clone()), options)
    }

    fn offer_rows<P: KeptBy<B>, C: Clone + Eq + Hash + Send + Sync + 'static, V: Stored>(
        mut self,
        view: View,
        options: ViewOptions<P, C, V>,
    ) -> Self {
        let view = Arc::new(view);
        self.scopes.push(view.scope);
        self.offered.views.push(view.clone());
        self.on_start(|parts| {
            let feeds = parts.feeds::<P>();
            parts.views.push(LiveView::new(view, options, feeds));
        })
    }

    /// Offers the events of each instance of `A` to principals with `scope`, as the subscription `name`. It sends every
    /// event from a version on, with all its fields, where a live view sends only the latest state.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .events::<Book>("bookEvents", DESK)
    ///     .events_if::<Book>("openShelfEvents", READ, |_who, book| book.0 < 1000);
    /// assert!(service.sdl()?.contains("bookEvents("));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn events<A: HostedBy<B>>(self, name: &str, scope: Scope) -> Self {
        self.events_if::<A>(name, scope, |_, _| true)
    }

    /// As [`events`](Self::events), but a principal gets an instance's events only while `allows` returns true for its id.
    ///
    /// See [`events`](Self::events) for an example.
    pub fn events_if<A: HostedBy<B>>(
        mut self,
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<A>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let event = Arc::new(TypeMapping::of::<nexus::EventOf<A>>(name));
        self.scopes.push(scope);
        self.offered
            .events
            .push(Events { access: InstanceAccess::new::<A>(name, scope, allows), event: event.clone() });
        self.on_start(|parts| parts.events.push(EventReader::new::<B, A>(parts.bus.clone(), event)))
    }

    /// Offers the text of an accumulator, such as `Loan::LETTER`, to principals with `scope`, as the subscription
    /// `name`. It sends all chunks so far, then each as it comes, and ends with the seal.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Publish(String);
    /// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum ReviewEvent { Published(String) }
    /// # #[derive(Debug, Default)] struct Review;
    /// # #[bombay::aggregate(name = "review", id = Barcode, event = ReviewEvent, always_exists)]
    /// # impl Review {
    /// #     #[accumulator] fn text(_: Barcode, all: bombay::accumulators::Sealed) -> Publish { Publish(all.text) }
    /// #     #[command] fn publish(&self, Publish(text): Publish) -> ReviewEvent { ReviewEvent::Published(text) }
    /// #     #[apply] fn apply(&mut self, _: &ReviewEvent) {}
    /// # }
    /// # #[bombay::command_bus(routes(Review: [Publish]))] struct Library;
    /// # const READ: Scope = Scope::new("read");
    /// # fn main() -> Result<(), bombay::Error> {
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service.accumulator("review", READ, Review::TEXT);
    /// assert!(service.sdl()?.contains("review("));
    /// # Ok(()) }
    /// ```
    pub fn accumulator<A: HostedBy<B>, K: Key>(self, name: &str, scope: Scope, accumulator: Accumulator<A, K>) -> Self {
        self.accumulator_if(name, scope, accumulator, |_, _| true)
    }

    /// As [`accumulator`](Self::accumulator), but a principal gets the chunks only while `allows` returns true for
    /// their key.
    ///
    /// See [`accumulator`](Self::accumulator) for an example.
    pub fn accumulator_if<A: HostedBy<B>, K: Key>(
        mut self,
        name: &str,
        scope: Scope,
        accumulator: Accumulator<A, K>,
        allows: impl Fn(&Principal, &K) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.scopes.push(scope);
        self.offered.accumulators.push(Streamed::new(name, scope, accumulator, allows));
        self
    }

    /// Keeps principals' rights in the projection `P`, whose key is a principal's id. After each authentication,
    /// `amend` gets the principal and its row, if there is one, and returns the principal to use, for example with more
    /// or fewer scopes.
    ///
    /// When a principal's row changes, the new rights apply to its open subscriptions at once. Nobody is let in while
    /// `P` is being rebuilt, and a principal whose id is not a valid key of `P` is always rejected. If this method is
    /// called several times, the `amend` functions run in the order of the calls.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service.rights::<Member>(|who, member| match member {
    ///     Some(member) if member.overdue >= 3 => who.without_scope("borrow"),
    ///     _ => who,
    /// });
    /// ```
    pub fn rights<P: KeptBy<B>>(
        self,
        amend: impl Fn(Principal, Option<P>) -> Principal + Send + Sync + 'static,
    ) -> Self {
        self.on_start(|parts| {
            let feeds = parts.feeds::<P>();
            parts.rights.push(Rights::new(feeds, amend));
        })
    }

    /// Serves the operators' console at `/console`, to principals with `scope`. It shows every stored event,
    /// without its personal values.
    ///
    /// See [`Service`] for an example.
    pub fn console(self, scope: Scope) -> Self {
        Self { console: Some((scope, Reach::OwnTenant)), ..self.declare_scope(scope) }
    }

    /// The [`console`](Self::console) of a service with tenants. Principals with `scope` see the events of all tenants.
    ///
    /// See [`tenant`](Self::tenant) for an example.
    pub fn console_across_tenants(self, scope: Scope) -> Self {
        Self { console: Some((scope, Reach::AllTenants)), ..self.declare_scope(scope) }
    }

    /// Lets the console show [personal values](crate::Personal) to those of its operators who have `scope` too.
    #[cfg(feature = "personal")]
    pub fn console_personal(self, scope: Scope) -> Self {
        Self { console_personal: Some(scope), ..self.declare_scope(scope) }
    }

    /// Adds the application's own routes, for principals with `scope`. A handler can take the [`Principal`], and can
    /// return an [`Error`] or a [`CommandError`](crate::CommandError), which the client gets with the same codes as in
    /// GraphQL.
    ///
    /// In a service with tenants, a principal needs one, and the bus refuses every call until [`Bus::tenant_of`] has
    /// named it.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// use bombay::service::axum::{Router, extract::Path, routing::post};
    ///
    /// let service = service.routes(DESK, |bus| {
    ///     let shelve = move |who: Principal, Path(book): Path<u32>| async move {
    ///         bus.tenant_of(&who).ask(&Barcode(book), Shelve).on_behalf_of(&who).await.map(drop)
    ///     };
    ///     Router::new().route("/books/{book}", post(shelve))
    /// });
    /// ```
    pub fn routes(self, scope: Scope, routes: impl FnOnce(Bus<B>) -> Router + Send + 'static) -> Self {
        self.declare_scope(scope)
            .on_start(move |parts| parts.routes.push((Some((scope, Reach::OwnTenant)), routes(parts.bus.clone()))))
    }

    /// Like [`routes`](Self::routes), for operators: a principal needs no tenant, and the bus can reach every tenant.
    ///
    /// See [`routes`](Self::routes) for an example.
    pub fn routes_across_tenants(self, scope: Scope, routes: impl FnOnce(Bus<B>) -> Router + Send + 'static) -> Self {
        self.declare_scope(scope).on_start(move |parts| {
            parts.routes.push((Some((scope, Reach::AllTenants)), routes(parts.whole_bus.clone())))
        })
    }

    /// Like [`routes`](Self::routes), but the routes need no scope. A request is authenticated only if its handler
    /// takes a [`Principal`].
    ///
    /// See [`routes`](Self::routes) for an example.
    pub fn public_routes(self, routes: impl FnOnce(Bus<B>) -> Router + Send + 'static) -> Self {
        self.on_start(|parts| parts.routes.push((None, routes(parts.bus.clone()))))
    }

    /// Lets the pages of another origin, such as `https://desk.bank.example`, call the service from a browser, with their
    /// users' cookies. `*` lets every page call it, without cookies. By default only pages of the service's own origin can.
    /// The flag `--cors-origin` adds to these. The console is never opened to other origins.
    ///
    /// See [`session_age`](Self::session_age) for an example.
    pub fn cors_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Sets how long a connection's subscriptions may last, counted from when the connection opens. After that the
    /// service completes them, and the client must subscribe again. The default is an hour.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// # use std::time::Duration;
    /// let service = service
    ///     .cors_origin("https://desk.library.example")
    ///     .session_age(Duration::from_hours(8))
    ///     .reauthenticate_every(Duration::from_secs(10));
    /// ```
    pub fn session_age(self, age: Duration) -> Self {
        Self { session_age: age.min(YEAR), ..self }
    }

    /// How often the credentials of an open subscription are authenticated again; 30 seconds by default.
    ///
    /// See [`session_age`](Self::session_age) for an example.
    pub fn reauthenticate_every(self, period: Duration) -> Self {
        Self { reauthenticate_every: period.clamp(Duration::from_millis(10), YEAR), ..self }
    }

    /// Sets the memory, in bytes, that the process should stay within. The limits on requests, answers, live views and
    /// connections scale with it. The default is what the process is allowed by its control group, its resource limits
    /// and the machine, but at most 4 GiB.
    ///
    /// Set it lower if the application needs much memory of its own, or runs several services in one process.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service
    ///     .memory_limit(512 << 20)
    ///     .max_subscriptions(100)
    ///     .upload_limits(UploadLimits::default().files(1));
    /// ```
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.limits.memory = Some(bytes);
        self
    }

    /// Sets how many subscriptions, and how many WebSockets, one principal may have open. All principals together may have
    /// half as many again. The default is 10,000 with a [`memory_limit`](Self::memory_limit) of 4 GiB, and scales with it.
    ///
    /// See [`memory_limit`](Self::memory_limit) for an example.
    pub fn max_subscriptions(mut self, count: usize) -> Self {
        self.limits.subscriptions = Some(count);
        self
    }

    /// Sets the limits on multipart requests, and on how many uploads run at once.
    ///
    /// See [`memory_limit`](Self::memory_limit) for an example.
    pub fn upload_limits(mut self, limits: UploadLimits) -> Self {
        self.limits.uploads = limits;
        self
    }

    /// The GraphQL schema as SDL text. Fails if a name is not valid in GraphQL, or occurs twice.
    ///
    /// See [`mutation`](Self::mutation) for an example.
    pub fn sdl(&self) -> Result<String, Error> {
        schema::sdl(&self.offered)
    }

    /// All routes of the service, to serve or to mount in a larger application.
    ///
    /// Open subscriptions keep their connections alive until the bus shuts down. To stop gracefully, shut the bus down
    /// first, and only then wait for the server's connections to close.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// # let library = Library::open(bombay::Options::new(bombay::Store::memory())).await?;
    /// let routes = service.view::<Member>("members", DESK).router(&library)?;
    /// let application = axum::Router::<()>::new().nest("/library", routes);
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If it is called outside a tokio runtime.
    pub fn router(self, bus: &Bus<B>) -> Result<Router, Error> {
        let checked = self.check()?;
        self.start(checked, bus).map(|(router, ..)| router)
    }
}

impl<B: CommandBus> fmt::Debug for Service<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("name", &self.name).finish_non_exhaustive()
    }
}
