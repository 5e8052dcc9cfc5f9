//! What each principal sees of a projection.

use std::any::TypeId;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::keys::Keys;
use super::subset::Subset;
use crate::domain::index::conditions::Conditions;
use crate::engine::MAX_ITEMS;
use crate::service::Principal;
use crate::{BoxError, Index, Projection, Stored};

const MAX_CAPACITY: usize = 1_000_000;

type OfPrincipal<T> = Box<dyn Fn(&Principal) -> T + Send + Sync>;
pub(super) type Render<P, C, V> = Arc<dyn Fn(&C, P) -> Result<Option<V>, BoxError> + Send + Sync>;
/// Finds the rows that a row leads to.
pub(super) type Lead<P> = Box<dyn Fn(&<P as Projection>::Key, &P) -> Conditions + Send + Sync>;

/// What each principal sees of the projection `P`: which rows, and as which type `V`.
///
/// By default everyone with the view's scope sees every row as it is stored.
///
/// ```
/// # use {bombay::service::*, book::*};
/// # const READ: Scope = Scope::new("read");
/// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
/// // Each member sees only their own row.
/// let own = ViewOptions::<Member>::default().keys(|who| Keys::only([who.id().to_owned()]));
/// let service = service.view_with("myLoans", READ, own);
/// assert!(service.sdl()?.contains("myLoans("));
/// # Ok::<(), bombay::Error>(())
/// ```
#[must_use]
pub struct ViewOptions<P: Projection, C = (), V = P> {
    pub(super) rows: RowRules<P>,
    pub(in crate::service) outline: Outline,
    pub(super) cohort: OfPrincipal<C>,
    pub(super) render: Render<P, C, V>,
}

/// The application's functions that select rows.
pub(super) struct RowRules<P: Projection> {
    pub(super) keys: OfPrincipal<Keys<P::Key>>,
    pub(super) subsets: Vec<OfPrincipal<Conditions>>,
    /// One for each of the outline's relations.
    pub(super) leads: Vec<Lead<P>>,
}

/// The options that need no type of the application's.
#[derive(Clone)]
pub(in crate::service) struct Outline {
    pub(in crate::service) capacity: usize,
    pub(in crate::service) relations: Vec<Relation>,
    pub(super) has_render: bool,
    pub(in crate::service) spans_tenants: bool,
    /// The indexed fields that clients may use although there is a `render`.
    offered: Vec<usize>,
    /// The first of the options that only a list can have.
    pub(in crate::service) needs_list: Option<&'static str>,
}

#[derive(Clone)]
pub(in crate::service) struct Relation {
    pub(in crate::service) field: String,
    /// The name of the list that it leads to, and the type of that list's projection.
    pub(in crate::service) list: String,
    pub(in crate::service) projection: (TypeId, &'static str),
    pub(in crate::service) has_many: bool,
}

impl Outline {
    /// Whether clients may filter and sort by this indexed field. `render` may hide a field, which an order or a cursor
    /// would then give away.
    pub(in crate::service) fn offers(&self, field: usize) -> bool {
        !self.has_render || self.offered.contains(&field)
    }
}

impl<P: Projection> Default for ViewOptions<P> {
    fn default() -> Self {
        let (relations, has_render, spans_tenants, offered, needs_list) = Default::default();
        Self {
            rows: RowRules { keys: Box::new(|_| Keys::all()), subsets: Vec::new(), leads: Vec::new() },
            outline: Outline { capacity: MAX_ITEMS, relations, has_render, spans_tenants, offered, needs_list },
            cohort: Box::new(|_| ()),
            render: Arc::new(|(), row| Ok(Some(row))),
        }
    }
}

impl<P: Projection, C, V> ViewOptions<P, C, V> {
    /// Limits each principal to the rows whose keys `keys` returns for it. If this is called several times, a principal
    /// sees only the rows that every call allows.
    ///
    /// See [`Keys`] for an example.
    pub fn keys(mut self, keys: impl Fn(&Principal) -> Keys<P::Key> + Send + Sync + 'static) -> Self {
        let before = self.rows.keys;
        self.rows.keys = Box::new(move |principal| before(principal).intersection(&keys(principal)));
        self
    }

    /// Limits each principal of a [list](crate::service::Service::list_with) to the rows that `rows` returns for it,
    /// such as `Case::QUEUE.under(principal.id())`. Each call narrows the one before, and so does [`keys`](Self::keys).
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # #[derive(bombay::Indexed, serde::Serialize, serde::Deserialize)] #[index(of_member = member)]
    /// # struct Hold { member: String }
    /// # #[bombay::projection(name = "hold", key = Barcode)]
    /// # impl Hold { #[on(Book)] fn book(_: &mut bombay::Rows<Self>, _: &bombay::Recorded<Book>) {} }
    /// # fn main() {
    /// // `Hold` has `#[index(of_member = member)]`.
    /// let own = ViewOptions::<Hold>::default()
    ///     .within(|who| Hold::OF_MEMBER.under(who.id()))
    ///     .expose_index(Hold::OF_MEMBER)
    ///     .render(|_who| (), |(), hold| Ok(Some(hold.member)));
    /// # }
    /// ```
    pub fn within<S: Into<Subset<P>>>(mut self, rows: impl Fn(&Principal) -> S + Send + Sync + 'static) -> Self {
        self.outline.needs_list.get_or_insert("within");
        self.rows.subsets.push(Box::new(move |principal| rows(principal).into().0));
        self
    }

