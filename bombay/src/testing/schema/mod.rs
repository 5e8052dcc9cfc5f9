//! The schema lock: a file with a line for each form in which the application has ever stored something. A line has the
//! form's shape (its fields and their types), and sample values.
//!
//! Lines are never removed by the check, so a change is tested against all older data and not just the latest.

mod candidates;
mod compare;
mod discovery;
mod in_memory;
mod judge;
mod line;
mod lock;
mod offer;
mod remarks;
mod sampler;
mod tree;

use std::io::{self, Write};
use std::path::Path;

pub use self::in_memory::LockOf;
use self::lock::{Lock, UPDATE};
use crate::engine::wiring::schema::{StoredType, stored_types};
use crate::wiring::CommandBus;

/// Checks the stored types of the bus `B` against the schema lock, the file `lock`. That file lists every name and every
/// shape, meaning fields and their types, under which the application has stored data, with sample values. The test
/// fails if `B` could no longer read one of those, or if `B` stores something that is not in the file yet.
///
/// With `BOMBAY_SCHEMA=update` in the environment, what is new is added to the file and does not fail the test. Nothing
/// is removed automatically: if some data no longer has to be read, delete its line.
///
/// What the lock cannot judge is named in its lines, under `blind`, and on the standard error.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// // The body of a `#[test]`. The path is relative to the package.
/// # fn what_has_been_stored_stays_readable() {
/// assert_schema::<Library>("schema.lock");
/// # }
/// ```
#[track_caller]
pub fn assert_schema<B: CommandBus>(lock: impl AsRef<Path>) {
    let lock = lock.as_ref();
    let may_update = std::env::var_os(UPDATE).is_some_and(|value| value == "update");
    match check(lock, &stored_types::<B>(), may_update) {
        // `eprintln!` would be hidden by the test harness, since the test passes.
        Ok(remarks) => remarks.iter().for_each(|remark| drop(writeln!(io::stderr(), "{}: {remark}", lock.display()))),
        Err(message) => panic!("{}: {message}", lock.display()),
    }
}

/// Returns what the user should know although the lock passes.
fn check(file: &Path, readers: &[StoredType], may_update: bool) -> Result<Vec<String>, String> {
    let text = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(|error| error.to_string())?,
    };
    let checked = Lock::parse(&text)?.check(readers, may_update)?;
    checked.updated.map_or(Ok(()), |text| std::fs::write(file, text)).map_err(|error| error.to_string())?;
    Ok(checked.remarks)
}

/// A place in a value is the path of names that leads to it. That of the whole value is empty.
fn join_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

fn place(path: &str) -> String {
    if path.is_empty() { "it".into() } else { format!("`{path}`") }
}
