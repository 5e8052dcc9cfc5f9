//! The same identity on a bus, with a saga whose deadline follows the platform's clock, and a projection.

use alloc::format;

use bombay::{BoxError, Store};

use super::log::{INCEPTION, ROTATION, USURPATION};
use super::{Say, expect, until};
use crate::keri::Message;
use crate::refusal::Refusal;
use crate::registry::{Activity, Bulletin, QUIET, Registry};

pub async fn announce(say: &mut impl Say) -> Result<(), BoxError> {
    let store = Store::memory();
    let registry = Registry::open(store.clone()).await?;
    let inception: Message = INCEPTION.parse()?;
    let prefix = inception.prefix;
    registry.accept(inception).await?;
    registry.shutdown().await?;

    // Opened again, so that the rotation is judged by a state that was replayed.
    let registry = Registry::open(store).await?;
    let refusal = registry.accept(USURPATION.parse()?).await.err().and_then(|error| error.refusal().copied());
    expect(refusal, Some(Refusal::NotCommitted { committed: 0, needed: 1 }))?;
    let began = registry.now();
    let receipt = registry.accept(ROTATION.parse()?).await?;
    say(&format!("bus: forged rotation refused, rotation accepted as version {}", receipt.version()));

    let activity = || async { registry.view::<Activity>().get(&prefix).await };
    until("the rotation is announced", || async { Ok(activity().await?.is_some_and(|row| row.announced.is_some())) })
        .await?;
    expect(activity().await?, Some(Activity { events: 2, announced: Some(1) }))?;
    let bulletins = registry.history::<Bulletin>(&prefix).await?;
    expect(bulletins.iter().filter(|bulletin| bulletin.time() >= began + QUIET).count(), 1)?;
    say("bus: a saga announced it after its deadline, and a projection shows it");
    Ok(registry.shutdown().await?)
}
