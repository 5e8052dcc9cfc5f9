//! One test's store, clock and faults.

use std::time::Duration;

use bombay::__private::Faults;
use bombay::testing::TestClock;
use bombay::{Options, Store};

use crate::bank::{Bank, Outside};

/// A test that takes this long is stuck.
const PATIENCE: Duration = Duration::from_secs(120);

macro_rules! on_every_store {
    ($(async fn $name:ident($site:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use $crate::site::Site;

            async fn test($site: Site) $body

            #[test]
            fn memory() {
                $crate::site::run(async { test(Site::memory()).await });
            }

            #[test]
            fn fjall() {
                $crate::site::run(async { test(Site::fjall()).await });
            }

            #[cfg(feature = "cluster")]
            #[test]
            fn postgres() {
                $crate::site::run(async { test(Site::postgres()).await });
            }
        }
    )*};
}

pub fn run(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, test).await.expect("the test is stuck") });
}

pub struct Site {
    pub is_shared: bool,
    pub store: Store,
    pub clock: TestClock,
    pub faults: Faults,
    pub outside: Outside,
    /// Makes an empty store of the same kind.
    pub another: fn() -> Site,
    pub _directory: Option<tempfile::TempDir>,
}

impl Site {
    pub fn memory() -> Self {
        let (clock, faults, outside) = Default::default();
        Self {
            store: Store::memory(),
            clock,
            faults,
            outside,
            is_shared: false,
            another: Self::memory,
            _directory: None,
        }
    }

    pub fn fjall() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { store: directory.path().into(), another: Self::fjall, _directory: Some(directory), ..Self::memory() }
    }

    /// An embedded store that the first release has written.
    pub fn in_format_1() -> Self {
        let directory = crate::fixture::unpack(&crate::fixture::file(1, "store.tar"));
        Self { store: directory.path().into(), _directory: Some(directory), ..Self::memory() }
    }

    #[cfg(feature = "cluster")]
    pub fn postgres() -> Self {
        Self {
            store: crate::postgres::Schema::new().store().into(),
            is_shared: true,
            another: Self::postgres,
            ..Self::memory()
        }
    }

    pub fn options(&self) -> Options {
        Options::new(self.store.clone().with_faults(&self.faults)).clock(&self.clock)
    }

    pub async fn bank(&self) -> Bank {
        self.bank_with(|options| options).await
    }

    pub async fn bank_with(&self, change: impl FnOnce(Options) -> Options) -> Bank {
        Bank::open(change(self.options()), self.outside.clone(), self.outside.clone()).await.unwrap()
    }

    pub async fn restart(&self, bank: Bank) -> Bank {
        bank.shutdown().await.unwrap();
        self.bank().await
    }
}

/// Waits for a condition that nothing announces.
pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::task::yield_now().await;
    }
}
