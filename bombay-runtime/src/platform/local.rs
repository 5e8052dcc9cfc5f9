//! The sharing primitives of a build with one thread: `Rc` and cells.

use alloc::boxed::Box;
use core::cell::{Cell, RefCell};
use core::pin::Pin;

use super::CurrentActor;

pub use alloc::rc::Weak as WeakShared;
pub use core::cell::RefMut as MutexGuard;
pub(crate) use spin::mutex::SpinMutex as StaticMutex;

/// A reference-counted pointer that an actor may hold in any build: `Arc` under `multi-thread`, and `Rc` otherwise.
pub type Shared<T> = alloc::rc::Rc<T>;

/// `Send` in the `multi-thread` build, and no bound otherwise.
pub trait MaybeSend {}
impl<T: ?Sized> MaybeSend for T {}

/// `Sync` in the `multi-thread` build, and no bound otherwise.
pub trait MaybeSync {}
impl<T: ?Sized> MaybeSync for T {}

/// In the `multi-thread` build, this trait requires the actor `A` to be `Send`. With one thread it requires nothing.
pub trait FitsTier<A> {}
impl<M, A> FitsTier<A> for M {}

/// A boxed future that a task can own.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// A boxed error of any type. It is `Send` and `Sync` in the `multi-thread` build.
pub type BoxError = Box<dyn core::error::Error>;

/// Spawns tasks on this thread's executor. It holds no handle to the executor, because its owner cannot leave the
/// thread.
pub(crate) struct Spawner;

impl Spawner {
    pub const AMBIENT: Self = Self;

    pub fn current() -> Self {
        Self
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        super::spawn_here(future);
    }
}

/// A lock for short sections that never await. A panic does not poison it.
#[derive(Debug, Default)]
pub struct Mutex<T>(RefCell<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex around `value`.
    pub fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// Takes the lock. Panics if the lock is held already, since on one thread waiting for it would never end.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.borrow_mut()
    }
}

/// A counter that is read and written without a lock.
pub(crate) struct Counter(Cell<usize>);

impl Counter {
    pub fn new(value: usize) -> Self {
        Self(Cell::new(value))
    }

    pub fn get(&self) -> usize {
        self.0.get()
    }

    pub fn set(&self, value: usize) {
        self.0.set(value);
    }

    /// Adds one, and returns the previous value.
    pub fn increment(&self) -> usize {
        self.0.replace(self.get().wrapping_add(1))
    }

    /// Subtracts one, and returns the previous value.
    pub fn decrement(&self) -> usize {
        self.0.replace(self.get() - 1)
    }
}

/// A number above zero that this process has not given out before.
pub(crate) fn unique_number() -> u64 {
    static LAST: StaticMutex<u64> = StaticMutex::new(0);
    let mut last = LAST.lock();
    *last += 1;
    *last
}

core::cfg_select! {
    // With `std`, several threads may each run actors of their own, so the current actor is kept per thread.
    any(feature = "std", all(feature = "single-thread", not(target_os = "none"))) => {
        pub(crate) use std::hash::RandomState as Hashing;

        fn with_current<T>(work: impl FnOnce(&Cell<CurrentActor>) -> T) -> T {
            std::thread_local!(static CURRENT: Cell<CurrentActor> = const { Cell::new(CurrentActor::NONE) });
            CURRENT.with(work)
        }
    }
    _ => {
        pub(crate) use hashbrown::DefaultHashBuilder as Hashing;

        fn with_current<T>(work: impl FnOnce(&Cell<CurrentActor>) -> T) -> T {
            static CURRENT: StaticMutex<Cell<CurrentActor>> = StaticMutex::new(Cell::new(CurrentActor::NONE));
            work(&CURRENT.lock())
        }
    }
}

impl CurrentActor {
    #[inline]
    pub fn get() -> Self {
        with_current(Cell::get)
    }

    #[inline]
    pub(super) fn install(self) -> Self {
        with_current(|current| current.replace(self))
    }
}
