//! The text of a lock file, and the check of a bus's stored types against it.

use std::collections::BTreeSet;

use ciborium::Value;
use serde::Deserialize;

use super::judge::incompatibility;
use super::line::Line;
use crate::engine::wiring::schema::{Role, StoredType};

pub(super) const UPDATE: &str = "BOMBAY_SCHEMA";
const HEADING_START: &str = "# Bombay schema lock ";
const HEADING: &str =
    "# Bombay schema lock 2: each name and shape that has been stored, with samples. Keep it in version control.";
const FORMAT: u32 = 2;

/// A line with a value of the application's own, for a type that takes none of the usual samples.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Candidate {
    r#try: Value,
}

pub(super) struct Lock {
    texts: Vec<String>,
    /// Each with its index in `texts`.
    lines: Vec<(usize, Line)>,
    own: Vec<Value>,
}

pub(super) struct Checked {
    /// The file's new text, if it has changed.
    pub(super) updated: Option<String>,
    pub(super) remarks: Vec<String>,
}

impl Lock {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let texts = text.trim_start_matches('\u{feff}').trim_end().lines().map(String::from).collect();
        let mut lock = Self { texts, lines: Vec::new(), own: Vec::new() };
        for (index, text) in lock.texts.iter().map(|text| text.trim()).enumerate() {
            let format = text.strip_prefix(HEADING_START).and_then(|rest| rest.split(':').next()?.parse::<u32>().ok());
            if let Some(format) = format.filter(|format| *format > FORMAT) {
                return Err(format!("it has format {format}, and this release of Bombay reads up to {FORMAT}"));
            }
            if text.is_empty() || text.starts_with('#') {
                continue;
            }
            match serde_json::from_str(text) {
                Ok(Candidate { r#try }) => lock.own.push(r#try),
                Err(_) => {
                    let line = serde_json::from_str(text);
                    lock.lines
                        .push((index, line.map_err(|error| format!("line {} is not a shape: {error}", index + 1))?));
                }
            }
        }
        Ok(lock)
    }

    pub(super) fn check(mut self, readers: &[StoredType], may_update: bool) -> Result<Checked, String> {
        let incompatible = self.lines.iter().filter_map(|(index, line)| {
            Some(format!("\n  line {}, {line}: {}", index + 1, incompatibility(line, readers, &self.own)?))
        });
        let incompatible: String = incompatible.collect();
        if !incompatible.is_empty() {
            return Err(format!(
                "stored data could no longer be read{incompatible}\nIf no store holds such data, delete the line."
            ));
        }

        let is_first_format = !self.lines.is_empty() && self.lines().all(Line::is_in_first_format);
        let written = readers.iter().filter(|reader| reader.is_written);
        let current: Vec<_> = written.map(|reader| (reader, Line::of(reader, &self.own))).collect();
        // A lock from before there were samples and names must pass as it did then, until it is updated.
        let is_known = |line: &Line| match is_first_format && !may_update {
            true => line.is == Role::Name || self.lines().any(|locked| locked.has_shape_of(line)),
            false => self.lines().any(|locked| locked.covers(line)),
        };
        let new: Vec<_> = current.iter().filter(|(_, line)| !is_known(line)).collect();

        let joins_a_log = |reader: &StoredType| {
            let would_be_locked = if is_first_format { reader.role != Role::Name } else { !self.lines.is_empty() };
            reader.acts_on_history && would_be_locked && self.lines().all(|locked| locked.of != reader.owner)
        };
        let joining = new.iter().filter(|(reader, _)| joins_a_log(reader)).map(|(reader, _)| {
            format!(
                "the {} is new, and will act on every event that a store has already; to begin at the end of the log, \
                 open the bus with `skip_history` for it",
                reader.owner
            )
        });
        let blind = current
            .iter()
            .map(|(_, line)| line)
            .chain(self.lines().filter(|locked| !current.iter().any(|(_, line)| line.covers(locked))));
        let blind = blind.filter(|line| !line.blind.is_empty() && readers.iter().any(|reader| reader.owner == line.of));
        let blind: BTreeSet<_> =
            blind.map(|line| format!("the lock cannot judge all of {line}: {}", line.blind.join("; "))).collect();
        let mut remarks: Vec<String> = joining.chain(blind).collect();

        if !may_update && !new.is_empty() {
            let list: String = new.iter().map(|(_, line)| format!("\n  {line}")).collect();
            let remarks: String = remarks.iter().map(|remark| format!("\nNote that {remark}.")).collect();
            return Err(format!(
                "old data still reads, but these shapes are new{list}{remarks}\nRun this test with {UPDATE}=update to add them."
            ));
        }
        if is_first_format && !may_update {
            remarks.push(format!(
                "this lock has no samples and no names of consumers, so it cannot judge those; run this test once with \
                 {UPDATE}=update"
            ));
        }
        let updated = (!new.is_empty()).then(|| self.add(new.iter().map(|(_, line)| line))).transpose()?;
        Ok(Checked { updated, remarks })
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().map(|(_, line)| line)
    }

    /// Returns the file's new text. A new line takes the place of one that says less of the same.
    fn add<'a>(&mut self, new: impl Iterator<Item = &'a Line>) -> Result<String, String> {
        for line in new {
            let text = serde_json::to_string(line).map_err(|error| error.to_string())?;
            match self.lines.iter().find(|(_, locked)| line.covers(locked)) {
                Some((index, _)) => self.texts[*index] = text,
                // Two versions of a projection bring the same name.
                None if self.texts.contains(&text) => {}
                None => self.texts.push(text),
            }
        }
        self.texts.retain(|text| !text.starts_with(HEADING_START));
        Ok(format!("{HEADING}\n{}\n", self.texts.join("\n")))
    }
}