    /// Lets the clients of a list that has a [`render`](ViewOptions::render) filter, sort and search by the fields of
    /// `index`. They can then learn those fields of the rows that they see, even where `render` leaves them out. A list
    /// without `render` offers all indexes.
    ///
    /// See [`within`](Self::within) for an example.
    pub fn expose_index<Parts>(mut self, index: Index<P, Parts>) -> Self {
        self.outline.needs_list.get_or_insert("expose_index");
        self.outline.offered.extend(index.fields());
        self
    }

    /// Sets how many stored rows a window may cover, shown or not, up to a million. The default is 10,000. A live window
    /// may outgrow this once it is open.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// let for_operators = ViewOptions::<Member>::default().capacity(100_000).across_tenants();
    /// ```
    pub fn capacity(mut self, keys: usize) -> Self {
        self.outline.capacity = keys.clamp(1, MAX_CAPACITY);
        self
    }

    /// Lets every principal with the view's scope read the rows of any [tenant](crate::service::Service::tenant), which
    /// it names in the argument `tenant`. A relation leads only to a list that has this too.
    ///
    /// See [`capacity`](Self::capacity) for an example.
    pub fn across_tenants(mut self) -> Self {
        self.outline.spans_tenants = true;
        self
    }

    /// Gives each entry of a list the `field`, which is a page of the rows that `rows` finds in the service's `list` of
    /// `Q`. A client needs that list's scope, and sees of those rows what it would see there.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # #[derive(bombay::Indexed, serde::Serialize, serde::Deserialize)] #[index(of_member = member)]
    /// # struct Hold { member: String }
    /// # #[bombay::projection(name = "hold", key = Barcode)]
    /// # impl Hold { #[on(Book)] fn book(_: &mut bombay::Rows<Self>, _: &bombay::Recorded<Book>) {} }
    /// # fn main() {
    /// // `Hold` has `#[index(of_member = member)]`, and the service has the lists `holds` and `members`.
    /// let members = ViewOptions::<Member>::default()
    ///     .has_many::<Hold, _>("holds", "holds", |member, _row| Hold::OF_MEMBER.under(member));
    /// let holds = ViewOptions::<Hold>::default()
    ///     .has_one::<Member>("holder", "members", |_book, hold| Some(hold.member.clone()));
    /// # }
    /// ```
    pub fn has_many<Q: Projection, S: Into<Subset<Q>>>(
        self,
        field: &str,
        list: &str,
        rows: impl Fn(&P::Key, &P) -> S + Send + Sync + 'static,
    ) -> Self {
        self.relation::<Q>(field, list, true, Box::new(move |key, row| rows(key, row).into().0))
    }

    /// As [`has_many`](Self::has_many), but the field is the one entry whose key `key` finds, or null.
    ///
    /// See [`has_many`](Self::has_many) for an example.
    pub fn has_one<Q: Projection>(
        self,
        field: &str,
        list: &str,
        key: impl Fn(&P::Key, &P) -> Option<Q::Key> + Send + Sync + 'static,
    ) -> Self {
        self.relation::<Q>(
            field,
            list,
            false,
            Box::new(move |own, row| Conditions::on_keys(Keys::only(key(own, row)).0)),
        )
    }

    fn relation<Q: Projection>(mut self, field: &str, list: &str, has_many: bool, lead: Lead<P>) -> Self {
        self.outline.needs_list.get_or_insert(if has_many { "has_many" } else { "has_one" });
        let projection = (TypeId::of::<Q>(), Q::NAME);
        self.outline.relations.push(Relation { field: field.into(), list: list.into(), projection, has_many });
        self.rows.leads.push(lead);
        self
    }
}

impl<P: Projection> ViewOptions<P> {
    /// Sets how rows are shown. `render` turns a row into the value that the client gets, or returns `None` to hide it.
    ///
    /// `render` does not get the principal. It gets the principal's *cohort*: the value, such as a role, that `cohort`
    /// derives from the principal. Subscriptions to the same rows with equal cohorts share the work of rendering. A row
    /// for which `render` fails is left out and becomes a dead letter, and the client gets an error without its key.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # const READ: Scope = Scope::new("read");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Standing { loans: u32, overdue: Option<u32> }
    ///
    /// let options = ViewOptions::<Member>::default().render(
    ///     |who| who.has(DESK),
    ///     |is_desk, member| Ok(Some(Standing { loans: member.loans, overdue: is_desk.then_some(member.overdue) })),
    /// );
    /// assert!(service.view_with("members", READ, options).sdl()?.contains("Standing"));
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn render<Cohort: Clone + Eq + Hash + Send + Sync + 'static, Shown: Stored>(
        self,
        cohort: impl Fn(&Principal) -> Cohort + Send + Sync + 'static,
        render: impl Fn(&Cohort, P) -> Result<Option<Shown>, BoxError> + Send + Sync + 'static,
    ) -> ViewOptions<P, Cohort, Shown> {
        let outline = Outline { has_render: true, ..self.outline };
        ViewOptions { rows: self.rows, outline, cohort: Box::new(cohort), render: Arc::new(render) }
    }
}

impl<P: Projection, C, V> fmt::Debug for ViewOptions<P, C, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewOptions").field("projection", &P::NAME).finish_non_exhaustive()
    }
}
