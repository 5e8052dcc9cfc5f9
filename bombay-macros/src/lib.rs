//! The macros of Bombay. Use them through the `bombay` crate.

mod aggregate;
mod bus;
mod common;
mod effects;
mod event;
mod indexed;
mod key;
mod msg;
mod projection;
mod saga;
mod services;
#[cfg(test)]
mod tests;
mod workflow;

/// Makes an enum an actor's message type.
///
/// A variant whose fields take more than the size budget, 64 bytes by default, is boxed in the mailbox, and the other
/// variants are not. The handler still matches on the enum as written.
///
/// | on the enum | effect |
/// |---|---|
/// | `#[msg(budget = N)]` | the most bytes that a variant may take without being boxed; 64 by default |
/// | `#[msg(strict)]` | a variant over the budget is a compile error instead of being boxed |
/// | `#[msg(slot = N)]` | the most bytes that a queued message may take; by default the budget plus two enum tags |
/// | `#[msg(remote)]` | lets messages be sent to another process, with the feature `zenoh` |
/// | `#[msg(crate = path)]` | where to find `bombay`, if the dependency is renamed |
///
/// | on a variant | effect |
/// |---|---|
/// | `#[msg(boxed)]` | boxes the variant whatever its size |
/// | `#[msg(from)]` | converts its one field to and from the enum, for a `Recipient` or for queries |
/// | `#[msg(local)]` | in a remote enum, keeps the variant from being sent to or from another process |
///
/// In a remote enum, the type of each field and answer must implement `Serialize` and `Deserialize`, unless its variant
/// is marked `#[msg(local)]`.
///
/// The macro cannot measure a variant that mentions a generic parameter, so that variant is boxed only if it is marked
/// `#[msg(boxed)]`. Its size is checked by `cargo build`, and not by `cargo check`.
///
/// ```
/// #[derive(bombay::Msg)]
/// enum CounterMsg {
///     Add(u64),
///     Get(bombay::Reply<u64>),
///     Load([u8; 4096]), // Boxed in the mailbox, and still matched as written.
/// }
/// ```
#[proc_macro_derive(Msg, attributes(msg))]
pub fn derive_msg(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    msg::derive(input.into()).into()
}

/// Makes an enum the event type of an aggregate or saga. The enum must also implement `Debug`, `Serialize` and
/// `Deserialize`.
///
/// | on a variant | effect |
/// |---|---|
/// | `#[event(name = "..")]` | the name under which the event is stored; the variant's Rust name by default |
/// | `#[event(was = "..")]` | a former stored name, which is still read; may be repeated |
/// | `#[event(version = N, upcasts(from_v1, from_v2))]` | its version, and a function from each older one to the next |
/// | `#[event(ends)]` | the aggregate takes no more commands after this event |
///
/// On a field, `#[event(was = "..")]` gives a former name of the field, so that events stored under that name can still
/// be read. On the enum, `#[event(crate = path)]` says where to find a renamed `bombay`.
#[proc_macro_derive(Event, attributes(event))]
pub fn derive_event(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    event::derive(input.into()).into()
}

/// Declares indexes on the row of a projection, and makes a constant of the type `Index` for each.
///
/// ```
/// #[derive(bombay::Indexed, serde::Serialize, serde::Deserialize)]
/// #[index(queue = (officer, euros), by_tag = each(tags), by_word = words(applicant, purpose))]
/// struct Case {
///     officer: Option<String>,
///     euros: u32,
///     tags: Vec<String>,
///     applicant: String,
///     purpose: String,
/// }
///
/// let large = Case::QUEUE.under("ann").range(5_000..);
/// let found = Case::BY_WORD.search("new kit");
/// ```
///
/// An index has one to four parts, and rows are sorted by those and then by their key.
///
/// | part | gives a row |
/// |---|---|
/// | `field` | one entry; the field's type must be a `Key` |
/// | `each(field)` | an entry for each key in a `Vec`, a set or an `Option` |
/// | `words(field, ..)` | an entry for each word in these fields |
///
/// At most one part of an index is `each` or `words`. `#[index(crate = path)]` says where to find a renamed `bombay`.
#[proc_macro_derive(Indexed, attributes(index))]
pub fn derive_indexed(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    indexed::derive(input.into()).into()
}

