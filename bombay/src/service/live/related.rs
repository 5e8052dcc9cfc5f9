//! Reads the rows that a window's rows lead to. Many are read side by side, so a store can answer them with one query.

use std::sync::Arc;

use bombay_runtime::platform::BoxFuture;
use futures_util::future::try_join_all;

use super::examine::Draft;
use super::pass::{Cost, Pass};
use super::reader::{LIGHT_ROWS, Limit, Reader};
use super::rows::{Page, RANGE_OVERHEAD, Rows};
use super::watchers::Interest;
use crate::domain::index::conditions::Conditions;
use crate::domain::key_ranges::KeyRanges;
use crate::service::budget::cpu::heavy;
use crate::service::problem::Problem;

/// The rows of a window whose relations are read at once: at first, and at most. What the first have read shows how many
/// can follow, since one step of each is in memory before it is counted.
const SIDE_BY_SIDE: (usize, usize) = (4, 128);
/// What the related rows that are read at once should take.
const BYTES_AT_ONCE: usize = 2 << 20;

impl Reader {
    /// Makes rows of `drafts`. `root` is the key of the window's own row that they are shown in, unless they are its own.
    pub(super) async fn relate(
        &self,
        drafts: Vec<Draft>,
        root: Option<&[u8]>,
        pass: &Pass<'_>,
    ) -> Result<Rows, Problem> {
        if self.related.is_empty() {
            return Ok(drafts.into_iter().map(|draft| (draft.key, Arc::new(draft.row))).collect());
        }
        let _heavy = heavy(drafts.len() * self.related.len() > LIGHT_ROWS / 4).await;
        let (mut rows, mut drafts, mut at_once) = (Rows::new(), drafts.into_iter(), SIDE_BY_SIDE.0);
        while drafts.len() > 0 {
            let reads: Vec<_> = drafts.by_ref().take(at_once).map(|draft| self.complete(draft, root, pass)).collect();
            let completed = try_join_all(reads).await?;
            let largest = completed.iter().map(|draft| draft.row.bytes()).max().unwrap_or(1);
            at_once = (BYTES_AT_ONCE / largest).clamp(1, SIDE_BY_SIDE.1);
            rows.extend(completed.into_iter().map(|draft| (draft.key, Arc::new(draft.row))));
        }
        Ok(rows)
    }

    async fn complete(&self, mut draft: Draft, root: Option<&[u8]>, pass: &Pass<'_>) -> Result<Draft, Problem> {
        for (reader, lead) in self.related.iter().zip(std::mem::take(&mut draft.leads)) {
            let page = reader.related_page(lead, root.unwrap_or(&draft.key), pass).await?;
            draft.row.related.push(page);
        }
        Ok(draft)
    }

    /// The future is boxed, since related rows may have relations of their own.
    fn related_page<'a>(
        &'a self,
        lead: Conditions,
        root: &'a [u8],
        pass: &'a Pass<'_>,
    ) -> BoxFuture<'a, Result<Page, Problem>> {
        Box::pin(async move {
            let plan = self.plan(Some(lead), &self.rows.standing().await)?;
            // An empty page counts too, or relations of relations could multiply without a bound.
            let seeks = plan.seeks().max(1);
            pass.charge(self, Cost::Seeks(seeks))?;
            pass.charge(self, Cost::Bytes(seeks * RANGE_OVERHEAD))?;
            if let Some(watcher) = pass.watcher {
                let index = Some(plan.narrowest.index);
                let interest = Interest { watcher: watcher.clone(), as_key: Some(root.into()), index };
                let watch = self.rows.watch(plan.narrowest.entries(&KeyRanges::all()), interest);
                pass.watches.lock().entry(root.into()).or_default().push(watch);
            }
            let standing = self.rows.standing().await;
            let limit = if pass.limit == Limit::Capacity { Limit::Capacity } else { Limit::CapacityAsPageEnd };
            let read = self.read(&plan, &standing, limit, pass).await?;
            Ok(Page { ranges: seeks, ..self.page(&plan, &standing, read, Some(root), pass).await? })
        })
    }
}
