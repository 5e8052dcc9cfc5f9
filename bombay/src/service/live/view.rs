//! One exposed projection: finds the window that a principal's request means, and shares it with equal ones.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

use super::feed::Feed;
use super::options::ViewOptions;
use super::reader::{Budget, Extent, Reader};
use super::sheet::Sheet;
use super::window::Window;
use crate::domain::codec;
use crate::domain::key::key_text;
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::graphql::form::Form;
use crate::service::problem::Problem;
use crate::{Error, Projection, Stored};

/// What a view's cohorts must be.
pub(in crate::service) trait Cohort: Clone + Eq + Hash + Send + Sync + 'static {}

impl<C: Clone + Eq + Hash + Send + Sync + 'static> Cohort for C {}

/// A view, whatever its types.
pub(in crate::service) trait LiveView: Send + Sync {
    fn reader(&self, principal: &Principal, asked: &Extent) -> Result<Reader, Problem>;

    fn join(self: Arc<Self>, principal: &Principal, asked: &Extent) -> Result<watch::Receiver<Sheet>, Problem>;
}

pub(in crate::service) struct Exposed<P: Projection, C, V> {
    name: String,
    form: Arc<Form>,
    options: ViewOptions<P, C, V>,
    feed: Arc<Feed>,
    budget: Arc<Budget>,
    /// Each has a subscription, which bounds them.
    windows: Mutex<HashMap<(C, Extent), watch::Sender<Sheet>>>,
}

impl<P: Projection, C: Cohort, V: Stored> Exposed<P, C, V> {
    pub(in crate::service) fn new(
        name: String,
        form: Arc<Form>,
        options: ViewOptions<P, C, V>,
        feed: Arc<Feed>,
        budget: Arc<Budget>,
    ) -> Self {
        Self { name, form, options, feed, budget, windows: Mutex::default() }
    }

    fn narrow(&self, principal: &Principal, asked: &Extent) -> Result<(C, Extent), Problem> {
        let found = panic_to_error(|| Ok(((self.options.cohort)(principal), (self.options.keys)(principal))));
        let (cohort, keys) = found.map_err(|error| Problem::internal(&self.name, &error))?;
        Ok((cohort, Extent { ranges: asked.ranges.shared_with(&keys.0), ..asked.clone() }))
    }

    fn reader_for(&self, (cohort, extent): (C, Extent)) -> Reader {
        let (render, form) = (self.options.render.clone(), self.form.clone());
        let render = move |stored: &[u8]| {
            let shown = render(&cohort, codec::decode(stored)?).map_err(|error| Error::of_handler(&*error))?;
            let json = shown.map(|shown| form.show(serde_json::to_value(shown).map_err(|error| error.to_string())?));
            json.transpose().map_err(Error::Handler)
        };
        Reader {
            budget: self.budget.clone(),
            view: self.name.clone(),
            feed: self.feed.clone(),
            extent,
            key_text: key_text::<P::Key>,
            render: Box::new(render),
        }
    }

    async fn run(self: Arc<Self>, identity: (C, Extent), sheet: watch::Sender<Sheet>) {
        let mut window = Window::new(self.reader_for(identity.clone()), sheet.clone());
        let deserted = async {
            loop {
                sheet.closed().await;
                // Under the lock, since someone may be joining it.
                let mut windows = self.windows.lock();
                if sheet.is_closed() {
                    return drop(windows.remove(&identity));
                }
            }
        };
        tokio::select! {
            () = deserted => {}
            Err(problem) = window.keep() => {
                self.windows.lock().remove(&identity);
                sheet.send_modify(|sheet| *sheet = Sheet::failed(problem));
            }
        }
    }
}

impl<P: Projection, C: Cohort, V: Stored> LiveView for Exposed<P, C, V> {
    fn reader(&self, principal: &Principal, asked: &Extent) -> Result<Reader, Problem> {
        Ok(self.reader_for(self.narrow(principal, asked)?))
    }

    fn join(self: Arc<Self>, principal: &Principal, asked: &Extent) -> Result<watch::Receiver<Sheet>, Problem> {
        let identity = self.narrow(principal, asked)?;
        let mut windows = self.windows.lock();
        let sheet = windows.entry(identity).or_insert_with_key(|identity| {
            let sheet = watch::Sender::default();
            tokio::spawn(self.clone().run(identity.clone(), sheet.clone()));
            sheet
        });
        Ok(sheet.subscribe())
    }
}
