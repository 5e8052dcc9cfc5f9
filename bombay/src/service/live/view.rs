//! One exposed projection. It narrows a request to the rows that the principal may see. Subscriptions that end up with
//! the same rows (a window) and the same [`Cohort`] share one task.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

use super::feed::Feed;
use super::options::ViewOptions;
use super::reader::{Reader, WindowSpec};
use super::window::Window;
use super::window_state::WindowState;
use crate::domain::codec;
use crate::domain::key::key_text;
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::budget::{Account, Budget};
use crate::service::graphql::mapping::TypeMapping;
use crate::service::graphql::row::RowWriter;
use crate::service::problem::Problem;
use crate::{Error, Projection, Stored};

/// The bounds on a cohort: a value, such as a role, that is derived from a principal. It is all that a view's `render`
/// function learns of the principal, so principals with equal cohorts can share rendered rows.
pub(in crate::service) trait Cohort: Clone + Eq + Hash + Send + Sync + 'static {}

impl<C: Clone + Eq + Hash + Send + Sync + 'static> Cohort for C {}

/// A [`ProjectionView`] with its type parameters erased, so that the executor can hold all views in one list.
pub(in crate::service) trait LiveView: Send + Sync {
    fn reader(&self, principal: &Principal, requested: &WindowSpec) -> Result<Reader, Problem>;

    fn join(
        self: Arc<Self>,
        principal: &Principal,
        requested: &WindowSpec,
    ) -> Result<watch::Receiver<WindowState>, Problem>;
}

pub(in crate::service) struct ProjectionView<P: Projection, C, V> {
    name: String,
    mapping: Arc<TypeMapping>,
    options: ViewOptions<P, C, V>,
    feed: Arc<Feed>,
    budget: Arc<Budget>,
    /// The open windows. Each has at least one subscription, so the limit on subscriptions also limits this map.
    windows: Mutex<HashMap<(C, WindowSpec), watch::Sender<WindowState>>>,
}

impl<P: Projection, C: Cohort, V: Stored> ProjectionView<P, C, V> {
    pub(in crate::service) fn new(
        name: String,
        mapping: Arc<TypeMapping>,
        options: ViewOptions<P, C, V>,
        feed: Arc<Feed>,
        budget: Arc<Budget>,
    ) -> Self {
        Self { name, mapping, options, feed, budget, windows: Mutex::default() }
    }

    fn narrow(&self, principal: &Principal, requested: &WindowSpec) -> Result<(C, WindowSpec), Problem> {
        let found = panic_to_error(|| Ok(((self.options.cohort)(principal), (self.options.keys)(principal))));
        let (cohort, keys) = found.map_err(|error| Problem::internal(&self.name, &error))?;
        Ok((cohort, WindowSpec { ranges: requested.ranges.intersection(&keys.0), ..requested.clone() }))
    }

    fn reader_for(&self, account: Arc<Account>, (cohort, spec): (C, WindowSpec)) -> Reader {
        let (render, writer) = (self.options.render.clone(), RowWriter::new(self.mapping.clone(), &spec.filter));
        let render = move |stored: &[u8]| {
            let shown = render(&cohort, codec::decode(stored)?).map_err(|error| Error::of_handler(&*error))?;
            Ok(shown.map_or(Ok(None), |shown| writer.show(&shown)))
        };
        Reader {
            account,
            view: self.name.clone(),
            feed: self.feed.clone(),
            spec,
            key_text: key_text::<P::Key>,
            render: Box::new(render),
        }
    }

    async fn run(self: Arc<Self>, account: Arc<Account>, identity: (C, WindowSpec), state: watch::Sender<WindowState>) {
        let mut window = Window::new(self.reader_for(account, identity.clone()), state.clone());
        let unsubscribed = async {
            loop {
                state.closed().await;
                // Check again under the lock, since a new subscription may have joined the window meanwhile.
                let mut windows = self.windows.lock();
                if state.is_closed() {
                    return drop(windows.remove(&identity));
                }
            }
        };
        tokio::select! {
            () = unsubscribed => {}
            Err(problem) = window.run() => {
                self.windows.lock().remove(&identity);
                state.send_modify(|state| *state = WindowState::failed(problem));
            }
        }
    }
}

impl<P: Projection, C: Cohort, V: Stored> LiveView for ProjectionView<P, C, V> {
    fn reader(&self, principal: &Principal, requested: &WindowSpec) -> Result<Reader, Problem> {
        Ok(self.reader_for(self.budget.account(principal), self.narrow(principal, requested)?))
    }

    fn join(
        self: Arc<Self>,
        principal: &Principal,
        requested: &WindowSpec,
    ) -> Result<watch::Receiver<WindowState>, Problem> {
        let identity = self.narrow(principal, requested)?;
        let mut windows = self.windows.lock();
        let state = windows.entry(identity).or_insert_with_key(|identity| {
            let state = watch::Sender::default();
            let account = self.budget.account(principal);
            tokio::spawn(account.clone().run(self.clone().run(account, identity.clone(), state.clone())));
            state
        });
        Ok(state.subscribe())
    }
}
