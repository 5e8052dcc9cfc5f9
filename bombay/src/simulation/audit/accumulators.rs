//! Checks that each accumulator has the chunks that its head counts, and a deadline for as long as it has any.

use super::blobs::is_queued;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::engine::journal::accumulator::{self, Head};
use crate::engine::time::due::DueTask;
use crate::simulation::world::Violation;
use crate::store::port::{Read, Table};

pub(super) async fn check(store: &dyn Read, allows_dead_letters: bool) -> Result<(), Violation> {
    let entries = store.entries(Table::Accumulators, KeyRange::default(), usize::MAX).await?;
    let mut accounted_for = 0;
    for (key, value) in &entries {
        let Ok((aggregate, name, _)) = accumulator::parts(key) else { continue };
        let head: Head = codec::decode(value)?;
        let chunks = store.count(Table::Accumulators, &accumulator::chunks(key, 0, u32::MAX), usize::MAX).await?;
        let what = match head.due {
            None if chunks > 0 => "has chunks after they were deleted",
            Some(_) if chunks != head.chunks as usize => "has other chunks than its head counts",
            Some(_) if !allows_dead_letters && !is_queued(store, head.due, DueTask::Accumulator(key)).await? => {
                "has lost its deadline"
            }
            _ => {
                accounted_for += 1 + chunks;
                continue;
            }
        };
        return Err(Violation::new(format!("an accumulator `{name}` of `{aggregate}` {what}")));
    }
    if accounted_for == entries.len() { Ok(()) } else { Err(Violation::new("there are chunks of no accumulator")) }
}
