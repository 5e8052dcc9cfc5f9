//! Reads the rows that a window's rows lead to. Many are read side by side, so a store can answer them with one query.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bombay_runtime::platform::BoxFuture;
use futures_util::future::try_join_all;

use super::examine::Draft;
use super::reader::{LIGHT_ROWS, Limit, Pass, Reader, too_many_bytes};
use super::rows::{Page, Rows};
use super::watchers::Interest;
use crate::domain::index::conditions::Conditions;
use crate::domain::key_ranges::KeyRanges;
use crate::service::budget::cpu::heavy;
use crate::service::problem::{Code, Problem};

/// The rows of a window whose relations are read at once: at first, and at most. What the first have read shows how many
/// can follow, since all that is read side by side is in memory before it is counted.
const SIDE_BY_SIDE: (usize, usize) = (4, 128);
/// What the related rows that are read at once should take.
const BYTES_AT_ONCE: usize = 2 << 20;

/// Takes `amount` from what is `left`, and returns whether there was enough.
fn spend(left: &AtomicUsize, amount: usize) -> bool {
    left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
}

impl Pass<'_> {
    /// Counts related rows that have been looked at.
    pub(super) fn cover(&self, keys: usize) -> Result<(), Problem> {
        let cure = "the related rows are more than the list's capacity; lower `first`, here or in a relation";
        spend(&self.related_keys, keys).then_some(()).ok_or_else(|| Code::WindowTooLarge.because(cure))
    }
}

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
            // An empty page counts too, or relations of relations could multiply without a bound.
            pass.cover(1)?;
            let feed = &self.spec.view.feed;
            let plan = self.plan(Some(lead), &feed.standing().await)?;
            if let Some(watcher) = pass.watcher {
                let interest = Interest { watcher: watcher.clone(), as_key: Some(root.into()), is_list: true };
                let watch = feed.watchers.watch(plan.narrowest.entries(&KeyRanges::all()), interest);
                pass.watches.lock().entry(root.into()).or_default().push(watch);
            }
            let standing = feed.standing().await;
            let read = self.read(&plan, &standing, Limit::Capacity, pass).await?;
            pass.cover(read.extent.covered.saturating_sub(1))?;
            if !spend(&pass.related_bytes, read.drafts.values().map(|draft| draft.row.bytes()).sum()) {
                return Err(too_many_bytes(self.account.limits().window_bytes));
            }
            self.page(&plan, &standing, read, Some(root), pass).await
        })
    }
}
