//! Actors and event sourcing from an annotated domain.
//!
//! - Actors: [`Msg`], [`Actor`] and [`spawn`].
//! - A domain: [`Event`], [`#[aggregate]`](macro@aggregate), [`#[saga]`](macro@saga) and
//!   [`#[projection]`](macro@projection).
//! - The outside world: [`#[effects]`](macro@effects) and [`#[workflow]`](macro@workflow).
//! - Files and streamed output: [`blobs`] and [`accumulators`].
//! - Erasure: `Personal` and `Bus::forget`, with the feature `personal`, and [`Bus::purge`].
//! - Running it: [`#[command_bus]`](macro@command_bus) and [`Bus`].
//!
//! # The examples
//!
//! Most examples in these pages use the lending library that the tutorial builds, which has these types:
//!
//! | type | what it is |
//! |---|---|
//! | `Library` | the bus |
//! | `Book` | an aggregate, whose id is a `Barcode` |
//! | `Shelve`, `Lend`, `Return`, `MarkOverdue` | its commands; `Shelve` creates a book |
//! | `BookEvent` | its events: `Shelved`, `Lent`, `Overdue` and `Returned` |
//! | `OnLoan` | its refusal to lend a book that someone has |
//! | `Borrower` | a query for the member who has a book |
//! | `Loan` | a saga with the events `LoanEvent`; its deadline `DueDate` marks a book overdue after `THREE_WEEKS` |
//! | `Member` | a projection that counts each member's `loans` |
//!
//! Where an example uses `library` and `book` without declaring them, they come from the first three lines below. Some
//! also begin with the book lent to Ann.
//!
//! ```
//! # use book::*;
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
//! let library = Library::open(bombay::Store::memory()).await?;
//! let book = Barcode(7);
//! library.ask(&book, Shelve).await?;
//!
//! library.ask(&book, Lend { member: "ann".into() }).await?;
//! assert_eq!(library.query(&book, Borrower).await?.as_deref(), Some("ann"));
//! # Ok(()) }
//! ```
//!
#![doc = include_str!("features.md")]
#![cfg_attr(not(feature = "std"), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;
// Generated code refers to `bombay`, so that name must also resolve in this crate's own tests.
#[cfg(all(test, feature = "service"))]
extern crate self as bombay;

#[cfg(feature = "engine")]
mod bus;
#[cfg(any(feature = "cluster", feature = "simulation"))]
mod cluster;
#[cfg(any(feature = "fjall", feature = "service"))]
mod descriptors;
#[cfg(feature = "domain")]
mod domain;
#[cfg(feature = "engine")]
mod engine;
#[cfg(feature = "domain")]
mod opaque;
#[cfg(feature = "domain")]
mod rules;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "simulation")]
mod simulation;
#[cfg(feature = "engine")]
mod store;
#[cfg(feature = "engine")]
pub mod testing;
#[cfg(feature = "domain")]
pub mod wiring;

pub use bombay_macros::Msg;
#[cfg(feature = "domain")]
pub use bombay_macros::{Event, Indexed, Key, aggregate, effects, projection, saga};
#[cfg(feature = "engine")]
pub use bombay_macros::{command_bus, slice, workflow};
#[cfg(all(feature = "engine", feature = "multi-thread"))]
pub use bombay_macros::{mirror, offer, remote_target};
#[cfg(feature = "zenoh")]
#[doc(inline)]
pub use bombay_runtime::remote;
#[doc(inline)]
pub use bombay_runtime::{
    Actor, ActorId, ActorRef, Answer, Ask, AskError, BoxError, Context, Directory, Entities, EntityId, EntityOptions,
    Exit, Fault, GaveUp, Generation, Job, LimitReached, MaybeSend, MaybeSync, Msg, NoReply, Pool, Recipient,
    RegisterError, Registry, Reply, Restart, SendError, SendErrorKind, Shared, SpawnOptions, StopReason, Supervision,
    Supervisor, Tell, Topic, VariantLayout, WeakRef, run, sleep, spawn, spawn_with,
};
#[cfg(feature = "cluster")]
pub use cluster::zenoh::Cluster;
#[cfg(feature = "personal")]
pub use domain::personal::value::Personal;
#[cfg(feature = "domain")]
pub use domain::{
    aggregate::{Aggregate, Change, IdOf, StateOf, Target},
    call::{CallOptions, GiveUpCause, Retry},
    codec::Stored,
    decision::{Events, TooManyEvents},
    effect::{Effect, EffectError, Receives, Sink},
    error::Error,
    event::Event,
    index::{Index, Words},
    intents::Intents,
    key::Key,
    metadata::{CommandId, Metadata},
    order::{Position, Version},
    projection::{Projection, RowError, Rows},
    recorded::{Answered, Due, GivenUp, Recorded, Refused},
    refusal::{Never, Reason, Refusal},
    saga::Saga,
    sender::Sender,
    time::Timestamp,
    unique::Unique,
};
#[cfg(feature = "tower")]
pub use engine::api::tower::Addressed;
#[cfg(all(feature = "engine", feature = "multi-thread"))]
pub use engine::integration;
#[cfg(feature = "engine")]
pub use {
    bus::answer::{CommandError, Receipt},
    bus::transaction::TransactionRefusal,
    engine::api::bus::Bus,
    engine::api::dead_letters::{DeadLetter, DeadLetters},
    engine::api::history::{AsOf, History},
    engine::api::import::{Import, PastCommand},
    engine::api::query::{Page, ViewQuery},
    engine::api::request::Request,
    engine::api::schedule::Schedule,
    engine::api::tenants::Tenants,
    engine::api::transaction::Transaction,
    engine::api::view::View,
    engine::api::walk::cursor::Cursor,
    engine::consumer::changes::ViewState,
    engine::consumer::options::{ConsumerOptions, OnFailure},
    engine::consumer::status::ConsumerStatus,
    engine::journal::cause::{Cause, CauseKind},
    engine::lifecycle::options::Options,
    engine::tenant::listing::{TenantState, TenantStatus},
    store::Store,
};
#[cfg(feature = "postgres")]
pub use {engine::api::select::Select, store::postgres::Postgres};

