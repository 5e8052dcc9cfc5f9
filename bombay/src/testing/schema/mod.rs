//! The schema lock: a file with a line for each shape (the fields and types of a value) that the application has ever
//! stored.
//!
//! Lines are never removed by the check, so a change is tested against all older data and not just the latest.

mod compare;

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::domain::shape::Shape;
use crate::engine::wiring::schema::{Role, StoredType, stored_types};
use crate::wiring::CommandBus;

const UPDATE: &str = "BOMBAY_SCHEMA";
const HEADING: &str = "# Bombay schema lock 1: each shape that has been stored. Keep it in version control.\n";

/// Checks the stored types of the bus `B` against the schema lock, the file `lock`. That file lists every shape,
/// meaning fields and their types, in which the application has stored data. The test fails if `B` could no longer read
/// one of those shapes, or if `B` stores a shape that is not in the file yet.
///
/// With `BOMBAY_SCHEMA=update` in the environment, new shapes are added to the file and do not fail the test. A shape
/// is never removed automatically: if its data no longer has to be read, delete its line.
#[track_caller]
pub fn assert_schema<B: CommandBus>(lock: impl AsRef<Path>) {
    let lock = lock.as_ref();
    let may_update = std::env::var_os(UPDATE).is_some_and(|value| value == "update");
    if let Err(message) = check(lock, &stored_types::<B>(), may_update) {
        panic!("{}: {message}", lock.display());
    }
}

/// One line of the lock file, as JSON. The field names are the file's format.
#[derive(PartialEq, Serialize, Deserialize)]
struct Line {
    /// The owner of the stored type, such as an aggregate or a projection.
    of: String,
    is: Role,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    name: String,
    version: u32,
    shape: Shape,
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { of, name, version, .. } = self;
        match self.is {
            Role::Id => write!(f, "the id or key of the {of}"),
            Role::Event => write!(f, "version {version} of the event `{name}` of the {of}"),
            Role::Command => write!(f, "the command `{name}` of the {of}"),
            Role::Refusal => write!(f, "the refusal of the {of}"),
            Role::Deadline => write!(f, "the deadline `{name}` of the {of}"),
            Role::Row => write!(f, "version {version} of the {of}"),
            Role::IntegrationEvent => write!(f, "the integration event `{name}` of the {of}"),
        }
    }
}

fn check(lock: &Path, readers: &[StoredType], may_update: bool) -> Result<(), String> {
    let mut text = match std::fs::read_to_string(lock) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => HEADING.into(),
        text => text.map_err(|error| error.to_string())?,
    };
    let (mut locked, mut incompatibilities) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
        if !line.is_empty() && !line.starts_with('#') {
            let line: Line =
                serde_json::from_str(line).map_err(|error| format!("line {number} is not a shape: {error}"))?;
            incompatibilities
                .extend(incompatibility(&line, readers).map(|how| format!("\n  line {number}, {line}: {how}")));
            locked.push(line);
        }
    }
    if !incompatibilities.is_empty() {
        return Err(format!(
            "stored data could no longer be read{}\nIf no store holds such data, delete the line.",
            incompatibilities.concat()
        ));
    }

    let written = readers.iter().filter(|reader| reader.is_written).map(
        |StoredType { owner, role, name, version, shape, .. }| Line {
            of: owner.clone(),
            is: *role,
            name: (*name).into(),
            version: *version,
            shape: shape(),
        },
    );
    let new: Vec<Line> = written.filter(|line| !locked.contains(line)).collect();
    if new.is_empty() {
        return Ok(());
    }
    if !may_update {
        let list: String = new.iter().map(|line| format!("\n  {line}")).collect();
        return Err(format!(
            "old data still reads, but these shapes are new{list}\nRun this test with {UPDATE}=update to add them."
        ));
    }
    text.truncate(text.trim_end().len());
    for line in &new {
        text = text + "\n" + &serde_json::to_string(line).map_err(|error| error.to_string())?;
    }
    std::fs::write(lock, text + "\n").map_err(|error| error.to_string())
}

/// If data in the shape of `line` can no longer be read, says why and how to fix it.
fn incompatibility(line: &Line, readers: &[StoredType]) -> Option<String> {
    let owned = || readers.iter().filter(|reader| reader.owner == line.of);
    let named = || {
        owned()
            .filter(|reader| reader.role == line.is && (reader.name == line.name || reader.was.contains(&&*line.name)))
    };
    let reader = named().find(|reader| reader.version == line.version);
    let Some(current) = reader.map(|reader| (reader.shape)()) else {
        return match line.is {
            // A projection's rows are rebuilt from events, so removing a projection or a version of it loses no data.
            _ if line.of.starts_with("projection ") => None,
            Role::IntegrationEvent => Some("nothing has that `NAME` any more, and other services know it by it".into()),
            _ if owned().next().is_none() => {
                (line.is == Role::Id).then(|| "nothing on the bus has that `name` any more".into())
            }
            _ if named().next().is_some() => {
                Some("no upcaster reads this version; add one to its `upcasts(..)`".into())
            }
            _ => Some(format!("nothing has that stored name any more; after a rename, add `was = \"{}\"`", line.name)),
        };
    };
    match line.is {
        _ if current == line.shape => None,
        _ if line.of.starts_with("projection ") => {
            Some("its rows have changed; raise its `version`, so that it is rebuilt".into())
        }
        Role::Id => Some("its bytes have changed, so no stored stream would be found; keep its type".into()),
        Role::Event => compare::check_readable(&current, &line.shape)
            .err()
            .map(|how| format!("{how}; otherwise raise its `version` and add an upcaster")),
        _ => compare::check_readable(&current, &line.shape).err(),
    }
}
