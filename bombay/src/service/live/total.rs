//! Counts the rows that a list's filter finds, without regard to its cursors and its size.

use super::lens::Shown;
use super::pass::{Cost, Pass};
use super::plan::Plan;
use super::reader::{LIGHT_BYTES, LIGHT_ROWS, Limit, Reader};
use super::rows::Total;
use crate::Error;
use crate::domain::key_ranges::KeyRanges;
use crate::engine::api::walk::Found;
use crate::engine::consumer::changes::Standing;
use crate::engine::panic_to_error;
use crate::service::budget::cpu::heavy;
use crate::service::problem::Problem;

/// Where no row has to be read, this many times the list's capacity is counted.
pub(super) const ENTRIES_PER_ROW: usize = 10;

impl Reader {
    /// `pass` pays for the count, if this is a page of related rows.
    pub(super) async fn total(
        &self,
        plan: &Plan,
        standing: &Standing,
        pass: Option<&Pass<'_>>,
    ) -> Result<Total, Problem> {
        if !self.spec.request.wants_total {
            return Ok(Total::default());
        }
        let (scan, capacity) = (&plan.narrowest, self.max_keys(Limit::Capacity));
        let (total, cost) = if scan.is_exact && standing.has_built(scan.index) && !self.needs_rendering() {
            let limit = ENTRIES_PER_ROW * capacity;
            let count = self.count_entries(scan, limit + 1).await?;
            (Total { count: count.min(limit), is_exact: count <= limit }, count / ENTRIES_PER_ROW)
        } else {
            // Where hidden rows are among those that are read, the count must not end because of them.
            let capacity = if plan.is_read_whole { self.max_keys(Limit::BytesOnly) } else { capacity };
            self.count_rows(plan, standing, capacity).await?
        };
        pass.map_or(Ok(()), |pass| pass.charge(self, Cost::Rows(cost))).map(|()| total)
    }

    fn needs_rendering(&self) -> bool {
        self.spec.view.declared.outline.has_render || !self.spec.request.filter.is_empty()
    }

    /// Returns the total, and how many rows were looked at.
    async fn count_rows(&self, plan: &Plan, standing: &Standing, capacity: usize) -> Result<(Total, usize), Problem> {
        let scan = &plan.narrowest;
        let mut walk = self.tables().walk(scan, &KeyRanges::all(), plan.direction, standing.has_built(scan.index));
        let (mut count, mut covered, mut bytes, mut off_workers) = (0, 0, 0, None);
        while !walk.is_done() {
            let (step, keys);
            (walk, step, keys) = self.step(walk, capacity + 1 - covered).await?;
            for found in step {
                if covered == capacity || bytes > self.account.limits().window_bytes {
                    return Ok((Total { count, is_exact: false }, covered));
                }
                (covered, bytes) = (covered + 1, bytes + found.stored.len());
                if off_workers.is_none() {
                    off_workers = heavy(covered > LIGHT_ROWS || bytes > LIGHT_BYTES).await;
                }
                let counts = keys.lend(|| Ok(panic_to_error(|| self.counts(plan, &found)) == Ok(true)));
                count += usize::from(counts.map_err(|error| self.failed(&error))?);
                tokio::task::consume_budget().await;
            }
        }
        Ok((Total { count, is_exact: true }, covered))
    }

    fn counts(&self, plan: &Plan, found: &Found) -> Result<bool, Error> {
        let row = self.spec.lens.decode(&found.stored)?;
        Ok(plan.judge(found.key(), &*row).1
            && plan.narrowest.place(found.key(), &*row).as_ref() == Some(&found.position)
            && (!self.needs_rendering() || matches!(row.show(Some(&self.writer))?, Shown::Value(_))))
    }
}