/// Makes a struct with one field, or an enum without content, usable as an id or key.
///
/// The struct is stored as the same bytes as its field. A variant is stored as its number, from 0 to 255, and sorts by
/// that, so add new variants at the end or number them. Its text is its name in `UPPER_CASE`.
///
/// The type must also implement `Clone`, `Debug`, `PartialEq`, `Eq` and `Hash`. `#[key(crate = path)]` says where to
/// find a renamed `bombay`.
#[proc_macro_derive(Key, attributes(key))]
pub fn derive_key(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    key::derive(input.into()).into()
}

/// Makes the type of an `impl` block an aggregate. The type holds the aggregate's state, and must implement `Default`
/// and `Debug`.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the aggregate is stored |
/// | `id = Type` | the type of the id that identifies each instance |
/// | `event = Type` | its enum of events |
/// | `refusal = Type` | the error with which its handlers refuse a command; none by default |
/// | `snapshot = N` | enables snapshots; raise `N` when `apply` changes its meaning, to ignore the old snapshots |
/// | `always_exists` | every id starts from the default state, with no creating command |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// | method | role |
/// |---|---|
/// | `#[command(creates)] fn(command: C) -> ..` | handles a creating command, and returns the first events |
/// | `#[command] fn(&self, command: C) -> ..` | handles a command to an existing aggregate, and returns new events |
/// | `#[gate(C, ..)] fn(&self) -> Result<(), Refusal>` | may refuse these commands, and tells a client so beforehand |
/// | `#[unique(refusal = ..)] fn(&self) -> Option<&T>` | names a value that no other instance may hold meanwhile |
/// | `#[blobs(max_bytes = .., outcome = C)] fn(&self) -> &[Blob]` | lists the files that the instance holds |
/// | `#[accumulator] fn(key: K, sealed: Sealed) -> C` | turns streamed text into a command, once it is sealed |
/// | `#[purge] fn(&self) -> Result<(), Refusal>` | lets an instance that has ended be purged, and may refuse; with `after = Duration`, that happens at this age |
/// | `#[query] fn(&self, query: Q) -> T` | answers from the state |
/// | `#[apply] fn(&mut self, event: &Event)` | changes the state |
/// | `#[policy] fn(change: &Change<Self>) -> Result<(), Refusal>` | may refuse a command, given old and new state |
///
/// A command's handler returns `Event`, `Option<Event>`, `[Event; N]` or `Events<Event, N>`, alone or in a `Result`.
/// `#[command]` also takes `name = ".."` for the command's stored name, and `was = ".."` for a former one. If a type
/// alias hides the `N` of the return type from the macro, state it with `max_events = N`.
///
/// A handler, a gate and a policy may take `sender: &Sender` last. A `#[unique]` method may also return a key or a list
/// of keys, and makes a constant with its name in capitals. Its `refusal` may be a function that takes the value.
/// `with = Other::RULE` shares another method's values, and a new `version = N` has the stored instances checked again.
///
/// `#[blobs]` and `#[accumulator]` make such a constant too, and take `name = ".."` to keep their stored name through a
/// rename. `outcome` is a command `struct C(Blob)`, by which the aggregate hears how an upload has ended, and
/// `types = ["application/pdf", "image/*"]` limits the files' types. An accumulator's key is the aggregate's id, or a
/// tuple that starts with it. It takes `max_bytes = N`, and `abandon_after = DURATION` for how long a chunk may be
/// awaited.
///
/// ```
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize)]
/// struct Add(u32);
///
/// #[derive(bombay::Event, Debug, Serialize, Deserialize)]
/// enum TallyEvent { Added(u32) }
///
/// #[derive(Debug, Default)]
/// struct Tally(u32);
///
/// #[bombay::aggregate(name = "tally", id = String, event = TallyEvent, always_exists)]
/// impl Tally {
///     #[command]
///     fn add(&self, Add(count): Add) -> Option<TallyEvent> {
///         self.0.checked_add(count).map(|_| TallyEvent::Added(count))
///     }
///
///     #[apply]
///     fn apply(&mut self, TallyEvent::Added(count): &TallyEvent) {
///         self.0 += count;
///     }
/// }
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn aggregate(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    aggregate::attribute(&arguments.into(), item.into()).into()
}