/// The traits of the `nexus` crate, the event-sourcing kernel through which aggregates and sagas make their decisions.
#[cfg(feature = "domain")]
pub mod nexus {
    pub use ::nexus::{
        Aggregate, AggregateState, DomainEvent, EventOf, Events, Handle, Id, Message, React, Saga, events,
    };
}

/// Files: the references that a domain holds, and the stores that keep the bytes.
#[cfg(feature = "domain")]
pub mod blobs {
    pub use crate::domain::blob::kind::BlobKind;
    pub use crate::domain::blob::{Blob, BlobId, BlobStatus};
    #[cfg(feature = "s3")]
    pub use crate::store::blobs::s3::{S3, S3Credentials};
    #[cfg(feature = "engine")]
    pub use crate::{
        engine::api::blobs::Blobs,
        store::blobs::{BlobReader, BlobStore},
    };
}

/// The key stores for [`Personal`] values, and the types for listing and erasing the data about a person.
#[cfg(feature = "personal")]
pub mod personal {
    pub use crate::domain::personal::subject_of;
    pub use crate::engine::personal::Forgotten;
    pub use crate::engine::personal::listing::PersonalValue;
    pub use crate::store::keys::{KeyService, KeyStore, MasterKey};
}

/// Streamed output: text that arrives in chunks, is shown as it comes, and ends as one command.
#[cfg(feature = "domain")]
pub mod accumulators {
    pub use crate::domain::accumulator::handle::{Accumulation, Accumulators};
    pub use crate::domain::accumulator::writer::Writer;
    pub use crate::domain::accumulator::{Accumulator, AccumulatorError, AccumulatorState, Progress, Sealed};
}

/// The types for writing a [`#[workflow]`](macro@workflow), and for starting, signalling and awaiting one.
#[cfg(feature = "engine")]
pub mod workflow {
    pub use crate::domain::failed::{CallError, Failed};
    pub use crate::engine::api::workflow::{Instance, Journal, Status};
    pub use crate::engine::consumer::workflow::definition::Workflow;
    pub use crate::engine::consumer::workflow::flow::{Flow, Winner};
    pub use crate::engine::consumer::workflow::futures::{Call, Child, Sleep, Wait};
    pub use crate::engine::consumer::workflow::transaction::Transaction;
}

/// The traits for composing a bus from [`#[slice]`](macro@slice)s.
#[cfg(feature = "engine")]
pub mod slices {
    pub use crate::engine::wiring::slices::{HasPolicy, Includes, Slice, Supplies};
}

/// Code that runs around every command. Add it with [`Options::intercept`].
#[cfg(feature = "engine")]
pub mod intercept {
    pub use crate::bus::answer::{Failure, Outcome, StoredRefusal};
    pub use crate::bus::builtin::{Authorize, Log, Timeout, Validate};
    pub use crate::bus::call::{Call, Origin};
    pub use crate::bus::interceptor::{Interceptor, Next};
}

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;
