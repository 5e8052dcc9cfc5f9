//! Each module writes a domain in a way that a macro could get wrong, and runs it.

#![deny(warnings)]

use bombay::BoxError;

/// Type and const parameters and where-clauses. Each instantiation has a stored name of its own.
mod generics {
    use std::fmt::Debug;
    use std::marker::PhantomData;

    use bombay::{Events, Intents, Recorded, RowError, Rows, Store, Stored};
    use serde::{Deserialize, Serialize};

    pub trait Unit: Stored + Copy + Debug + Default + Send + Sync {
        const NAME: &str;
    }

    impl Unit for u8 {
        const NAME: &str = "bytes";
    }

    impl Unit for char {
        const NAME: &str = "letters";
    }

    #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
    struct Tag<K>(K)
    where
        K: Clone;

    #[derive(Debug, Serialize, Deserialize)]
    struct Push<T>(T);

    #[derive(Debug, Serialize, Deserialize)]
    struct Double<T>(PhantomData<T>);

    struct All<T>(PhantomData<T>);

    #[derive(bombay::Event, Debug, Serialize, Deserialize)]
    enum Pushed<T>
    where
        T: Copy,
    {
        Pushed(T),
    }

    #[derive(Debug, Default)]
    struct Pile<T, const MOST: usize>(Vec<T>);

    #[bombay::aggregate(name = T::NAME, id = Tag<u8>, event = Pushed<T>, always_exists)]
    impl<T, const MOST: usize> Pile<T, MOST>
    where
        T: Unit,
    {
        #[command]
        fn push(&self, Push(item): Push<T>) -> Option<Pushed<T>> {
            (self.0.len() < MOST).then_some(Pushed::Pushed(item))
        }

        #[command]
        fn double(&self, _: Double<T>) -> Events<Pushed<T>, 2> {
            let mut events = Events::new();
            self.0.iter().for_each(|item| _ = events.push(Pushed::Pushed(*item)));
            events
        }

        #[query]
        fn all(&self, _: All<T>) -> Vec<T> {
            self.0.clone()
        }

        #[apply]
        fn apply<'a>(&'a mut self, Pushed::Pushed(item): &'a Pushed<T>) {
            self.0.push(*item);
        }
    }

    /// Pushes a `T` for each byte.
    struct Echo<T>(PhantomData<T>);

    #[bombay::saga(name = T::NAME, sends(Pile<T, 9>: [Push<T>]))]
    impl<T: Unit> Echo<T> {
        #[on(Pile<u8, 1>)]
        fn echo(recorded: &Recorded<Pile<u8, 1>>, next: &mut Intents<Self>) {
            next.send(&recorded.id, Push(T::default()));
        }
    }

    #[derive(Default, Serialize, Deserialize)]
    struct Last<T>(T);

    #[bombay::projection(name = T::NAME, key = Tag<u8>)]
    impl<T: Unit> Last<T> {
        #[on(Pile<T, 1>)]
        fn keep<'a>(rows: &mut Rows<'a, Self>, recorded: &Recorded<Pile<T, 1>>) -> Result<(), RowError> {
            let Pushed::Pushed(item) = recorded.event;
            rows.entry(&recorded.id).map(|row| row.0 = item)
        }
    }

    #[bombay::command_bus(
        routes(Pile<u8, 1>: [Push<u8>], Pile<char, 9>: [Push<char>, Double<char>]),
        queries(Pile<char, 9>: [All<char>]),
        sagas(Echo<char>),
        projections(Last<u8>),
    )]
    struct Piles;

    pub async fn run() -> Result<(), bombay::BoxError> {
        let piles = Piles::open(Store::memory()).await?;
        piles.ask(&Tag(1), Push(5_u8)).await?;
        piles.ask(&Tag(1), Push(6_u8)).await?;
        piles.settle().await?;
        piles.ask(&Tag(1), Double::<char>(PhantomData)).await?;
        assert_eq!(piles.query(&Tag(1), All::<char>(PhantomData)).await?, ['\0', '\0']);
        assert_eq!(piles.view::<Last<u8>>().get(&Tag(1)).await?.map(|row| row.0), Some(5));
        Ok(())
    }
}

/// `cfg`, raw identifiers, recursion, `Self`, aliases, constants as bounds, and mixed visibility.
mod syntax {
    use bombay::nexus::{DomainEvent, EventOf};
    use bombay::{Due, Event, Intents, Recorded, Store};
    use serde::{Deserialize, Serialize};

    #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
    pub(crate) struct Name {
        r#type: String,
    }

