//! What a user should know of a lock, although it does not keep old data from being read.

use std::collections::BTreeSet;

use super::line::{Line, ONLY_SAMPLES};
use crate::engine::wiring::schema::{Role, StoredType};

/// Warns if what `line` adds to the `locked` lines needs care when it is deployed.
pub(super) fn on_new(reader: &StoredType, line: &Line, locked: &[&Line]) -> Option<String> {
    let owned = || locked.iter().filter(|locked| locked.of == line.of);
    let would_be_locked = locked.iter().any(|locked| line.is != Role::Name || !locked.is_in_first_format());
    if reader.acts_on_history && would_be_locked && owned().next().is_none() {
        return Some(format!(
            "the {} is new, and will act on every event that a store has already; to begin at the end of the log, open \
             the bus with `skip_history` for it",
            line.of
        ));
    }
    if line.is == Role::Unique && owned().next().is_some() && !owned().any(|locked| locked.has_shape_of(line)) {
        return Some(format!("{line} is new; a bus does not open on a store in which two instances hold the same one"));
    }
    let is_earlier_form = |locked: &&&Line| {
        (locked.is, locked.version) == (line.is, line.version)
            && (locked.name == line.name || reader.was.contains(&&*locked.name))
    };
    let last = owned().rfind(is_earlier_form)?;
    let (known, places) = (last.places(), line.places());
    let was_written = |alias: &String| known.contains(alias) && !last.aliases.contains(alias);
    let is_renamed = last.name != line.name || (line.aliases.iter().any(was_written) && !places.is_subset(&known));
    is_renamed.then(|| {
        format!(
            "{line} is written under a new name; the release before must know that name too, as an alias, or it cannot \
             run beside this one or be rolled back to"
        )
    })
}

/// Names what the lock cannot judge. Parts that have samples share one remark, so that they do not bury the others.
pub(super) fn on_blind_spots<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<String> {
    let (mut remarks, mut untraced) = (BTreeSet::new(), BTreeSet::new());
    for (line, spot) in lines.flat_map(|line| line.blind.iter().map(move |spot| (line, spot))) {
        match spot.strip_suffix(ONLY_SAMPLES) {
            Some("it") => untraced.insert(line.to_string()),
            Some(place) => untraced.insert(format!("{place} in {line}")),
            None => remarks.insert(format!("the lock cannot judge all of {line}: {spot}")),
        };
    }
    let untraced = Vec::from_iter(untraced).join("; ");
    let untraced = (!untraced.is_empty()).then(|| format!("the lock cannot judge more than the samples of {untraced}"));
    remarks.into_iter().chain(untraced).collect()
}