/// Makes the type of an `impl` block a saga. The type holds the saga's state, and must implement `Default` and `Debug`.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the saga is stored |
/// | `key = Type` | the type of the key that identifies each instance |
/// | `event = Type` | its own enum of events |
/// | `sends(Target: [Command, ..], ..)` | the commands that it may send |
/// | `ordered_by_target` | a failing command holds back only later ones to the same target; `#[answered]` and `#[given_up]` imply it |
/// | `purge_after = Duration` | an instance is purged this long after it has finished |
/// | `error = Type` | the error with which its handlers fail; none by default |
/// | `snapshot = N` | enables snapshots; raise `N` when `apply` changes its meaning, to ignore the old snapshots |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// | method | role |
/// |---|---|
/// | `#[on(A)] fn(&self, event: &Recorded<A>) -> ..` | handles an event of the aggregate `A` |
/// | `#[deadline] fn(&self, due: &Due<D>) -> ..` | handles the deadline `D` when it falls due |
/// | `#[refused] fn(&self, refused: &Refused<T, C>) -> ..` | handles `T`'s refusal of the saga's command `C` |
/// | `#[answered] fn(&self, answer: &Answered<T, C, V>) -> ..` | handles the success of `C`, with the value `V` that an effect returns |
/// | `#[given_up] fn(&self, call: &GivenUp<T, C>) -> ..` | handles that `C` has run out of time or attempts |
/// | `#[apply] fn(&mut self, event: &Event)` | changes the state |
/// | `#[intent] fn(&self, key: &Key, event: &Event, next: &mut Intents<Self>)` | sends commands and sets deadlines |
///
/// An aggregate's event goes to the saga instance whose key is that aggregate's id, unless `#[on(A, correlate = f)]`
/// names a function from `&Recorded<A>` to a key or an `Option` of a key. `#[deadline]` takes `name = ".."` for the
/// deadline's stored name, and `was = ".."` for a former one. Handlers have the same return types as an aggregate's
/// command handlers, and also take `max_events`.
///
/// Without `key` and `event`, the saga is a pure reactor: it has no state, and only sends commands in response to
/// events. Its only methods are `#[on(A)] fn(event: &Recorded<A>, next: &mut Intents<Self>)`.
///
/// ```
#[doc = include_str!("tally.txt")]
/// use bombay::{Intents, Recorded};
///
/// struct Totals;
///
/// #[bombay::saga(name = "totals", sends(Tally: [Add]))]
/// impl Totals {
///     #[on(Tally)]
///     fn added(recorded: &Recorded<Tally>, next: &mut Intents<Self>) {
///         let TallyEvent::Added(count) = recorded.event;
///         if recorded.id != "total" {
///             next.send(&"total".to_owned(), Add(count));
///         }
///     }
/// }
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn saga(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    saga::attribute(&arguments.into(), item.into()).into()
}

