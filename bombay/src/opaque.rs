//! `Debug` impls that print only the type's name, for public types whose fields are internal or may not be `Debug`.

use core::fmt;

macro_rules! opaque {
    ($($name:ident: [$($generics:tt)*] $type:ty;)*) => {$(
        impl<$($generics)*> fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque! {
    Accumulation: [A] crate::accumulators::Accumulation<'_, A>;
    Accumulator: [A, K] crate::accumulators::Accumulator<A, K>;
    Accumulators: [] crate::accumulators::Accumulators<'_>;
    Writer: [A] crate::accumulators::Writer<'_, A>;
    BlobKind: [A: crate::Aggregate] crate::blobs::BlobKind<A>;
    Change: [A: crate::Aggregate] crate::Change<'_, A>;
    Index: [P, Parts] crate::Index<P, Parts>;
    Intents: [S] crate::Intents<S>;
    Rows: [P] crate::Rows<'_, P>;
    DeadlineHandler: [S: crate::Saga] crate::wiring::DeadlineHandler<S>;
    Decided: [A: crate::Aggregate] crate::wiring::Decided<A>;
    EventKind: [E] crate::wiring::EventKind<E>;
    Payload: [] crate::wiring::Payload<'_>;
    Policy: [A: crate::Aggregate] crate::wiring::Policy<A>;
    Snapshots: [S] crate::wiring::Snapshots<S>;
    Unique: [A: crate::Aggregate, T] crate::Unique<A, T>;
}

#[cfg(feature = "engine")]
opaque! {
    BlobReader: [] crate::blobs::BlobReader;
    Blobs: [] crate::blobs::Blobs<'_>;
    BlobStore: [] crate::blobs::BlobStore;
    DeadLetters: [] crate::DeadLetters<'_>;
    History: [A] crate::History<'_, A>;
    Import: [B] crate::Import<'_, B>;
    PastCommand: [B] crate::PastCommand<B>;
    Flow: [W] crate::workflow::Flow<W>;
    Instance: [W] crate::workflow::Instance<'_, W>;
    Call: [T, R] crate::workflow::Call<T, R>;
    Child: [T] crate::workflow::Child<T>;
    Sleep: [] crate::workflow::Sleep;
    Wait: [T] crate::workflow::Wait<T>;
    WorkflowTest: [W] crate::testing::WorkflowTest<W>;
    Options: [] crate::Options;
    ViewQuery: [P] crate::ViewQuery<'_, P>;
    Request: [C, R, T] crate::Request<'_, C, R, T>;
    Transaction: [B] crate::Transaction<'_, B>;
    Transaction: [W] crate::workflow::Transaction<W>;
    Tenants: [] crate::Tenants<'_>;
    View: [P] crate::View<'_, P>;
    Authorize: [F] crate::intercept::Authorize<F>;
    Call: [] crate::intercept::Call;
    Next: [] crate::intercept::Next<'_>;
    Validate: [C, F] crate::intercept::Validate<C, F>;
    AggregateTest: [A: crate::Aggregate] crate::testing::AggregateTest<A>;
    SagaTest: [S: crate::Saga] crate::testing::SagaTest<S>;
    Wiring: [B: crate::wiring::CommandBus] crate::wiring::Wiring<B>;
    ProjectionWiring: [B: crate::wiring::CommandBus, P] crate::wiring::ProjectionWiring<'_, B, P>;
    ReactorWiring: [B: crate::wiring::CommandBus, R] crate::wiring::ReactorWiring<'_, B, R>;
    SinkWiring: [B: crate::wiring::CommandBus, S] crate::wiring::SinkWiring<'_, B, S>;
    SagaWiring: [B: crate::wiring::CommandBus, S: crate::Saga] crate::wiring::SagaWiring<'_, B, S>;
}

#[cfg(all(feature = "engine", feature = "multi-thread"))]
opaque! {
    Commands: [B] crate::integration::Commands<B>;
}

#[cfg(feature = "s3")]
opaque! {
    S3: [] crate::blobs::S3;
}

#[cfg(feature = "simulation")]
opaque! {
    Simulated: [B] crate::testing::Simulated<B>;
    Simulation: [B] crate::testing::Simulation<B>;
}

#[cfg(feature = "postgres")]
opaque! {
    Select: [T] crate::Select<'_, T>;
}
