//! The text of a lock file, and the check of a bus's stored types against it.

use ciborium::Value;
use serde::Deserialize;

use super::judge::incompatibility;
use super::line::Line;
use super::remarks;
use super::tree::stored_forms;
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
    /// The value of each `try`, with its index in `texts`.
    own: Vec<(usize, Value)>,
}

pub(super) struct Checked {
    /// The file's new text, if it has changed.
    pub(super) updated: Option<String>,
    pub(super) remarks: Vec<String>,
}

impl Lock {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let texts = text
            .trim_start_matches('\u{feff}')
            .trim_end()
            .lines()
            .flat_map(|line| line.split('\r'))
            .map(String::from)
            .collect();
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
                Ok(Candidate { r#try }) => lock.own.push((index, r#try)),
                Err(error) if text.replace(' ', "").starts_with(r#"{"try""#) => {
                    return Err(format!(
                        "line {} is not a `try` with a JSON value (column {})",
                        index + 1,
                        error.column()
                    ));
                }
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
        let own = self.candidates(|_| true);
        let incompatible = self.lines.iter().filter_map(|(index, line)| {
            Some(format!("\n  line {}, {line}: {}", index + 1, incompatibility(line, readers, &own)?))
        });
        let incompatible: String = incompatible.collect();
        if !incompatible.is_empty() {
            return Err(format!(
                "stored data could no longer be read{incompatible}\nIf no store holds such data, delete the line."
            ));
        }

        let is_first_format = !self.lines.is_empty() && self.lines().all(Line::is_in_first_format);
        let written = readers.iter().filter(|reader| reader.is_written);
        let current: Vec<_> = written.map(|reader| (reader, Line::of(reader, &own))).collect();
        // A lock from before there were samples and names must pass as it did then, until it is updated.
        let is_known = |line: &Line| match is_first_format && !may_update {
            true => line.is == Role::Name || self.lines().any(|locked| locked.has_shape_of(line)),
            false => self.lines().any(|locked| locked.covers(line)),
        };
        let new: Vec<_> = current.iter().filter(|(_, line)| !is_known(line)).collect();

        let locked = Vec::from_iter(self.lines());
        let mut remarks =
            Vec::from_iter(new.iter().filter_map(|(reader, line)| remarks::on_new(reader, line, &locked)));
        let earlier = self.lines().filter(|locked| {
            readers.iter().any(|reader| reader.owner == locked.of)
                && !current.iter().any(|(_, line)| line.covers(locked))
        });
        remarks.extend(remarks::on_blind_spots(current.iter().map(|(_, line)| line).chain(earlier)));
        for (index, _) in &self.own {
            let others = self.candidates(|other| other != *index);
            if current.iter().all(|(reader, line)| Line::of(reader, &others) == *line) {
                remarks.push(format!("line {} adds no sample; see whether its value fits the type", index + 1));
            }
        }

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

    fn candidates(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Value> {
        self.own.iter().filter(|(index, _)| is_wanted(*index)).flat_map(|(_, json)| stored_forms(json)).collect()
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
