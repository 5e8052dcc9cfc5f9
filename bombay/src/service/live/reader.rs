//! Reads the rows of a window, and enforces the limits on its keys and bytes. Past those a view is refused, and a list
//! ends early, with a cursor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::examine::{Draft, Verdict};
use super::pass::{Cost, Pass};
use super::plan::{Demands, Plan};
use super::rows::{Gaps, Page, PageInfo, Rows, Summary};
use super::tenant_rows::TenantRows;
use super::view::WindowSpec;
use super::watchers::Dirty;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::RowFields;
use crate::domain::personal::keys::Keys;
use crate::engine::api::walk::scan::Scan;
use crate::engine::api::walk::{Found, Tables, Walk};
use crate::engine::consumer::changes::Standing;
use crate::service::budget::cpu::{heavy, without_turns};
use crate::service::budget::{Account, Permits};
use crate::service::graphql::row::RowWriter;
use crate::service::problem::{Code, Problem};
use crate::{Error, Position};

/// Rendering more rows than this, or more bytes, is too long a step for the runtime's workers.
pub(super) const LIGHT_ROWS: usize = 128;
pub(super) const LIGHT_BYTES: usize = 32 << 10;
/// Where only bytes bound a window, each row counts for at least this many.
const MIN_ROW_BYTES: usize = 64;
/// Related rows are read a few at first, since a store answers many short reads together.
pub(super) const FIRST_RELATED_STEP: usize = 64;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub(in crate::service) struct Reader {
    /// Pays for the reads. For a live window it is the account of the principal that opened it.
    pub(super) account: Arc<Account>,
    pub(super) spec: Arc<WindowSpec>,
    pub(super) rows: TenantRows,
    pub(super) writer: RowWriter,
    pub(super) related: Vec<Reader>,
}

/// What bounds a read, beside the bytes of its rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    Capacity,
    /// For a window that is open: the capacity ends a page that can have a cursor, and refuses nothing.
    CapacityAsPageEnd,
    BytesOnly,
}

/// How far a read has got.
#[derive(Default)]
pub(super) struct Extent {
    /// The last position that the window covers. It is `None` if the window has all rows that are left.
    pub(super) end: Option<Vec<u8>>,
    /// The key of the first row past the page, which is at `end`, and has shown that another page follows.
    pub(super) next_key: Option<Vec<u8>>,
    /// Whether a limit has ended the read before the page was full.
    is_cut: bool,
    /// Whether the rows were sorted, and not read in their order.
    pub(super) is_sorted: bool,
    /// How many stored rows were looked at.
    pub(super) covered: usize,
}

#[derive(Default)]
pub(super) struct Read {
    /// By their keys, since a row that moves during the read may be met twice.
    pub(super) drafts: BTreeMap<Vec<u8>, Draft>,
    pub(super) gaps: Gaps,
    pub(super) extent: Extent,
}

pub(in crate::service) fn too_many_keys(capacity: usize) -> Problem {
    Code::WindowTooLarge
        .because(format_args!("a window covers at most {capacity} keys; narrow it with `first`, `after` or `keys`"))
}

pub(super) fn too_many_bytes(limit: usize) -> Problem {
    Code::WindowTooLarge.because(format_args!("a window holds at most {} MiB; lower `first`", limit >> 20))
}

impl Reader {
    pub(super) fn new(spec: Arc<WindowSpec>, account: Arc<Account>) -> Result<Self, Problem> {
        let related =
            spec.related.iter().map(|spec| Self::new(spec.clone(), account.clone())).collect::<Result<_, _>>()?;
        let writer = RowWriter::new(spec.view.declared.row.clone(), &spec.request.filter);
        Ok(Self { rows: spec.view.rows_at(&spec.location)?, writer, account, spec, related })
    }

    pub(super) fn is_list(&self) -> bool {
        self.spec.view.declared.is_list
    }

    pub(super) fn tables(&self) -> &Tables {
        &self.rows.tables
    }

    /// Waits for the right to read the window.
    pub(super) async fn scan(&self) -> Permits {
        self.account.scan(self.spec.location.database()).await
    }

    /// Past this many stored rows a read is refused.
    pub(super) fn max_keys(&self, limit: Limit) -> usize {
        let capacity = self.spec.view.declared.outline.capacity;
        if limit == Limit::Capacity {
            capacity
        } else {
            capacity.max(self.account.limits().window_bytes / MIN_ROW_BYTES)
        }
    }

