//! Sorts a window's rows in memory, where they are few and the index that finds them has another order.

use std::sync::Arc;

use super::pass::{Cost, Pass};
use super::plan::{MAX_SORTED, Plan};
use super::reader::{FIRST_RELATED_STEP, LIGHT_BYTES, LIGHT_ROWS, Read, Reader};
use super::rows::Gap;
use super::total::ENTRIES_PER_ROW;
use crate::domain::key_ranges::KeyRanges;
use crate::engine::api::walk::scan::Scan;
use crate::engine::api::walk::{Found, Walk};
use crate::engine::consumer::changes::Standing;
use crate::engine::panic_to_error;
use crate::service::budget::cpu::{Heavy, heavy};
use crate::service::problem::Problem;

/// A row up to this size is kept while rows are sorted. A larger one is fetched again if it is on the page.
const MAX_KEPT_BYTES: usize = 1_024;

impl Reader {
    /// Begins to go through the rows in their order.
    pub(super) async fn start(
        &self,
        plan: &Plan,
        standing: &Standing,
        pass: &Pass<'_>,
        read: &mut Read,
        off_workers: &mut Option<Heavy>,
    ) -> Result<Walk, Problem> {
        let walk =
            |scan: &Scan, within| self.tables().walk(scan, within, plan.direction, standing.has_built(scan.index));
        if let Some(in_order) = plan.in_order.as_ref().filter(|_| !plan.is_read_whole)
            && (*in_order == plan.narrowest || self.finds_many(&plan.narrowest, pass).await?)
        {
            return Ok(walk(in_order, &plan.within));
        }
        let (all, mut placed, mut seen) = (KeyRanges::all(), Vec::new(), 0);
        let mut unsorted = walk(&plan.narrowest, &all);
        while !unsorted.is_done() {
            let (step, keys);
            let wanted = if pass.is_root(self) { MAX_SORTED } else { FIRST_RELATED_STEP.max(seen) };
            (unsorted, step, keys) = self.step(unsorted, wanted).await?;
            pass.charge(self, Cost::Rows(step.len()))?;
            seen += step.len();
            if off_workers.is_none() {
                let bytes: usize = step.iter().map(|found| found.stored.len()).sum();
                *off_workers = heavy(seen > LIGHT_ROWS || bytes > LIGHT_BYTES).await;
            }
            for found in step {
                let place = || {
                    let row = self.spec.lens.decode(&found.stored)?;
                    Ok(plan.judge(found.key(), &*row).1.then(|| plan.place(found.key(), &*row)).flatten())
                };
                match keys.lend(|| panic_to_error(place)) {
                    Ok(Some(position)) if plan.within.contains(&position) => {
                        let kept = if found.stored.len() <= MAX_KEPT_BYTES { found.stored } else { Vec::new() };
                        pass.charge(self, Cost::Bytes(kept.len()))?;
                        placed.extend(Found::at(position, plan.parts.len(), kept));
                    }
                    Ok(_) => {}
                    Err(_) => _ = read.gaps.insert(found.key().into(), Arc::new(Gap::Anonymous)),
                }
            }
        }
        placed.sort_by(|a, b| plan.direction.compare(&a.position, &b.position));
        placed.dedup_by(|a, b| a.position == b.position);
        read.extent.is_sorted = true;
        unsorted.go_through(placed);
        Ok(unsorted)
    }

    async fn finds_many(&self, scan: &Scan, pass: &Pass<'_>) -> Result<bool, Problem> {
        let count = self.count_entries(scan, MAX_SORTED + 1).await?;
        pass.charge(self, Cost::Rows(count / ENTRIES_PER_ROW)).map(|()| count > MAX_SORTED)
    }
}
