//! When a row happened, from a timestamp as programs and spreadsheets write it.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use crate::BadLine;

const YEARS: std::ops::RangeInclusive<i16> = 1900..=2999;

/// A timestamp as it is written. It stands for a moment only in a time zone, unless it has an offset.
#[derive(Clone, Copy, PartialEq)]
pub struct Written {
    pub(crate) date: Date,
    time: Option<Time>,
    offset: Option<Offset>,
}

impl Written {
    /// The moment, if a time of day is written. Without an offset, it is read in `zone`.
    pub fn moment(self, zone: &TimeZone) -> Option<jiff::Timestamp> {
        let written = self.date.to_datetime(self.time?);
        self.offset.map_or_else(|| zone.to_timestamp(written), |offset| offset.to_timestamp(written)).ok()
    }

    /// The day in `zone`. A midnight stands for its date, whatever its offset.
    pub fn day(self, zone: &TimeZone) -> Date {
        let is_moment = self.offset.is_some() && self.time != Some(Time::midnight());
        is_moment.then(|| self.moment(zone)).flatten().map_or(self.date, |moment| zone.to_datetime(moment).date())
    }
}

/// Reads dates, and works out from the whole file whether `01/02/2007` has its day or its month first.
#[derive(Default)]
pub(crate) struct Reader {
    /// The first line that can only be read that way.
    day_first: Option<u64>,
    month_first: Option<u64>,
    /// The first line that can be read both ways, with its text.
    unclear: Option<(u64, String)>,
    /// Rows that were read with the day first, and their other reading.
    alternatives: Vec<(usize, Date)>,
}

impl Reader {
    pub(crate) fn read(&mut self, cell: &str, row: usize, line: u64) -> Result<Written, String> {
        let numbers = || Some(Written { date: self.numbers(cell, row, line)?, ..time_after_date(cell) });
        let written = iso(cell).or_else(numbers).filter(|written| YEARS.contains(&written.date.year()));
        written.ok_or_else(|| format!("the timestamp {cell:?} is not a date between 1900 and 2999, such as 2007-03-16"))
    }

    fn numbers(&mut self, cell: &str, row: usize, line: u64) -> Option<Date> {
        let parts: Vec<&str> = cell.split_whitespace().next()?.trim_end_matches(',').split(['/', '.', '-']).collect();
        let date = |year: &str, month: &str, day: &str| {
            Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
        };
        let &[first, second, third] = &parts[..] else { return None };
        if first.len() == 4 {
            return date(first, second, third);
        }
        let (day_first, month_first) = (date(third, second, first), date(third, first, second));
        match (day_first, month_first) {
            (Some(one), Some(other)) if one != other => {
                self.unclear.get_or_insert_with(|| (line, cell.into()));
                self.alternatives.push((row, other));
            }
            (Some(_), None) => self.day_first = self.day_first.or(Some(line)),
            (None, Some(_)) => self.month_first = self.month_first.or(Some(line)),
            _ => {}
        }
        day_first.or(month_first)
    }

    /// The rows whose date must change, now that the whole file has been seen.
    pub(crate) fn corrections(self) -> Result<Vec<(usize, Date)>, BadLine> {
        let cure = "write dates as 2007-03-16";
        match (self.day_first, self.month_first, self.unclear) {
            (Some(day), Some(line), _) => {
                Err(BadLine { line, cause: format!("its date has the month first, and line {day} the day; {cure}") })
            }
            (None, None, Some((line, cell))) => {
                Err(BadLine { line, cause: format!("the date {cell:?} could have its day or its month first; {cure}") })
            }
            (None, Some(_), _) => Ok(self.alternatives),
            _ => Ok(Vec::new()),
        }
    }
}

fn iso(cell: &str) -> Option<Written> {
    let pieces = Pieces::parse(cell).ok()?;
    Some(Written { date: pieces.date(), time: pieces.time(), offset: pieces.to_numeric_offset() })
}

/// The time of day in `01/10/2011 9:15`, `1.10.2011, 09:15:30` or `10/1/2011 9:15:30 PM`. Its date is a placeholder.
fn time_after_date(cell: &str) -> Written {
    const FORMS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    let text = cell.split_once(char::is_whitespace).map_or("", |(_, time)| time.trim());
    let time = FORMS.iter().find_map(|form| Time::strptime(form, text).ok());
    Written { date: Date::ZERO, time, offset: None }
}
