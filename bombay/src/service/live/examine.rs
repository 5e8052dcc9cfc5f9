//! Decides what becomes of one stored row in a window: whether the client may see it, has asked for it, and can be shown
//! it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xxhash_rust::xxh3::xxh3_64;

use super::lens::Shown;
use super::pass::Pass;
use super::plan::Plan;
use super::reader::Reader;
use super::rows::{Gap, Row};
use crate::Error;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::RowFields;
use crate::domain::personal::keys::Keys;
use crate::engine::consumer::dead_letter;
use crate::engine::panic_to_error;

/// The most dead letters that one pass over a window stores for rows that fail to render. A further failing row is left
/// out too, and gets its dead letter in a later pass.
const MAX_DEAD_LETTERS: usize = 100;

pub(super) enum Verdict {
    /// The client must not learn of the row.
    Hidden,
    /// The client may see the row, and it does not belong here.
    LeftOut,
    Shown(Draft),
    Gap(Arc<Gap>),
}

/// A row whose related rows have yet to be read.
pub(super) struct Draft {
    pub(super) key: Vec<u8>,
    pub(super) position: Vec<u8>,
    pub(super) row: Row,
    /// What the rows of each of the request's relations must meet.
    pub(super) leads: Vec<Conditions>,
}

impl Plan {
    /// Whether the principal's rights cover the row, and whether it also meets all other demands.
    pub(super) fn judge(&self, key: &[u8], row: &dyn RowFields) -> (bool, bool) {
        let (groups, rights) = (&self.demands.groups, &self.demands.rights);
        let is_allowed = groups[rights.clone()].iter().all(|rights| rights.are_met_by(key, row));
        let mut others = groups[..rights.start].iter().chain(&groups[rights.end..]);
        (is_allowed, is_allowed && others.all(|group| group.are_met_by(key, row)))
    }
}

impl Reader {
    /// `place` gives the position of a row that meets the plan's demands, or `None` if the row is not wanted there.
    pub(super) async fn examine(
        &self,
        plan: &Plan,
        (key, stored, keys): (&[u8], &[u8], &Keys),
        place: impl FnOnce(&dyn RowFields) -> Option<Vec<u8>>,
        pass: &Pass<'_>,
    ) -> Verdict {
        tokio::task::consume_budget().await;
        let (cause, gap) = match keys.lend(|| panic_to_error(|| self.render(plan, key, stored, place))) {
            Ok(Ok(verdict)) => return verdict,
            Ok(Err(cause)) => (cause.clone(), Gap::Named { key: self.key_text(key), cause: format!("{cause:.256}") }),
            Err(cause) => (cause.to_string(), Gap::Anonymous),
        };
        if pass.dead_letters.load(Relaxed) < MAX_DEAD_LETTERS {
            let (view, reason) = (&self.spec.view, dead_letter::unrendered(&cause));
            let row = (&view.declared.name[..], &self.key_text(key)[..], self.spec.lens.member().to_viewer());
            let reported = self.rows.report(row, pass.cause_of(self, key), reason).await;
            pass.dead_letters.fetch_add(usize::from(reported != Ok(false)), Relaxed);
            if let Err(error) = reported {
                tracing::error!(
                    view = view.declared.name, cause, %error,
                    "a row cannot be rendered, and no dead letter could be stored"
                );
            }
        }
        Verdict::Gap(Arc::new(gap))
    }

    /// The outer error is from the application's code. The inner one says why GraphQL cannot hold a row that the client
    /// may see.
    fn render(
        &self,
        plan: &Plan,
        key: &[u8],
        stored: &[u8],
        place: impl FnOnce(&dyn RowFields) -> Option<Vec<u8>>,
    ) -> Result<Result<Verdict, String>, Error> {
        let row = self.spec.lens.decode(stored)?;
        let (is_allowed, is_wanted) = plan.judge(key, &*row);
        let Some(position) = is_wanted.then(|| place(&*row)).flatten() else {
            let is_visible = is_allowed && matches!(panic_to_error(|| row.show(None)), Ok(Shown::LeftOut));
            return Ok(Ok(if is_visible { Verdict::LeftOut } else { Verdict::Hidden }));
        };
        let leads = self
            .spec
            .request
            .related
            .iter()
            .map(|(relation, _)| row.leads_to(*relation, key))
            .collect::<Result<_, _>>()?;
        let json = match row.show(Some(&self.writer))? {
            Shown::Hidden => return Ok(Ok(Verdict::Hidden)),
            Shown::LeftOut => return Ok(Ok(Verdict::LeftOut)),
            Shown::Unfit(cause) => return Ok(Err(cause)),
            Shown::Value(value) => value.to_string().into(),
        };
        let cursor = if self.is_list() { plan.order.cursor(&position).into() } else { Box::default() };
        let row = Row { key: self.key_text(key), cursor, json, related: Vec::new(), stored_hash: xxh3_64(stored) };
        Ok(Ok(Verdict::Shown(Draft { key: key.into(), position, row, leads })))
    }

    fn key_text(&self, key: &[u8]) -> String {
        panic_to_error(|| Ok((self.spec.view.key_text)(key))).unwrap_or_default()
    }
}