/// Makes the async methods of an `impl` block the handlers of commands that do something in the outside world. A value
/// of the type is given to the bus's `open`.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the target is stored |
/// | `id = Type` | the type of the ids that commands go to. Commands to one id run one at a time |
/// | `refusal = Type` | the error with which its handlers refuse a command for good; none by default |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// A handler is `#[effect] async fn(&self, id: Id, command: C, key: &CommandId) -> Result<T, EffectError<Refusal>>`,
/// and may leave out `key`. It runs at least once for each key, and never again once its answer is stored. To stream
/// its output, it takes `accumulators: &Accumulators<'_>` last.
///
/// | argument of `#[effect]` | effect |
/// |---|---|
/// | `time_limit = Duration` | how long one attempt may run; 30 seconds by default |
/// | `retry = Retry` | the retry policy of a call that has none of its own; `Retry::FOREVER` by default |
/// | `concurrency = N` | how many of these commands run at once on one node |
/// | `per_second = N` | how many of them start in a second on one node; it may be a fraction |
/// | `replay = value` | what it returns in a replay, where no handler runs |
/// | `name = ".."`, `was = ".."` | the command's stored name, and a former one |
///
/// ```
/// use bombay::{CommandId, EffectError, Never};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Quote;
///
/// struct Exchange;
///
/// #[bombay::effects(name = "exchange", id = String)]
/// impl Exchange {
///     #[effect(concurrency = 8, per_second = 100)]
///     async fn quote(&self, currency: String, _: Quote, key: &CommandId) -> Result<u32, EffectError<Never>> {
///         println!("request {key} for {currency}");
///         Ok(108)
///     }
/// }
/// ```
#[proc_macro_attribute]
pub fn effects(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    effects::attribute(&arguments.into(), item.into()).into()
}

/// Makes an `async fn` a workflow, which goes on after any crash with the values that it had.
///
/// The function is `async fn(flow: Flow<Name>, key: Key, input: Input) -> Result<Output, Failed>`, and may leave out
/// `input`. The attribute declares the type `Name`, by which a bus lists the workflow. The function must wait, act and
/// tell the time only through `flow`.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the workflow is stored |
/// | `sends(Target: [Command, ..], ..)` | the commands that it may send |
/// | `on(Aggregate)` | the instance whose key is the aggregate's id gets its events; may be repeated |
/// | `on(Aggregate, correlate = f)` | a function from `&Recorded<Aggregate>` to a key, or an `Option` of one, names the instance |
/// | `on(Aggregate, start = f)` | an event starts its instance if this function gives `Some` input for it |
/// | `signals(Signal, ..)` | the signals that callers may send it. Each is stored under its type's name |
/// | `children(Workflow, ..)` | the workflows that it may start |
/// | `purge_after = Duration` | an instance is purged this long after it has ended |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// ```
#[doc = include_str!("tally.txt")]
/// use bombay::workflow::{Failed, Flow};
///
/// #[bombay::workflow(name = "drip", sends(Tally: [Add]))]
/// async fn drip(flow: Flow<Drip>, tally: String, days: u32) -> Result<(), Failed> {
///     for _ in 0..days {
///         flow.ask(&tally, Add(1)).await?;
///         flow.sleep(std::time::Duration::from_hours(24)).await?;
///     }
///     Ok(())
/// }
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn workflow(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    workflow::attribute(&arguments.into(), item.into()).into()
}

