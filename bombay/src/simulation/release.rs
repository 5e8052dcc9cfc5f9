//! One release of the application in a run: how its bus is opened, and the buses of the nodes that run it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

use bombay_runtime::platform::Shared;
use futures_util::future::LocalBoxFuture;

use super::Open;
use crate::engine::lifecycle::shutdown::ShutdownGuard;
use crate::wiring::CommandBus;
use crate::{Bus, Error, Options};

/// A [`Release`] with the type of its bus erased, so that a node can run either of two.
pub(super) trait AnyRelease {
    fn open(&self, node: usize, options: Options) -> LocalBoxFuture<'_, Result<Shared<ShutdownGuard>, Error>>;

    /// Drops the node's bus, if the node has run this release.
    fn forget(&self, node: usize);
}

pub(super) struct Release<B> {
    open: Rc<Open<B>>,
    buses: RefCell<BTreeMap<usize, B>>,
}

impl<B: Clone> Release<B> {
    pub(super) fn new(open: &Rc<Open<B>>) -> Rc<Self> {
        Rc::new(Self { open: open.clone(), buses: RefCell::default() })
    }

    pub(super) fn bus_of(&self, node: usize) -> Option<B> {
        self.buses.borrow().get(&node).cloned()
    }
}

impl<B: CommandBus + Deref<Target = Bus<B>>> AnyRelease for Release<B> {
    fn open(&self, node: usize, options: Options) -> LocalBoxFuture<'_, Result<Shared<ShutdownGuard>, Error>> {
        Box::pin(async move {
            let bus = (self.open)(options).await?;
            let guard = bus.guard.clone();
            self.buses.borrow_mut().insert(node, bus);
            Ok(guard)
        })
    }

    fn forget(&self, node: usize) {
        self.buses.borrow_mut().remove(&node);
    }
}
