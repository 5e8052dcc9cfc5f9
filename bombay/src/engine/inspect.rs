//! What a simulation looks at inside a running bus, without making it do anything.

use super::causes::Owners;
use super::consumer::letter::{self, Letter};
use super::due::Due;
use super::handle::Bus;
use super::station::Station;
use super::wiring::{CommandBus, Wiring};
use crate::domain::codec;
use crate::store::partition::Partitions;
use crate::store::port::{Read, Span, Table};
use crate::{Error, Position, Timestamp};

pub(crate) fn owners<B: CommandBus>() -> Owners {
    Owners(Wiring::<B>::plan().owners)
}

/// The consumer, position and reason of a stored dead letter.
pub(crate) fn letter<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a str, Position, String)> {
    let (consumer, position) = letter::parse_key(key).ok()?;
    Some((consumer, position, codec::decode::<Letter>(value).ok()?.reason))
}

/// The time of the first entry in the due queue; `Timestamp::MAX` if there is none.
pub(crate) async fn first_due(store: &dyn Read) -> Result<Timestamp, Error> {
    let page = store.scan(Table::Due, &Span::default(), 1).await?;
    Ok(page.items.first().and_then(|(key, _)| Due::time_of(key)).unwrap_or(Timestamp::MAX))
}

impl<B: CommandBus> Bus<B> {
    pub(crate) fn station(&self) -> &bombay_runtime::Shared<Station> {
        &self.engine.station
    }
}

impl Station {
    pub(crate) fn consumer_names(&self) -> impl Iterator<Item = &str> {
        self.consumers.iter().map(|consumer| &*consumer.name)
    }

    pub(crate) fn is_telling(&self) -> bool {
        self.telling.receiver_count() > 0
    }

    /// A consumer here that has not reached `head`.
    pub(crate) fn laggard(&self, head: Position) -> Option<&str> {
        let mine = self.core.placement.share.borrow().mine;
        let laggard = self.consumers.iter().find(|consumer| {
            let (progress, share) = (consumer.progress.borrow(), mine.shared_with(consumer.partitions));
            let is_done = progress.share == share && progress.cursor >= head;
            consumer.is_running && share != Partitions::NONE && !is_done
        });
        laggard.map(|consumer| &*consumer.name)
    }
}
