//! Retries and discards dead letters, one or many.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{DeadLetterId, Operation, Text};
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::dead_letter::{self, Viewer};
use crate::service::Principal;
use crate::wiring::CommandBus;
use crate::{DeadLetter, Error, Position};

/// Which dead letters an action is about. `All` and `Of` leave out those that only wait behind another, since they go
/// on by themselves.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::service) enum Letters {
    All,
    /// Those of the consumer with this name.
    Of(String),
    Listed(Vec<DeadLetterId>),
}

impl Display for Letters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all dead letters"),
            Self::Of(consumer) => write!(f, "all dead letters of {consumer}"),
            Self::Listed(ids) => f.write_str(&Vec::from_iter(ids.iter().map(ToString::to_string)).join(", ")),
        }
    }
}

/// What has become of several dead letters.
#[derive(Default)]
struct Counts {
    done: usize,
    gone: usize,
    failed: usize,
    first_failure: Option<String>,
    has_more: bool,
}

impl Counts {
    fn add(&mut self, id: &DeadLetterId, outcome: Result<(), Error>) -> Result<(), Error> {
        match outcome {
            Ok(()) => self.done += 1,
            Err(Error::NotFound) => self.gone += 1,
            // Each further letter would wait as long, and fail in the same way.
            Err(error @ (Error::Store(_) | Error::ShutDown | Error::ReadOnly)) => {
                return Err(Error::Unavailable(format!("{} were done, and then {error}", self.done)));
            }
            Err(error) => {
                self.failed += 1;
                self.first_failure.get_or_insert_with(|| format!("{id}: {error}"));
            }
        }
        Ok(())
    }

    fn into_outcome(self, verb: &str) -> Result<String, Error> {
        let Self { done, gone, failed, first_failure, has_more } = self;
        let parts = [
            Some(format!("{done} {verb}")),
            (gone > 0).then(|| format!("{gone} gone already")),
            has_more.then(|| format!("those after the first {MAX_ITEMS} left for another time")),
            first_failure.map(|first| format!("{failed} failed, first {first}")),
        ];
        let text = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        if failed == 0 { Ok(text) } else { Err(Error::Handler(text)) }
    }
}

impl<B: CommandBus> Operation<'_, B> {
    pub(super) async fn retry(&self, letters: Letters) -> Result<String, Error> {
        if let Some(id) = only(&letters) {
            return self.retry_one(id).await.map(|()| format!("{id} was handled"));
        }
        let (ids, mut counts) = self.select(letters).await?;
        for id in &ids {
            counts.add(id, self.retry_one(id).await)?;
        }
        counts.into_outcome("handled")
    }

    pub(super) async fn discard(&self, letters: Letters) -> Result<String, Error> {
        if let Some(id) = only(&letters) {
            return self.discard_one(id).await.map(|()| format!("{id} was discarded"));
        }
        let (ids, mut counts) = self.select(letters).await?;
        // The newest goes first. Otherwise one that waits would be handled as soon as the one before it had gone.
        for id in ids.iter().rev() {
            counts.add(id, self.discard_one(id).await)?;
        }
        counts.into_outcome("discarded")
    }

    /// The letters as they are now, in their order. One that fails later is not acted on unseen.
    async fn select(&self, letters: Letters) -> Result<(Vec<DeadLetterId>, Counts), Error> {
        let node = self.console.bus.inspector(self.database)?;
        let only = match letters {
            Letters::All => None,
            Letters::Of(view) if view.starts_with(dead_letter::VIEW) => Some(view),
            // A consumer that the bus no longer has may have left letters.
            Letters::Of(name) if name.contains(':') => Some(name),
            Letters::Of(name) => Some(self.consumer(&name)?.into()),
            Letters::Listed(ids) if ids.len() > MAX_ITEMS => return Err(Error::TooMany(MAX_ITEMS)),
            Letters::Listed(mut ids) => {
                ids.sort();
                return Ok((ids, Counts::default()));
            }
        };
        let (mut ids, mut after) = (Vec::new(), None::<(String, Position)>);
        while ids.len() <= MAX_ITEMS {
            let from = after.as_ref().map(|(consumer, position)| (&consumer[..], *position));
            let page = node.dead_letters(only.as_deref(), from, 1_000).await?;
            let Some((consumer, position, _)) = page.last() else { break };
            after = Some((consumer.clone(), *position));
            let tried = page.into_iter().filter(|(.., letter)| letter.attempts > 0);
            ids.extend(tried.map(|(consumer, position, _)| DeadLetterId { consumer, position: Text(position.get()) }));
        }
        let counts = Counts { has_more: ids.len() > MAX_ITEMS, ..Counts::default() };
        ids.truncate(MAX_ITEMS);
        Ok((ids, counts))
    }

    async fn find(&self, id: &DeadLetterId) -> Result<(DeadLetter, Option<Viewer>), Error> {
        self.console.bus.inspector(self.database)?.dead_letter(self.full_name(&id.consumer), id.position()).await
    }

    async fn retry_one(&self, id: &DeadLetterId) -> Result<(), Error> {
        let bus = &self.console.bus;
        let (letter, viewer) = self.find(id).await?;
        // The bus alone would only remove a view's letter, since it cannot render the row.
        if let Some(row) = dead_letter::row_of_view(&letter.consumer) {
            let tenant = &letter.record.metadata.tenant;
            let viewer = viewer.map_or_else(|| self.principal.clone(), |it| Principal::of_viewer(it, tenant.clone()));
            if let Some(fault) = self.console.executor.views.fault_of_row(row, tenant, &viewer).await? {
                let reason = dead_letter::unrendered(&fault);
                bus.controls(self.database)?.count_attempt(&id.consumer, id.position(), reason.clone()).await?;
                return Err(Error::Handler(reason));
            }
        }
        bus.tenants().dead_letters().retry(&letter).await
    }

    async fn discard_one(&self, id: &DeadLetterId) -> Result<(), Error> {
        let (letter, _) = self.find(id).await?;
        self.console.bus.tenants().dead_letters().discard(&letter).await
    }
}

fn only(letters: &Letters) -> Option<&DeadLetterId> {
    if let Letters::Listed(ids) = letters { ids.first().filter(|_| ids.len() == 1) } else { None }
}
