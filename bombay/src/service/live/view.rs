//! The exposed projections. A request is narrowed to what its principal may see, and subscriptions that end up alike
//! share one task.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use futures_util::FutureExt;
use tokio::sync::watch;

use super::feed::Feeds;
use super::lens::{self, Access, Lens};
use super::locations::{Locations, remove_when_unused};
use super::options::ViewOptions;
use super::reader::Reader;
use super::request::Request;
use super::rows::Page;
use super::tenant_rows::TenantRows;
use super::window::Window;
use super::window_state::WindowState;
use crate::Position;
use crate::domain::index::conditions::Conditions;
use crate::domain::key::key_text;
use crate::domain::tenant::Tenant;
use crate::engine::api::location::Location;
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::budget::Permits;
use crate::service::budget::{Account, Budget};
use crate::service::graphql::view::View;
use crate::service::problem::Problem;
use crate::{Projection, Stored};

/// A view or a list on the open bus.
pub(in crate::service) struct LiveView {
    pub(in crate::service) declared: Arc<View>,
    pub(super) feeds: Arc<Feeds>,
    pub(super) key_text: fn(&[u8]) -> String,
    pub(super) access: Access,
}

impl LiveView {
    pub(in crate::service) fn new<P: Projection, C: Clone + Eq + Hash + Send + Sync + 'static, V: Stored>(
        declared: Arc<View>,
        options: ViewOptions<P, C, V>,
        feeds: Arc<Feeds>,
    ) -> Arc<Self> {
        Arc::new(Self { declared, feeds, key_text: key_text::<P::Key>, access: lens::access(options) })
    }

    pub(super) fn rows_at(&self, location: &Location) -> Result<TenantRows, Problem> {
        self.feeds.at(location.clone()).map_err(|error| Problem::internal(&self.declared.name, &error))
    }
}

/// A request with all that its principal adds to it. Equal ones have the same answer.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct WindowSpec {
    pub(super) location: Location,
    pub(super) view: ByAddress<LiveView>,
    pub(super) lens: ByAddress<dyn Lens>,
    pub(super) rights: Vec<Conditions>,
    pub(super) request: Arc<Request>,
    /// One for each relation of the request.
    pub(super) related: Vec<Arc<WindowSpec>>,
}

/// Equal only to itself.
pub(super) struct ByAddress<T: ?Sized>(Arc<T>);

impl<T: ?Sized> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for ByAddress<T> {}

impl<T: ?Sized> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}

impl<T: ?Sized> Deref for ByAddress<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

pub(in crate::service) struct Views {
    /// In the order of their declaration, since each resolver finds its own by index.
    pub(in crate::service) all: Vec<Arc<LiveView>>,
    budget: Arc<Budget>,
    pub(in crate::service) locations: Arc<Locations>,
    /// The open windows. Each has at least one subscription, so the limit on subscriptions also limits this map.
    windows: Mutex<HashMap<Arc<WindowSpec>, watch::Sender<WindowState>>>,
}

impl Views {
    pub(in crate::service) fn new(
        all: Vec<Arc<LiveView>>,
        budget: Arc<Budget>,
        locations: Arc<Locations>,
    ) -> Arc<Self> {
        Arc::new(Self { all, budget, locations, windows: Mutex::default() })
    }

    /// The list that the relation with this number leads to. The schema has checked that there is one.
    pub(in crate::service) fn target_of(&self, view: &View, relation: usize) -> &Arc<LiveView> {
        let name = &view.outline.relations[relation].list;
        self.all.iter().find(|list| list.declared.name == *name).expect("the schema has every relation's list")
    }

    fn narrow(
        &self,
        view: &Arc<LiveView>,
        principal: &Principal,
        location: &Location,
        request: &Arc<Request>,
    ) -> Result<Arc<WindowSpec>, Problem> {
        view.declared.admit(principal, location.tenant())?;
        let access = panic_to_error(|| Ok((view.access)(principal)));
        let (lens, rights) = access.map_err(|error| Problem::internal(&view.declared.name, &error))?;
        let related = request.related.iter().map(|(relation, request)| {
            self.narrow(self.target_of(&view.declared, *relation), principal, location, request)
        });
        let (view, lens, related) = (ByAddress(view.clone()), ByAddress(lens), related.collect::<Result<_, _>>()?);
        Ok(Arc::new(WindowSpec { location: location.clone(), view, lens, rights, request: request.clone(), related }))
    }

    /// Reads a window of the rows of `tenant` once, as [`Reader::query`] does.
    pub(in crate::service) async fn query(
        &self,
        view: usize,
        (principal, tenant): (&Principal, &Tenant),
        request: &Arc<Request>,
        written: Option<Position>,
    ) -> Result<(Page, Permits), Problem> {
        let view = &self.all[view];
        let query = async |location| {
            Reader::new(self.narrow(view, principal, &location, request)?, self.budget.account(principal))?
                .query(written)
                .await
        };
        let answer = self.locations.locator.read(tenant, |location| query(location).map(Ok)).await;
        answer.map_err(|error| Problem::of(&view.declared.name, error))?
    }

    pub(super) fn join(
        self: &Arc<Self>,
        view: usize,
        principal: &Principal,
        location: &Location,
        request: &Arc<Request>,
    ) -> Result<watch::Receiver<WindowState>, Problem> {
        let spec = self.narrow(&self.all[view], principal, location, request)?;
        let mut windows = self.windows.lock();
        let state = windows.entry(spec).or_insert_with_key(|spec| {
            let state = watch::Sender::default();
            let account = self.budget.account(principal);
            tokio::spawn(account.clone().run(self.clone().run(account, spec.clone(), state.clone())));
            state
        });
        Ok(state.subscribe())
    }

    async fn run(self: Arc<Self>, account: Arc<Account>, spec: Arc<WindowSpec>, state: watch::Sender<WindowState>) {
        let following = async { Window::run(Reader::new(spec.clone(), account)?, state.clone()).await };
        tokio::select! {
            () = remove_when_unused(&self.windows, &spec, &state) => {}
            Err(problem) = following => {
                self.windows.lock().remove(&spec);
                state.send_modify(|state| *state = WindowState::failed(problem));
            }
        }
    }
}