    #[derive(Event, Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[allow(non_camel_case_types)]
    pub(super) enum Step {
        r#move {
            #[event(was = "kind")]
            r#type: u8,
        },
        Undo(Box<Self>),
        #[cfg(false)]
        Absent(Nowhere),
    }

    #[derive(Event, Debug, Serialize, Deserialize)]
    enum Nothing {}

    #[derive(Debug, Serialize, Deserialize)]
    #[allow(non_camel_case_types)]
    struct r#move(u8);

    #[derive(Debug, Serialize, Deserialize)]
    struct Undo;

    struct Latest;

    struct Whole;

    const STEPS: usize = 2;
    type Pair = [Step; STEPS];

    #[derive(Clone, Debug, Default, PartialEq)]
    pub(super) struct Walk(Option<EventOf<Self>>);

    #[bombay::aggregate(name = "walk", id = Name, event = Step)]
    impl Walk {
        const START: fn(u8) -> Step = { |r#type| Step::r#move { r#type } };

        #[cfg(true)]
        #[command(creates, max_events = STEPS)]
        fn r#move(r#move(to): r#move) -> Pair {
            [Self::START(0), Self::START(to)]
        }

        #[cfg(false)]
        #[command(creates)]
        fn r#move(_: r#move) -> Nowhere {}

        #[command]
        #[inline]
        const fn undo(self: &Self, _: Undo) -> bombay::Events<EventOf<Self>, { STEPS - 1 }> {
            #![allow(unused_variables)]
            let unused = self;
            bombay::Events::new()
        }

        #[query]
        fn latest(&self, _: Latest) -> Option<&'static str> {
            self.0.as_ref().map(DomainEvent::name)
        }

        #[query]
        fn whole(&self, _: Whole) -> Self {
            self.clone()
        }

        #[apply]
        fn apply(&mut self, step: &Step) {
            self.0 = Some(step.clone());
        }
    }

    #[derive(Debug, Default)]
    struct Idle;

    #[bombay::aggregate(name = "idle", id = (), event = Nothing, always_exists)]
    impl Idle {}

    /// Takes the events of two aggregates from another crate.
    #[derive(Debug, Default)]
    struct Watch;

    #[bombay::saga(name = "watch", key = u32, event = Nothing, error = std::fmt::Error)]
    impl Watch {
        #[on(shop::Order, correlate = Self::no_key)]
        fn order(&self, _: &Recorded<shop::Order>) -> Option<Nothing> {
            None
        }

        #[on(shop::Stock)]
        fn stock(&self, _: &Recorded<shop::Stock>) -> [Nothing; 0] {
            []
        }

        #[cfg(false)]
        #[on(Nowhere)]
        fn absent(&self, _: &Recorded<Nowhere>) -> Nowhere {}

        #[deadline(name = "tick")]
        fn tick(&self, _: &Due<()>) -> Option<Nothing> {
            None
        }

        #[intent]
        fn intent(&self, _: &u32, _: &Nothing, next: &mut Intents<Self>) {
            next.cancel_deadline::<()>();
        }

        fn no_key(_: &Recorded<shop::Order>) -> Option<u32> {
            None
        }
    }

    #[bombay::command_bus(
        routes(Walk: [r#move, #[cfg(true)] Undo, #[cfg(false)] Nowhere], Idle: [], shop::Order: [], shop::Stock: []),
        queries(Walk: [Latest, #[cfg(false)] Nowhere, Whole]),
        sagas(#[cfg(false)] Nowhere, Watch),
        projections(#[cfg(false)] Nowhere, shop::Takings),
    )]
    pub struct Walks;

    #[bombay::command_bus]
    struct Empty;

    pub async fn run() -> Result<(), bombay::BoxError> {
        let (walks, name) = (Walks::open(Store::memory()).await?, Name { r#type: "short".into() });
        assert_eq!(walks.ask(&name, r#move(3)).await?.version().get(), 2);
        assert_eq!(walks.ask(&name, Undo).await?.version().get(), 2);
        assert_eq!(walks.query(&name, Latest).await?, Some("move"));
        assert_eq!(walks.query(&name, Whole).await?, Walk(Some(Step::r#move { r#type: 3 })));
        assert_eq!((Step::KINDS.len(), Nothing::KINDS.len()), (2, 0));
        assert_eq!(Empty::diagram(), "flowchart LR\n");
        Ok(())
    }
}

/// Items made by `macro_rules!`, whose fragments arrive in invisible groups, inside a function.
async fn made_by_a_macro() -> Result<(), BoxError> {
    macro_rules! counter {
        ($visibility:vis $bus:ident, $name:literal, $state:ty, $id:ty, $command:ty, $event:path, $most:expr, $decide:block) => {
            #[bombay::aggregate(name = $name, id = $id, event = $event, always_exists)]
            impl $state {
                #[command]
                fn count(&self, _: $command) -> [$event; $most] $decide
            }

            #[bombay::command_bus(routes($state: [$command]))]
            $visibility struct $bus;
        };
    }

    use shop::{Reserve, StockEvent};

    #[derive(Debug, Default)]
    struct Counter;

    counter!(Counters, "counter", Counter, u8, Reserve, StockEvent, 2, {
        [StockEvent::Reserved, StockEvent::Reserved]
    });

    assert_eq!(Counters::open(bombay::Store::memory()).await?.ask(&1, Reserve).await?.version().get(), 2);
    assert_eq!(Counters::layouts()[0].command, "Reserve");
    Ok(())
}

/// A state whose field names the state's own event type, which a check of its fields would turn into a cycle.
#[derive(Debug, Default)]
pub struct Diary(pub Vec<bombay::nexus::EventOf<Self>>);

#[bombay::aggregate(name = "diary", id = u64, event = shop::OrderEvent, always_exists)]
impl Diary {
    #[apply]
    fn apply(&mut self, _: &shop::OrderEvent) {
        self.0.clear();
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    generics::run().await?;
    syntax::run().await?;
    made_by_a_macro().await
}
