//! Rows as a client gets them, and what is said of them as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use heck::ToShoutySnakeCase;
use serde::Serialize;

use crate::ViewState;
use crate::engine::consumer::changes::Standing;

/// Roughly the memory that the maps take for each row, without its text.
pub(super) const ROW_OVERHEAD: usize = 256;
/// Roughly the memory that a related page takes without its rows, and that a watch on one range of them takes.
const PAGE_OVERHEAD: usize = 512;
pub(super) const RANGE_OVERHEAD: usize = 512;

#[derive(Debug, Default, PartialEq)]
pub(in crate::service) struct Row {
    pub(in crate::service) key: String,
    /// It is empty in a view, whose rows are in the order of their keys.
    pub(in crate::service) cursor: Box<str>,
    /// The rendered row. It is kept as text, which is several times smaller than a tree of values.
    pub(in crate::service) json: Box<str>,
    /// A page for each relation of the request.
    pub(in crate::service) related: Vec<Page>,
    /// A hash of the row as stored. When the rendered text is unchanged, this tells whether the same row was read twice
    /// or only a hidden field has changed.
    pub(super) stored_hash: u64,
}

impl Row {
    pub(in crate::service) fn bytes(&self) -> usize {
        let page = |Page { rows, ranges, .. }: &Page| {
            PAGE_OVERHEAD + ranges * RANGE_OVERHEAD + rows.iter().map(|row| ROW_OVERHEAD + row.bytes()).sum::<usize>()
        };
        self.key.len() + self.cursor.len() + self.json.len() + self.related.iter().map(page).sum::<usize>()
    }

    /// Whether the two are known to come from the same stored data. Of related rows, a hidden one may have changed.
    pub(super) fn is_same_as_stored(&self, other: &Self) -> bool {
        self.stored_hash == other.stored_hash && self.related.is_empty()
    }

    /// Whether a client could not tell the two apart.
    pub(super) fn looks_like(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Page, &Page)| {
            (&a.gaps, &a.summary, a.rows.len()) == (&b.gaps, &b.summary, b.rows.len())
                && a.rows.iter().zip(&b.rows).all(|(a, b)| a.looks_like(b))
        };
        (&self.key, &self.cursor, &self.json) == (&other.key, &other.cursor, &other.json)
            && self.related.iter().zip(&other.related).all(is_alike)
    }
}

/// A row that may belong in a window, and cannot be shown.
#[derive(Debug, PartialEq)]
pub(in crate::service) enum Gap {
    Named {
        key: String,
        cause: String,
    },
    /// The view's `render` has failed. It might have hidden the row, so the client must not learn the key.
    Anonymous,
}

/// These two are by the rows' keys.
pub(super) type Rows = BTreeMap<Vec<u8>, Arc<Row>>;
pub(super) type Gaps = BTreeMap<Vec<u8>, Arc<Gap>>;

/// A window's rows in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::service) struct Page {
    pub(in crate::service) rows: Vec<Arc<Row>>,
    pub(in crate::service) gaps: Vec<Arc<Gap>>,
    pub(in crate::service) summary: Summary,
    /// In how many ranges a page of related rows is watched.
    pub(in crate::service) ranges: usize,
}

impl Page {
    pub(super) fn of(rows: &Rows, gaps: &Gaps, summary: Summary) -> Self {
        let mut rows: Vec<_> = rows.values().cloned().collect();
        rows.sort_by(|a, b| a.cursor.cmp(&b.cursor));
        Self { rows, gaps: gaps.values().cloned().collect(), summary, ranges: 0 }
    }

    /// The state of these rows and of all that they lead to.
    pub(in crate::service) fn worst_state(&self) -> ViewState {
        self.rows.iter().flat_map(|row| &row.related).map(Self::worst_state).fold(self.summary.state, Ord::max)
    }
}

/// The fields have the names that clients know them by. What a request does not select stays at its default.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::service) struct Summary {
    pub(super) page_info: PageInfo,
    pub(super) total: Total,
    #[serde(serialize_with = "as_name")]
    pub(in crate::service) state: ViewState,
}

impl Summary {
    /// The summary of a plain view.
    pub(super) fn of(standing: &Standing) -> Self {
        Self { state: standing.state_with(&[]), ..Self::default() }
    }
}

impl Default for Summary {
    fn default() -> Self {
        Self { page_info: PageInfo::default(), total: Total::default(), state: ViewState::Current }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageInfo {
    pub(super) has_previous_page: bool,
    pub(super) has_next_page: bool,
    pub(super) start_cursor: Option<Box<str>>,
    pub(super) end_cursor: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Total {
    pub(super) count: usize,
    pub(super) is_exact: bool,
}

/// The name that clients know a state by.
pub(in crate::service) fn state_name(state: ViewState) -> String {
    format!("{state:?}").to_shouty_snake_case()
}

fn as_name<S: serde::Serializer>(state: &ViewState, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&state_name(*state))
}
