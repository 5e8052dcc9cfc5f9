//! How far every consumer has got, how many dead letters each has, and whether the log has lately gone back.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::{Queries, Text};
use crate::engine::consumer::projection::consumer_name;
use crate::engine::integration::mirrors::Terms;
use crate::engine::journal::rewind::Rewind;
use crate::{ConsumerStatus, Error, Position, Timestamp};

/// Counting dead letters stops at this number, since every open console polls this query.
const MAX_COUNTED: usize = 1_000;
/// The store itself would go on trying for much longer, and the page is to say soon why it is out of date.
const STORE_TIMEOUT: Duration = Duration::from_millis(2_500);
/// For how long a rewind is reported. Its note stays in the log for good.
const REWIND_SHOWN_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize)]
pub(crate) struct Progress {
    now: Text<Timestamp>,
    head: Text<Position>,
    consumers: Vec<Consumer>,
    letters: usize,
    /// Whether counting stopped at [`MAX_COUNTED`], so that there may be more dead letters than the counts say.
    has_more_letters: bool,
    rewind: Option<RecentRewind>,
}

#[derive(Serialize)]
struct RecentRewind {
    position: Text<Position>,
    time: Text<Timestamp>,
    text: Text<Rewind>,
}

#[derive(Serialize)]
struct Consumer {
    name: String,
    position: Text<Position>,
    lag: Text<u64>,
    parked: usize,
    letters: usize,
    trouble: Option<Text<Error>>,
    is_paused: bool,
    mirror: Option<Mirror>,
}

#[derive(Serialize)]
struct Mirror {
    service: &'static str,
    offer: String,
    has_converged: bool,
}

impl Queries<'_> {
    pub(crate) async fn progress(&self) -> Result<Progress, Error> {
        let head = tokio::time::timeout(STORE_TIMEOUT, self.node.head()).await;
        let head = head.unwrap_or_else(|_| Err(Error::Store("the database does not answer".into())))?;
        let statuses = self.node.consumers().await?;
        let mut letters = self.node.dead_letter_consumers(MAX_COUNTED + 1).await?;
        let has_more_letters = letters.len() > MAX_COUNTED;
        letters.truncate(MAX_COUNTED);
        let describing = statuses.into_iter().map(|status| {
            let own = letters.iter().filter(|consumer| **consumer == status.name).count();
            self.consumer(status, own)
        });
        let consumers = try_join_all(Vec::from_iter(describing)).await?;
        let rewind = self.node.latest_rewind().await?.filter(|(_, time, _)| self.node.now() < *time + REWIND_SHOWN_FOR);
        Ok(Progress {
            rewind: rewind.map(|(position, time, rewind)| RecentRewind {
                position: Text(position),
                time: Text(time),
                text: Text(rewind),
            }),
            now: Text(self.node.now()),
            head: Text(head),
            consumers,
            letters: letters.len(),
            has_more_letters,
        })
    }

    async fn consumer(&self, status: ConsumerStatus, letters: usize) -> Result<Consumer, Error> {
        let ConsumerStatus { name, position, lag, parked, trouble, .. } = status;
        let (is_paused, has_converged) =
            (self.node.hold(&name).await?.is_some(), self.node.has_converged(&name).await?);
        let mirror =
            self.outline.mirrors.iter().find(|terms| consumer_name(terms.keys.name, terms.keys.version) == name);
        let mirror = mirror.map(|Terms { from, offer: (offer, version), .. }| Mirror {
            service: from,
            offer: format!("{offer} v{version}"),
            has_converged,
        });
        let trouble = trouble.filter(|_| !is_paused).map(Text);
        Ok(Consumer { name, position: Text(position), lag: Text(lag), parked, letters, trouble, is_paused, mirror })
    }
}
