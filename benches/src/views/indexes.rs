//! Building a projection with three indexes, and the same with none.
//!
//! Each case is filed, claimed, noted on and decided. A case's events lie far apart, so no batch saves a write.

use std::time::Instant;

use anyhow::{Result, ensure};
use bombay::Options;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::domain::{IndexedCase, IndexedDesk, PlainCase, PlainDesk, Registry, Step};
use crate::cases::Figures;
use crate::durable::schema::Schema;
use crate::load::{self, nanos_each};

const CASES: u32 = 20_000;
const STEPS: [fn(u32) -> Step; 4] = [
    |_| Step::Filed { count: 1 },
    |id| Step::Claimed { officer: format!("officer{}", id % 50) },
    |_| Step::Noted,
    |_| Step::Decided,
];

/// Nanoseconds for each event.
async fn measure(options: impl Fn() -> Options, has_indexes: bool) -> Result<f64> {
    let registry = Registry::open(options()).await?;
    for step in STEPS {
        let asks: Vec<_> = (0..CASES).map(|id| registry.ask(&id, step(id)).into_future()).collect();
        stream::iter(asks).buffer_unordered(256).try_collect::<Vec<_>>().await?;
    }
    registry.shutdown().await?;

    macro_rules! build {
        ($bus:ident, $row:ident) => {{
            let desk = $bus::open(options()).await?;
            let (view, start) = (desk.view::<$row>(), Instant::now());
            let lag = view.lag().await?;
            let last = view.caught_up().get(&(CASES - 1)).await?;
            let each = nanos_each(start, lag);
            ensure!(lag > u64::from(CASES) && last.is_some_and(|case| case.notes == 1), "events were missed");
            desk.shutdown().await?;
            each
        }};
    }
    Ok(if has_indexes { build!(IndexedDesk, IndexedCase) } else { build!(PlainDesk, PlainCase) })
}

pub fn fjall(has_indexes: bool) -> Result<Figures> {
    load::two_workers(async move {
        let directory = tempfile::tempdir()?;
        Ok(vec![("indexes_fjall", measure(|| Options::new(directory.path()), has_indexes).await?)])
    })
}

pub fn postgres(has_indexes: bool) -> Result<Figures> {
    load::two_workers(async move {
        let schema = Schema::create(1).await?;
        let each = measure(|| Options::new(schema.store()), has_indexes).await?;
        schema.remove().await?;
        Ok(vec![("indexes_postgres", each)])
    })
}
