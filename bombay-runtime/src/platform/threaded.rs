//! The sharing primitives of the `multi-thread` build: `Arc`, a real lock and atomics.

use alloc::boxed::Box;
use core::cell::Cell;
use core::pin::Pin;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::PoisonError;

use super::primitives::{self, atomic};
use super::{CurrentActor, thread_local};

pub use alloc::sync::Weak as WeakShared;
pub use primitives::MutexGuard;
pub(crate) use std::hash::RandomState as Hashing;

/// A reference-counted pointer that an actor may hold in any build: `Arc` under `multi-thread`, and `Rc` otherwise.
///
/// ```
/// # use bombay_runtime::Shared;
/// let prices = Shared::new([3, 5, 8]);
/// assert!(Shared::ptr_eq(&prices, &prices.clone()));
/// ```
pub type Shared<T> = alloc::sync::Arc<T>;

/// `Send` in the `multi-thread` build, and no bound otherwise.
///
/// Use it as the bound of a generic actor that must compile in every build:
///
/// ```
/// # use bombay_runtime::{MaybeSend, MaybeSync, Shared};
/// struct Cache<T: MaybeSend + MaybeSync + 'static> {
///     value: Shared<T>,
/// }
/// ```
pub trait MaybeSend: Send {}
impl<T: Send + ?Sized> MaybeSend for T {}

/// `Sync` in the `multi-thread` build, and no bound otherwise.
///
/// See [`MaybeSend`] for an example.
pub trait MaybeSync: Sync {}
impl<T: Sync + ?Sized> MaybeSync for T {}

/// A bound that requires the actor `A` to be `Send`. It exists only to give a compile error that explains why.
///
/// The bound is put on the actor's message type, because the compiler would omit a second error at the actor's own
/// span. The error text is not put on `MaybeSend`, where it would hide which value made a future not `Send`.
#[diagnostic::on_unimplemented(
    message = "the actor `{A}` is not `Send`, which Bombay's `multi-thread` feature requires",
    label = "its messages are handled on any thread",
    note = "use `Arc` and `Mutex` for `Rc` and `RefCell`, or turn off default features and enable `single-thread`",
    note = "if any crate in the build enables `multi-thread`, it wins over `single-thread`"
)]
pub trait FitsTier<A> {}
#[diagnostic::do_not_recommend]
impl<M, A: Send> FitsTier<A> for M {}

/// A boxed future that a task can own.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A boxed error of any type. It is `Send` and `Sync` in the `multi-thread` build.
///
/// See [`Directory`](crate::Directory) for an example.
pub type BoxError = Box<dyn core::error::Error + Send + Sync>;

/// A lock for short sections that never await. A panic does not poison it.
#[derive(Debug, Default)]
pub struct Mutex<T>(primitives::Mutex<T>);

impl<T> Mutex<T> {
    /// An unlocked mutex around `value`.
    pub fn new(value: T) -> Self {
        Self(primitives::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock that can be a `static`.
#[cfg(debug_assertions)]
pub(crate) struct StaticMutex<T>(std::sync::Mutex<T>);

#[cfg(debug_assertions)]
impl<T> StaticMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> std::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A counter that is read and written without a lock. Only `decrement` orders other memory accesses, as a reference
/// count needs.
pub(crate) struct Counter(atomic::AtomicUsize);

impl Counter {
    pub fn new(value: usize) -> Self {
        Self(atomic::AtomicUsize::new(value))
    }

    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    /// Adds one, and returns the previous value.
    #[inline]
    pub fn increment(&self) -> usize {
        self.0.fetch_add(1, Relaxed)
    }

    /// Subtracts one, and returns the previous value.
    #[inline]
    pub fn decrement(&self) -> usize {
        self.0.fetch_sub(1, AcqRel)
    }
}

/// A number above zero that this process has not given out before.
pub(crate) fn unique_number() -> u64 {
    static NEXT: core::sync::atomic::AtomicU64 = core::sync::atomic::AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

thread_local! {
    // loom's `thread_local!` has no `const` form. The compiler still evaluates this initializer at compile time.
    #[allow(clippy::missing_const_for_thread_local)]
    static CURRENT: Cell<CurrentActor> = Cell::new(CurrentActor::NONE);
}

impl CurrentActor {
    #[inline]
    pub fn get() -> Self {
        CURRENT.with(Cell::get)
    }

    #[inline]
    pub(super) fn install(self) -> Self {
        CURRENT.with(|current| current.replace(self))
    }
}
