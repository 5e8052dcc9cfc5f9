//! Finds the header of a CSV text, and gives each row's cells by column.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::BadLine;

/// How many rows, such as a title, may stand above the header.
const PREAMBLE: usize = 50;

#[derive(Clone, Copy)]
pub enum Column {
    CaseId,
    Seq,
    Activity,
    Timestamp,
    Amount,
    Expense,
    PaymentAmount,
}

const NAMES: [&str; 7] = ["case_id", "seq", "activity", "timestamp", "amount", "expense", "paymentAmount"];
/// The other columns are needed only by the activities that have an amount.
const REQUIRED: usize = 4;

pub struct Table<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    header: StringRecord,
    places: [Option<usize>; NAMES.len()],
    record: StringRecord,
    /// The line on which `record` starts, and the offset of that.
    line: u64,
    offset: usize,
}

pub struct Cells<'a> {
    pub line: u64,
    table: &'a Table<'a>,
}

/// A name without its letter case, spaces and punctuation.
pub fn plain(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Table<'a> {
    /// The delimiter is the one that splits a row into the required names.
    pub fn find(text: &'a str) -> Result<Self, BadLine> {
        let mut nearest = (1, NAMES[..REQUIRED].to_vec());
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
                let missing: Vec<&str> =
                    NAMES[..REQUIRED].iter().copied().filter(|name| !names.contains(&plain(name))).collect();
                if missing.is_empty() {
                    return table.with_header(&names);
                }
                if missing.len() < nearest.1.len() {
                    nearest = (table.line, missing);
                }
            }
        }
        let (line, missing) = nearest;
        let hint = if missing.len() == REQUIRED { "; the file must be CSV text, and unpacked" } else { "" };
        Err(BadLine { line, cause: format!("the header lacks {}{hint}", missing.join(", ")) })
    }

    fn with_header(mut self, names: &[String]) -> Result<Self, BadLine> {
        for (name, place) in NAMES.iter().zip(&mut self.places) {
            let wanted = plain(name);
            *place = names.iter().position(|name| *name == wanted);
            if *place != names.iter().rposition(|name| *name == wanted) {
                return Err(BadLine { line: self.line, cause: format!("two columns are called {name}") });
            }
        }
        self.header = self.record.clone();
        Ok(self)
    }

    /// Steps over blank rows and repeats of the header.
    pub fn next_row(&mut self) -> Result<Option<Cells<'_>>, BadLine> {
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
    pub fn get(&self, column: Column) -> &str {
        self.table.places[column as usize].and_then(|place| self.table.record.get(place)).unwrap_or_default().trim()
    }

    pub fn filled(&self, column: Column) -> Result<&str, String> {
        let name = NAMES[column as usize];
        match self.get(column) {
            "" if self.table.places[column as usize].is_none() => {
                Err(format!("this row needs the column {name}, which the header lacks"))
            }
            "" => Err(format!("its {name} is empty")),
            cell => Ok(cell),
        }
    }
}
