//! Reads the attribute's arguments and sorts the block's methods by role.

use proc_macro2::TokenStream;
use syn::{Expr, Ident, LitStr, Path, Type, parse_quote};

use crate::common::arguments::{Arguments, Value};
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::event_sourced::{Decider, State};
use crate::common::listener::{self, Source};
use crate::common::names::{self, Names, type_arguments};
use crate::common::routes::Group;

pub struct Saga {
    pub block: Block,
    pub krate: Option<Path>,
    pub name: Expr,
    pub sends: Vec<Group<Type>>,
    pub listeners: Vec<Listener>,
    pub deadlines: Vec<Deadline>,
    pub answers: Vec<Ending>,
    pub refusals: Vec<Ending>,
    pub give_ups: Vec<Ending>,
    /// The argument `ordered_by_target`, if it is given.
    pub ordered_by_target: Option<Ident>,
    /// The saga's key, state and `#[intent]` method. It is `None` for a pure reactor, which is a saga without state.
    pub stream: Option<Stream>,
}

pub struct Stream {
    pub key: Type,
    pub state: State,
    pub intent: Option<Method>,
    pub purge_after: Option<Expr>,
}

pub struct Listener {
    pub decider: Decider,
    pub source: Source,
    pub correlate: Option<Expr>,
}

pub struct Deadline {
    pub decider: Decider,
    /// The `D` of `Due<D>`.
    pub ty: Type,
    pub names: Names,
}

/// An `#[answered]`, `#[refused]` or `#[given_up]` method.
pub struct Ending {
    pub decider: Decider,
    /// The `T` and the `C` of `Refused<T, C>` and the like.
    pub target: Type,
    pub command: Type,
    /// The `V` of `Answered<T, C, V>`.
    pub value: Type,
}

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    key: Option<Type>,
    event: Option<Type>,
    error: Option<Type>,
    snapshot: Option<Expr>,
    purge_after: Option<Expr>,
    sends: Vec<Group<Type>>,
    ordered_by_target: Option<Ident>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] =
        &["name", "key", "event", "error", "snapshot", "sends", "ordered_by_target", "purge_after", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "key" => self.key = value.code()?,
            "event" => self.event = value.code()?,
            "error" => self.error = value.code()?,
            "snapshot" => self.snapshot = Some(value.equals()?),
            "purge_after" => self.purge_after = value.code()?,
            "sends" => self.sends = value.list()?,
            "ordered_by_target" => self.ordered_by_target = value.flag()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct OnOptions {
    correlate: Option<Expr>,
    max_events: Option<Expr>,
}

impl Arguments for OnOptions {
    const KEYS: &'static [&'static str] = &["correlate", "max_events"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "correlate" => self.correlate = value.code()?,
            _ => self.max_events = Some(value.equals()?),
        }
        Ok(())
    }
}

#[derive(Default)]
struct DeadlineOptions {
    name: Option<LitStr>,
    was: Vec<LitStr>,
    max_events: Option<Expr>,
}

impl Arguments for DeadlineOptions {
    const KEYS: &'static [&'static str] = &["name", "was", "max_events"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "was" => self.was.push(value.equals()?),
            _ => self.max_events = Some(value.equals()?),
        }
        Ok(())
    }
}

#[derive(Default)]
struct EndingOptions {
    max_events: Option<Expr>,
}

impl Arguments for EndingOptions {
    const KEYS: &'static [&'static str] = &["max_events"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        value.equals().map(|bound| self.max_events = Some(bound))
    }
}

pub fn saga(arguments: &TokenStream, item: TokenStream, errors: &mut Errors) -> Result<Saga, TokenStream> {
    let mut options = Options::read(arguments.clone(), errors);
    if errors.any() && options.sends.is_empty() {
        // The invalid argument may be a misspelt `sends`. Let the saga send anything, so that its sends cause no more
        // errors.
        options.sends.push(Group { owner: Errors::unknown_type(), members: vec![Errors::unknown_type()] });
    }
    let mut block = Block::read("saga", arguments, options.krate.as_ref(), item, errors)?;
    let name = names::owner(options.name, "saga", &block.item.self_ty, errors);
    let has_state =
        options.key.is_some() || options.event.is_some() || options.error.is_some() || options.snapshot.is_some();
    let stream = (has_state || block.has("apply") || block.has("intent")).then(|| {
        let key = block.required(options.key, "saga", "key", "the type that tells its instances apart", errors);
        let event = block.required(options.event, "saga", "event", "its enum of events", errors);
        let state = State::read(&mut block, event, options.error, options.snapshot, errors);
        let intent = block.take_one("intent", errors).inspect(|intent| <()>::read(intent.arguments.clone(), errors));
        Stream { key, state, intent, purge_after: options.purge_after.clone() }
    });
    if let Some(age) = options.purge_after.filter(|_| stream.is_none()) {
        errors.add(
            age,
            "a saga without state has no instances to purge; its commands go with the aggregate that they follow from",
        );
    }
    Ok(Saga {
        listeners: block.take("on").into_iter().map(|method| on(method, errors)).collect(),
        deadlines: block.take("deadline").into_iter().map(|method| deadline(method, errors)).collect(),
        answers: endings(&mut block, "answered", "answer: &Answered<Target, Command, Value>", errors),
        refusals: endings(&mut block, "refused", "refused: &Refused<Target, Command>", errors),
        give_ups: endings(&mut block, "given_up", "call: &GivenUp<Target, Command>", errors),
        ordered_by_target: options.ordered_by_target,
        krate: options.krate,
        sends: options.sends,
        name,
        stream,
        block,
    })
}

fn on(method: Method, errors: &mut Errors) -> Listener {
    let before = errors.count();
    let (source, OnOptions { correlate, max_events }) = listener::source(&method, errors);
    let method = Method { is_valid: errors.count() == before, ..method };
    Listener { decider: Decider { method, max_events }, source, correlate }
}

fn deadline(mut method: Method, errors: &mut Errors) -> Deadline {
    let DeadlineOptions { name, was, max_events } = DeadlineOptions::read(method.arguments.clone(), errors);
    let [ty] = input_type_arguments(&mut method, "due: &Due<YourDeadline>", errors);
    Deadline { names: Names::of_type(&ty, name, was), ty, decider: Decider { method, max_events } }
}

/// Takes the methods with `marker`. `example` is the parameter that they must take.
fn endings(block: &mut Block, marker: &str, example: &str, errors: &mut Errors) -> Vec<Ending> {
    let ending = |mut method: Method| {
        let EndingOptions { max_events } = EndingOptions::read(method.arguments.clone(), errors);
        let has_value = marker == "answered" && method.input_type().is_some_and(|ty| type_arguments(ty).len() == 3);
        let [target, command, value] = match has_value {
            true => input_type_arguments(&mut method, example, errors),
            false => {
                let [target, command] = input_type_arguments(&mut method, example, errors);
                [target, command, parse_quote!(())]
            }
        };
        Ending { decider: Decider { method, max_events }, target, command, value }
    };
    block.take(marker).into_iter().map(ending).collect()
}

fn input_type_arguments<const N: usize>(method: &mut Method, example: &str, errors: &mut Errors) -> [Type; N] {
    let arguments: Vec<Type> =
        method.input_type().map(type_arguments).unwrap_or_default().into_iter().cloned().collect();
    arguments.try_into().unwrap_or_else(|_| {
        errors.add(method.name(), format!("`{}` must take `{example}`", method.name()));
        method.is_valid = false;
        std::array::from_fn(|_| Errors::unknown_type())
    })
}
