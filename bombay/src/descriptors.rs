//! Divides the process's file descriptors. The embedded store's come first, since it fails for good when it cannot open
//! a file.

/// The number of files that fjall keeps open by default.
const MAX_STORE_FILES: usize = 900;
/// fjall accepts no fewer.
const MIN_STORE_FILES: usize = 10;

/// The most descriptors that this process may have open.
fn limit() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return limit.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// The most table files that the embedded store keeps open.
pub(crate) fn for_store() -> usize {
    (limit() / 4).clamp(MIN_STORE_FILES, MAX_STORE_FILES)
}

/// The most connections that a service accepts. Beside the store's tables, that leaves descriptors for its journals and
/// compactions, for PostgreSQL, for other nodes and for the application.
#[cfg(feature = "service")]
pub(crate) fn for_connections() -> usize {
    limit().saturating_sub(for_store() + (limit() / 8).clamp(64, 1_024))
}

/// Raises the soft limit to the hard one. The soft limit is often 1,024 only for the sake of programs that use `select`.
#[cfg(feature = "service")]
pub(crate) fn raise_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // If the system refuses, the service works within the lower limit.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}
