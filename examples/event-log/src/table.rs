//! Finds the header of a CSV text, and gives each row's cells by column.

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::BadLine;

/// How many rows, such as a title, may stand above the header.
const PREAMBLE: usize = 50;

/// The columns that every log has. Any other is needed only by the rows that read it.
const REQUIRED: [&str; 4] = ["case_id", "seq", "activity", "timestamp"];

pub(crate) struct Table<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    header: StringRecord,
    /// Each column that is known and present, with its index.
    places: Vec<(&'static str, usize)>,
    record: StringRecord,
    /// The line on which `record` starts, and the offset of that.
    line: u64,
    offset: usize,
}

/// The cells of one row.
pub struct Cells<'a> {
    pub(crate) line: u64,
    table: &'a Table<'a>,
}

/// A name without its letter case, spaces and punctuation.
pub fn plain(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Table<'a> {
    /// The delimiter is the one that splits a row into the required names.
    pub(crate) fn find(text: &'a str, others: &[&'static str]) -> Result<Self, BadLine> {
        let mut nearest = (1, REQUIRED.to_vec());
        for delimiter in *b",;\t|" {
            let reader = ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let (header, record) = Default::default();
            let mut table = Self { text, reader, header, places: Default::default(), record, line: 1, offset: 0 };
            for _ in 0..=PREAMBLE {
                if !table.advance()? {
                    break;
                }
                let names: Vec<String> = table.record.iter().map(plain).collect();
                let missing: Vec<&str> = REQUIRED.into_iter().filter(|name| !names.contains(&plain(name))).collect();
                if missing.is_empty() {
                    return table.with_header(&names, others);
                }
                if missing.len() < nearest.1.len() {
                    nearest = (table.line, missing);
                }
            }
        }
        let (line, missing) = nearest;
        let hint = if missing.len() == REQUIRED.len() { "; the file must be CSV text, and unpacked" } else { "" };
        Err(BadLine { line, cause: format!("the header lacks {}{hint}", missing.join(", ")) })
    }

    fn with_header(mut self, names: &[String], others: &[&'static str]) -> Result<Self, BadLine> {
        for name in REQUIRED.iter().chain(others) {
            let wanted = plain(name);
            let place = names.iter().position(|name| *name == wanted);
            self.places.extend(place.map(|place| (*name, place)));
            if place != names.iter().rposition(|name| *name == wanted) {
                return Err(BadLine { line: self.line, cause: format!("two columns are called {name}") });
            }
        }
        self.header = self.record.clone();
        Ok(self)
    }

    /// Steps over blank rows and repeats of the header.
    pub(crate) fn next_row(&mut self) -> Result<Option<Cells<'_>>, BadLine> {
        while self.advance()? {
            if self.record.iter().all(|cell| cell.trim().is_empty()) || self.record == self.header {
                continue;
            }
            let (found, wanted) = (self.record.len(), self.header.len());
            let is_cut = self.reader.position().byte() == self.text.len() as u64 && !self.text.ends_with(['\n', '\r']);
            let hint = if self.record.iter().any(|cell| cell.contains(['\n', '\r'])) && found != wanted {
                "a quote is not closed"
            } else if found > wanted {
                "a cell that holds the delimiter, such as a decimal comma, needs quotes"
            } else if found < wanted && is_cut {
                "the file seems to be cut short"
            } else {
                return Ok(Some(Cells { line: self.line, table: self }));
            };
            return Err(BadLine {
                line: self.line,
                cause: format!("the row has {found} cells and the header {wanted}: {hint}"),
            });
        }
        Ok(None)
    }

    /// Counts lines itself, since the csv crate puts a record on the line of the break before it.
    fn advance(&mut self) -> Result<bool, BadLine> {
        let rest = &self.text[self.reader.position().byte() as usize..];
        let start = self.text.len() - rest.trim_start_matches(['\r', '\n']).len();
        let passed = &self.text[self.offset..start];
        self.line += passed.matches('\n').count().max(passed.matches('\r').count()) as u64;
        self.offset = start;
        let more = self
            .reader
            .read_record(&mut self.record)
            .map_err(|error| BadLine { line: self.line, cause: error.to_string() })?;
        let end = self.reader.position().byte() as usize;
        let raw = self.text[start.min(end)..end].trim_end();
        if raw.contains(['\n', '\r']) && raw.matches('"').count() % 2 == 1 && !self.header.is_empty() {
            return Err(BadLine { line: self.line, cause: "a quote is not closed".into() });
        }
        Ok(more)
    }
}

impl Cells<'_> {
    fn place(&self, column: &str) -> Option<usize> {
        self.table.places.iter().find(|(name, _)| *name == column).map(|(_, place)| *place)
    }

    /// The cell in `column`. It is empty if the file has no such column.
    pub fn get(&self, column: &str) -> &str {
        self.place(column).and_then(|place| self.table.record.get(place)).unwrap_or_default().trim()
    }

    /// The cell in `column`, or what is wrong if it is empty.
    pub fn filled(&self, column: &str) -> Result<&str, String> {
        match self.get(column) {
            "" if self.place(column).is_none() => {
                Err(format!("this row needs the column {column}, which the header lacks"))
            }
            "" => Err(format!("its {column} is empty")),
            cell => Ok(cell),
        }
    }
}
