//! The cases that count bytes and allocations. Counting slows the allocator, so nothing is timed here.

use std::alloc::System;

use anyhow::Result;
use benches::actors::{Actix, Bombay, Counter, Inline, Kameo, Mpsc, Ractor, Supervised, Xtra, ask_many, tell_many};
use benches::cases::{self, Figures};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const COUNT: u64 = 10_000;

/// The bytes that each actor holds once it has answered one ask.
async fn idle_bytes<C: Counter>() -> Result<f64> {
    let mut counters = Vec::with_capacity(COUNT as usize);
    let region = Region::new(HEAP);
    for _ in 0..COUNT {
        let counter = C::start().await?;
        counter.sum().await?;
        counters.push(counter);
    }
    let change = region.change();
    Ok((change.bytes_allocated - change.bytes_deallocated) as f64 / COUNT as f64)
}

async fn allocations(work: impl Future<Output = Result<()>>) -> Result<f64> {
    let region = Region::new(HEAP);
    work.await?;
    let change = region.change();
    Ok((change.allocations + change.reallocations) as f64 / COUNT as f64)
}

fn heap<C: Counter>() -> Result<Figures> {
    C::on_one_thread(async {
        let counter = C::start().await?;
        let tells = || async { tell_many(&counter, COUNT).await.and(counter.sum().await).map(drop) };
        // The first run lets the buffers grow.
        tells().await?;
        Ok(vec![
            ("tell_allocations", allocations(tells()).await?),
            ("ask_allocations", allocations(ask_many(&counter, COUNT)).await?),
            ("idle_bytes", idle_bytes::<C>().await?),
        ])
    })
}

fn bytes_in_use() -> usize {
    let stats = HEAP.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

fn main() -> Result<()> {
    cases::main(&[
        ("heap", "bombay", heap::<Bombay>),
        ("heap", "bombay_supervised", heap::<Supervised>),
        ("heap", "bombay_inline", heap::<Inline>),
        ("heap", "actix", heap::<Actix>),
        ("heap", "kameo", heap::<Kameo>),
        ("heap", "ractor", heap::<Ractor>),
        ("heap", "xtra", heap::<Xtra>),
        ("heap", "tokio", heap::<Mpsc>),
        ("waiting_workflows", "bombay", || benches::waiting::heap_of_waiting_workflows(bytes_in_use)),
        ("idle_tenants", "bombay", || benches::durable::tenants::heap_of_idle_tenants(bytes_in_use)),
    ])
}