/// Makes the type of an `impl` block the row of a projection. The type must implement `Serialize` and `Deserialize`.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the projection is stored |
/// | `key = Type` | the type of the key that identifies and orders the rows |
/// | `version = N` | a new version is rebuilt from the first event; 1 by default |
/// | `partition = Type` | splits the projection over a cluster's nodes. Each row's key is this key or a tuple that starts with it, and an event may touch only the rows of its own |
/// | `purge_with = Aggregate` | the rows whose key is or starts with the id of a purged instance are removed |
/// | `migrations = ["SQL", ..]` | scripts for its own tables on PostgreSQL, each of which runs once |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// Each method `#[on(A)] fn(rows: &mut Rows<Self>, event: &Recorded<A>) -> Result<(), E>` updates the rows from the
/// events of the aggregate `A`. With `partition`, an event's partition key is its aggregate's id or that id's first
/// part, unless `#[on(A, correlate = f)]` names a function from the event to the key or to an `Option` of it.
///
/// ```
#[doc = include_str!("tally.txt")]
/// use bombay::{Recorded, RowError, Rows};
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Activity {
///     additions: u64,
/// }
///
/// #[bombay::projection(name = "activity", key = String)]
/// impl Activity {
///     #[on(Tally)]
///     fn added(rows: &mut Rows<Self>, recorded: &Recorded<Tally>) -> Result<(), RowError> {
///         rows.entry(&recorded.id)?.additions += 1;
///         Ok(())
///     }
/// }
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn projection(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    projection::attribute(&arguments.into(), item.into()).into()
}

/// Makes a struct with no fields the handle of a command bus, and checks at compile time that everything listed has the
/// handlers and routes that it needs.
///
/// | argument | effect |
/// |---|---|
/// | `routes(Aggregate: [Command, ..], ..)` | hosts aggregates, and routes commands to them |
/// | `queries(Aggregate: [Query, ..], ..)` | routes queries |
/// | `effects(Type: [Command, ..], ..)` | routes commands to a value with side effects |
/// | `sagas(Saga, ..)` | runs sagas and pure reactors |
/// | `workflows(Workflow, ..)` | runs workflows |
/// | `projections(Projection, ..)` | keeps projections up to date |
/// | `sinks(Type: [Aggregate, ..], ..)` | hands events to a value that writes to an outside system |
/// | `outbox(Aggregate: [Published, ..], ..)` | publishes integration events to other services |
/// | `inbox(Published, ..)` | accepts integration events from other services |
/// | `offers(Offer, ..)` | lets other services mirror a projection's rows |
/// | `mirrors(Mirror, ..)` | keeps copies of other services' offers |
/// | `remotes(Target: [Command, ..], ..)` | routes commands to targets in other services |
/// | `takes("service": [Command, ..], ..)` | takes commands from other services |
/// | `slices(Slice, ..)` | includes all that [slices](macro@slice) list |
/// | `policies(Policy: Slice, ..)` | says which slice supplies a policy that others require |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// A command, query, saga, workflow, projection or slice in a list may have `#[cfg(..)]` before it. The struct gets
/// `open`, `diagram`, `layouts`, `Clone` and `Debug`, and dereferences to `Bus`.
///
/// ```
#[doc = include_str!("tally.txt")]
/// #[bombay::command_bus(routes(Tally: [Add]))]
/// struct App;
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let app = App::open(bombay::Store::memory()).await?;
///     let receipt = app.ask(&"visits".to_owned(), Add(1)).await?;
///     assert_eq!(receipt.version().get(), 1);
///     Ok(app.shutdown().await?)
/// }
/// ```
#[proc_macro_attribute]
pub fn command_bus(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    bus::attribute(arguments.into(), item.into()).into()
}

/// Makes a struct with no fields a slice: a part of a domain, usually in a crate of its own, that a
/// [bus](macro@command_bus) includes with `slices(..)`.
///
/// It takes the lists of a bus, except for `slices` and `policies`. The aggregates, commands, queries, workflows and
/// projections in them must be types of its own crate. What they need of other slices is checked where a bus includes it.
///
/// | argument | effect |
/// |---|---|
/// | `requires(Policy, ..)` | policies that the bus must have |
/// | `service` | it implements `ServiceSlice`, and a service on its bus does not start without `Service::slice` |
/// | `migrations = ["SQL", ..]` | scripts for its own tables on PostgreSQL, each of which runs once |
/// | `name = ".."` | the name under which its migrations are recorded |
///
/// The struct gets a field for each of its `effects` and `sinks`, and is passed to the bus's `open`.
///
/// ```
#[doc = include_str!("tally.txt")]
/// #[bombay::slice(routes(Tally: [Add]))]
/// struct Counting;
///
/// #[bombay::command_bus(slices(Counting))]
/// struct App;
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let app = App::open(bombay::Store::memory(), Counting).await?;
///     app.ask(&"visits".to_owned(), Add(1)).await?;
///     Ok(app.shutdown().await?)
/// }
/// ```
#[proc_macro_attribute]
pub fn slice(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    bus::slice_attribute(arguments.into(), item.into()).into()
}

/// Offers a projection's rows to other services, which can [mirror](macro@mirror) them. It stands on the definition of
/// the type that they get: the projection's row itself, or one that is rendered from that.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name by which other services know the offer |
/// | `to = ["service", ..]` | the services that may mirror it |
/// | `version = N` | 1 by default. A change that mirrors could not read is a second offer with a higher version |
/// | `of = Projection` | the projection whose rows are offered, if that is not this type |
/// | `render = f` | a `fn(&Key, Projection) -> Option<Self>`. A row for which it gives `None` is not offered |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// ```
#[doc = include_str!("tally.txt")]
/// # #[derive(Serialize, Deserialize)] struct Activity { additions: u64 }
/// # #[bombay::projection(name = "activity", key = String)]
/// # impl Activity { #[on(Tally)] fn added(_: &mut bombay::Rows<Self>, _: &bombay::Recorded<Tally>) {} }
/// #[bombay::offer(name = "busy", to = ["reports"], of = Activity, render = |_, row| (row.additions > 9).then_some(Busy))]
/// #[derive(Serialize, Deserialize)]
/// struct Busy;
///
/// #[bombay::command_bus(routes(Tally: [Add]), projections(Activity), offers(Busy))]
/// struct App;
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn offer(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    services::offer::attribute(arguments.into(), item.into()).into()
}

/// Makes a type the row of a mirror: a projection whose rows are copied from another service's [offer](macro@offer). It
/// stands on the type's definition, which may leave out fields of the offer.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."` | the name under which the mirror is stored, among the projections |
/// | `from = ".."` | the service that makes the offer |
/// | `key = Type` | the type of the offered projection's key |
/// | `version = N` | a new version is copied anew; 1 by default |
/// | `offer = ".."`, `offer_version = N` | which offer it follows; by default version 1 of the one with its own `name` |
/// | `requires = [key, ..]` | keys whose rows must be there before it first counts as converged |
/// | `per_tenant` | each tenant gets the rows of the source's tenant of its name. Otherwise all read the same rows |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// ```
/// #[bombay::mirror(name = "officers", from = "staff", key = String)]
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Officer {
///     name: String,
/// }
///
/// #[bombay::command_bus(mirrors(Officer))]
/// struct App;
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn mirror(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    services::mirror::attribute(arguments.into(), item.into()).into()
}

/// Makes a struct stand for an aggregate or effect of another service. Sagas, workflows and callers send it commands as
/// they do to an effect.
///
/// | argument | effect |
/// |---|---|
/// | `service = ".."` | the other service |
/// | `name = ".."` | the target's stored name there. Here it is stored as `SERVICE.NAME` |
/// | `id = Type` | the type of the target's ids |
/// | `refusal = Type` | a type that reads the target's refusals; `Never` by default |
/// | `crate = path` | where to find a renamed `bombay` |
///
/// Each command has a `#[command(Type, ..)]` below it.
///
/// | argument | effect |
/// |---|---|
/// | `name = ".."`, `was = ".."` | the command's stored name there, which is its type's by default, and a former one |
/// | `returns = Type` | a type that reads what an effect there returns |
/// | `time_limit = Duration` | how long one attempt waits for the answer; 30 seconds by default |
/// | `retry = Retry::..` | for calls that set none. By default for ever, with pauses from a quarter of a second to 30 seconds |
/// | `replay = value` | what it returns in a replay |
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Charge {
///     cents: u32,
/// }
///
/// #[bombay::remote_target(service = "billing", name = "account", id = String)]
/// #[command(Charge)]
/// struct Account;
///
/// #[bombay::command_bus(remotes(Account: [Charge]))]
/// struct App;
/// # fn main() {}
/// ```
#[proc_macro_attribute]
pub fn remote_target(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    services::remote_target::attribute(arguments.into(), item.into()).into()
}
