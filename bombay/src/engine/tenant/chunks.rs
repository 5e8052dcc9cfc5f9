//! Takes the calls about an accumulator to its tenant's database.

use bombay_runtime::platform::BoxFuture;
use tokio::sync::Semaphore;

use super::databases::Site;
use super::tenancy::Tenancy;
use crate::domain::accumulator::Progress;
use crate::domain::accumulator::handle::{Address, Chunks, IfNothing, Rejection};
use crate::engine::context::residence::paused;
use crate::{Error, Position};

/// Separates the errors upon which [`Tenancy::write`] acts from the answer. A rejection rests on reads alone, so it
/// counts only if the tenant is still at `site`.
async fn answer_at<T>(site: &Site, result: Result<T, Rejection>) -> Result<Result<T, Rejection>, Error> {
    match result {
        Err(Rejection::Failed(error)) => Err(error),
        Err(_) if !site.is_current().await? => Err(paused(&site.tenant)),
        answer => Ok(answer),
    }
}

impl Chunks for Tenancy {
    fn push<'a>(&'a self, at: Address<'a>, sequence: u32, chunk: &'a str) -> BoxFuture<'a, Result<(), Rejection>> {
        let pushing = move |site: Site| async move {
            answer_at(&site, site.node.accumulators.push(&site.tenant, at, sequence, chunk).await).await
        };
        Box::pin(async move { self.write(pushing).await? })
    }

    fn seal<'a>(&'a self, at: Address<'a>, last: u32, sha256: [u8; 32]) -> BoxFuture<'a, Result<Position, Rejection>> {
        let sealing = move |site: Site| async move {
            answer_at(&site, site.node.accumulators.seal(&site.tenant, at, (last, sha256), None).await).await
        };
        Box::pin(async move { self.write(sealing).await? })
    }

    fn read<'a>(&'a self, at: Address<'a>, from: u32, if_nothing: IfNothing) -> BoxFuture<'a, Result<Progress, Error>> {
        Box::pin(self.read_chunks(at, from, if_nothing, None))
    }
}

impl Tenancy {
    /// Like [`Chunks::read`], with a permit of `lookups` for each look at the store.
    pub(crate) async fn read_chunks(
        &self,
        at: Address<'_>,
        from: u32,
        if_nothing: IfNothing,
        lookups: Option<&Semaphore>,
    ) -> Result<Progress, Error> {
        self.read(move |site: Site| async move {
            site.node.accumulators.read(&site.tenant, at, from, if_nothing, lookups).await
        })
        .await
    }
}