    /// Reads the window once. If `written` is given, this first waits until the projections have reached that position.
    /// The rows are in no pool, so the permits must be held until they are dropped.
    pub(super) async fn query(&self, written: Option<Position>) -> Result<(Page, Permits), Problem> {
        if let Some(position) = written {
            let waiting = tokio::time::timeout(WRITE_TIMEOUT, self.reach(position));
            waiting
                .await
                .unwrap_or(Err(Error::TimedOut))
                .map_err(|error| Problem::of(&self.spec.view.declared.name, error))?;
        }
        let standing = self.rows.standing().await;
        let (plan, permits, dirty) = (self.plan(None, &standing)?, self.scan().await, Dirty::default());
        let pass = Pass::new(self, Limit::Capacity, &dirty, None);
        let read = self.read(&plan, &standing, Limit::Capacity, &pass).await?;
        Ok((self.page(&plan, &standing, read, None, &pass).await?, permits))
    }

    async fn reach(&self, position: Position) -> Result<(), Error> {
        let rows = self.rows.clone();
        without_turns(async move { rows.reach(position).await }).await?;
        for related in &self.related {
            Box::pin(related.reach(position)).await?;
        }
        Ok(())
    }

    /// `relation` is what the rows must meet to be those of one row of another list.
    pub(super) fn plan(&self, relation: Option<Conditions>, standing: &Standing) -> Result<Plan, Problem> {
        let WindowSpec { view, rights, request, .. } = &*self.spec;
        let (catalog, mut demands) = (&self.tables().catalog, Demands::new(relation, rights, request));
        let blinded = demands.groups.iter_mut().try_for_each(|group| self.tables().blind(group));
        blinded.map_err(|error| Problem::of(&view.declared.name, error))?;
        if !self.is_list() {
            return Ok(Plan::by_key(catalog, demands));
        }
        Plan::choose(catalog, &view.declared.outline, standing, request, demands)
            .map_err(|error| Problem::of(&view.declared.name, error))
    }

    /// Reads the window's own rows. It looks at no more than one row past the limit on keys.
    pub(super) async fn read(
        &self,
        plan: &Plan,
        standing: &Standing,
        limit: Limit,
        pass: &Pass<'_>,
    ) -> Result<Read, Problem> {
        let (request, max_keys, max_bytes) =
            (&self.spec.request, self.max_keys(limit), self.account.limits().window_bytes);
        let size = request.size.unwrap_or(usize::MAX);
        let wanted = size.saturating_add(request.wants_page_info.into());
        let page_end = if limit == Limit::CapacityAsPageEnd { self.max_keys(Limit::Capacity) } else { max_keys };
        let (mut read, mut off_workers) = (Read::default(), None);
        if wanted == 0 {
            read.extent.end = Some(Vec::new());
            return Ok(read);
        }
        let mut walk = self.start(plan, standing, pass, &mut read, &mut off_workers).await?;
        let (mut stored_bytes, mut shown_bytes, mut last_visible) = (0, 0, None);
        while !walk.is_done() {
            // Read at least as many rows as have been skipped so far. Steps then grow when a filter rejects most rows,
            // which keeps the number of reads low.
            let (shown, covered) = (read.drafts.len(), read.extent.covered);
            let most = if pass.is_root(self) { usize::MAX } else { covered.max(FIRST_RELATED_STEP) };
            let (step, keys);
            (walk, step, keys) =
                self.step(walk, (wanted - shown).max(covered - shown).min(most).min(max_keys + 1 - covered)).await?;
            pass.charge(self, Cost::Rows(if read.extent.is_sorted { 0 } else { step.len() }))?;
            for found in step {
                let is_past_bytes = stored_bytes.max(shown_bytes) > max_bytes;
                if read.extent.covered >= if last_visible.is_some() { page_end } else { max_keys } || is_past_bytes {
                    let problem = if is_past_bytes || limit != Limit::Capacity {
                        too_many_bytes(max_bytes)
                    } else {
                        too_many_keys(max_keys)
                    };
                    // A cursor would give a hidden row away, so the page ends at the last one that the client may see.
                    (read.extent.end, read.extent.is_cut) =
                        (Some(last_visible.filter(|_| self.is_list()).ok_or(problem)?), true);
                    return Ok(read);
                }
                (read.extent.covered, stored_bytes) = (read.extent.covered + 1, stored_bytes + found.stored.len());
                if off_workers.is_none() {
                    off_workers = heavy(read.extent.covered > LIGHT_ROWS || stored_bytes > LIGHT_BYTES).await;
                }
                let place =
                    |row: &dyn RowFields| plan.place(found.key(), row).filter(|position| *position == found.position);
                match self.examine(plan, (found.key(), &found.stored, &keys), place, pass).await {
                    Verdict::Hidden => continue,
                    Verdict::LeftOut => {}
                    Verdict::Shown(next) if read.drafts.len() == size => {
                        (read.extent.end, read.extent.next_key) = (Some(next.position), Some(next.key));
                        return Ok(read);
                    }
                    Verdict::Shown(draft) => {
                        pass.charge(self, Cost::Bytes(draft.row.bytes()))?;
                        shown_bytes += draft.row.bytes();
                        read.drafts.insert(draft.key.clone(), draft);
                    }
                    Verdict::Gap(gap) => {
                        read.gaps.insert(found.key().into(), gap);
                        continue;
                    }
                }
                if !self.is_list() && stored_bytes.max(shown_bytes) > max_bytes {
                    return Err(too_many_bytes(max_bytes));
                } else if read.drafts.len() == wanted {
                    read.extent.end = Some(found.position);
                    return Ok(read);
                }
                last_visible = Some(found.position);
            }
            tokio::task::consume_budget().await;
        }
        Ok(read)
    }

