//! What each principal sees of a projection.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::keys::Keys;
use crate::service::Principal;
use crate::{BoxError, Projection, Stored};

type OfPrincipal<T> = Box<dyn Fn(&Principal) -> T + Send + Sync>;
type Render<P, C, V> = Arc<dyn Fn(&C, P) -> Result<Option<V>, BoxError> + Send + Sync>;

/// What each principal sees of the projection `P`: which rows, and as which type `V`.
///
/// By default everyone with the view's scope sees every row as it is stored.
#[must_use]
pub struct ViewOptions<P: Projection, C = (), V = P> {
    pub(super) keys: OfPrincipal<Keys<P::Key>>,
    pub(super) cohort: OfPrincipal<C>,
    pub(super) render: Render<P, C, V>,
}

impl<P: Projection> Default for ViewOptions<P> {
    fn default() -> Self {
        Self { keys: Box::new(|_| Keys::all()), cohort: Box::new(|_| ()), render: Arc::new(|(), row| Ok(Some(row))) }
    }
}

impl<P: Projection, C, V> ViewOptions<P, C, V> {
    /// Limits each principal to the rows whose keys `keys` returns for it. If this is called several times, a principal
    /// sees only the rows that every call allows.
    pub fn keys(self, keys: impl Fn(&Principal) -> Keys<P::Key> + Send + Sync + 'static) -> Self {
        let before = self.keys;
        Self { keys: Box::new(move |principal| before(principal).intersection(&keys(principal))), ..self }
    }
}

impl<P: Projection> ViewOptions<P> {
    /// Sets how rows are shown. `render` turns a row into the value that the client gets, or returns `None` to hide it.
    ///
    /// `render` does not get the principal. It gets the principal's *cohort*: the value, such as a role, that `cohort`
    /// derives from the principal. Subscriptions to the same rows with equal cohorts share the work of rendering. A row
    /// for which `render` fails is left out and becomes a dead letter, and the client gets an error without its key.
    pub fn render<Cohort: Clone + Eq + Hash + Send + Sync + 'static, Shown: Stored>(
        self,
        cohort: impl Fn(&Principal) -> Cohort + Send + Sync + 'static,
        render: impl Fn(&Cohort, P) -> Result<Option<Shown>, BoxError> + Send + Sync + 'static,
    ) -> ViewOptions<P, Cohort, Shown> {
        ViewOptions { keys: self.keys, cohort: Box::new(cohort), render: Arc::new(render) }
    }
}

impl<P: Projection, C, V> fmt::Debug for ViewOptions<P, C, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewOptions").field("projection", &P::NAME).finish_non_exhaustive()
    }
}