    /// The walk's next rows, with the keys for their personal values.
    pub(super) async fn step(&self, mut walk: Walk, wanted: usize) -> Result<(Walk, Vec<Found>, Keys), Problem> {
        let read = async move {
            let rows = walk.next(wanted).await?;
            walk.tables.keys(&rows).await.map(|keys| (walk, rows, keys))
        };
        without_turns(read).await.map_err(|error| self.failed(&error))
    }

    pub(super) async fn count_entries(&self, scan: &Scan, limit: usize) -> Result<usize, Problem> {
        let (tables, scan) = (self.tables().clone(), scan.clone());
        without_turns(async move { tables.count(&scan, limit).await }).await.map_err(|error| self.failed(&error))
    }

    /// Reads one row of a live window, wherever it now belongs up to the position `end`.
    pub(super) async fn read_row(
        &self,
        plan: &Plan,
        key: &[u8],
        end: Option<&[u8]>,
        pass: &Pass<'_>,
    ) -> Result<Verdict, Problem> {
        let (account, tables, wanted) = (self.account.clone(), self.tables().clone(), key.to_vec());
        let read = async move {
            let Some(stored) = account.look_up(tables.get(&wanted)).await? else { return Ok(None) };
            Ok(Some((tables.keys(&[&stored]).await?, stored)))
        };
        let Some((keys, stored)) = without_turns(read).await.map_err(|error| self.failed(&error))? else {
            return Ok(Verdict::Hidden);
        };
        let _heavy = heavy(stored.len() > LIGHT_BYTES).await;
        let is_inside = |position: &Vec<u8>| {
            plan.within.contains(position) && end.is_none_or(|end| plan.direction.compare(position, end).is_le())
        };
        Ok(self.examine(plan, (key, &stored, &keys), |row| plan.place(key, row).filter(is_inside), pass).await)
    }

    /// Completes `read` with its related rows and its total. `root` is the key of the window's own row that shows this
    /// page, if it is a related one.
    pub(super) async fn page(
        &self,
        plan: &Plan,
        standing: &Standing,
        read: Read,
        root: Option<&[u8]>,
        pass: &Pass<'_>,
    ) -> Result<Page, Problem> {
        let rows = self.relate(read.drafts.into_values().collect(), root, pass).await?;
        let (page_info, total) =
            (self.page_info(plan, &read.extent, &rows), self.total(plan, standing, Some(pass)).await?);
        Ok(Page::of(&rows, &read.gaps, Summary { page_info, total, state: standing.state_with(&plan.indexes()) }))
    }

    pub(super) fn page_info(&self, plan: &Plan, extent: &Extent, rows: &Rows) -> PageInfo {
        let request = &self.spec.request;
        if !request.wants_page_info {
            return PageInfo::default();
        }
        let cursors = || rows.values().map(|row| &row.cursor);
        let (first, last) = (cursors().min().cloned(), cursors().max().cloned());
        let (has_more, cut) = (
            extent.end.is_some(),
            extent.end.as_ref().filter(|_| extent.is_cut).map(|end| plan.order.cursor(end).into()),
        );
        match request.is_from_end {
            false => PageInfo {
                has_previous_page: request.after.is_some(),
                has_next_page: has_more,
                start_cursor: first,
                end_cursor: cut.or(last),
            },
            true => PageInfo {
                has_previous_page: has_more,
                has_next_page: request.before.is_some(),
                start_cursor: cut.or(first),
                end_cursor: last,
            },
        }
    }

    /// Returns if the tenant is still where it has been read. Otherwise the rows may be incomplete, and the sessions
    /// are about to leave for another window.
    pub(super) async fn confirm(&self) -> Result<(), Problem> {
        let location = self.spec.location.clone();
        match without_turns(async move { location.is_current().await }).await {
            Ok(false) => std::future::pending().await,
            is_current => is_current.map(drop).map_err(|error| self.failed(&error)),
        }
    }

    pub(super) fn failed(&self, error: &Error) -> Problem {
        Problem::internal(&self.spec.view.declared.name, error)
    }
}
