//! The times that a cron pattern names, in a time zone.
//!
//! A pattern is an *interval* if its hours are `*`, with or without a step, or if its minutes have a `*` or a step. An
//! interval ticks whenever the zone's clocks show a time that matches. Any other pattern names times of the day, and
//! each of those ticks once: the first time round if it comes twice, and as the clocks jump if they skip it.

use crate::{Error, Timestamp};

/// The first tick after `after`.
#[cfg(feature = "cron")]
pub(crate) fn next_tick(pattern: &str, zone: &str, after: Timestamp) -> Result<Timestamp, Error> {
    use jiff::SignedDuration;

    const SECOND: SignedDuration = SignedDuration::from_secs(1);

    let invalid =
        |cause: &dyn std::fmt::Display| Error::Invalid(format!("the schedule `{pattern}` in `{zone}`: {cause}"));
    let no_match = || invalid(&"no time to come matches it");
    let cron: croner::Cron = pattern.parse().map_err(|cause| invalid(&cause))?;
    let zone = jiff::tz::TimeZone::get(zone).map_err(|cause| invalid(&cause))?;
    let second = after.unix_micros().div_euclid(1_000_000);
    let mut searched = jiff::Timestamp::from_second(second).map_err(|cause| invalid(&cause))?;
    let (mut offset, names_times) = (zone.to_offset(searched), !is_interval(pattern));
    // Each round searches with one offset, which holds from the second after `searched` until the next change.
    let mut change = zone.following(searched).next();
    let tick = loop {
        let shown = cron.find_next_occurrence(&offset.to_datetime(searched), false).map_err(|_| no_match())?;
        let tick = offset.to_timestamp(shown).map_err(|_| no_match())?;
        match change.take_if(|change| change.timestamp() <= tick) {
            Some(jump) if names_times && shown < jump.offset().to_datetime(jump.timestamp()) => break jump.timestamp(),
            Some(jump) => {
                (searched, offset) = (jump.timestamp() - SECOND, jump.offset());
                change = zone.following(jump.timestamp()).next();
            }
            None if names_times && zone.to_timestamp(shown).is_ok_and(|first| first < tick) => searched = tick,
            None => break tick,
        }
    };
    Ok(Timestamp::from_unix_micros(tick.as_microsecond()))
}

#[cfg(feature = "cron")]
fn is_interval(pattern: &str) -> bool {
    match pattern.split_whitespace().collect::<Vec<_>>()[..] {
        [minutes, hours, _, _, _] | [_, minutes, hours, ..] => hours.starts_with('*') || minutes.contains(['*', '/']),
        _ => pattern.trim().eq_ignore_ascii_case("@hourly"),
    }
}

#[cfg(not(feature = "cron"))]
pub(crate) fn next_tick(pattern: &str, _: &str, _: Timestamp) -> Result<Timestamp, Error> {
    Err(Error::Invalid(format!("the schedule `{pattern}` needs Bombay's `cron` feature")))
}

#[cfg(all(test, feature = "cron"))]
mod tests {
    use std::time::Duration;

    use jiff::ToSpan;

    use super::*;

    fn ticks(pattern: &str, zone: &str, from: &str, hours: u64) -> Vec<jiff::ZonedDateTime> {
        let from: Timestamp = from.parse().unwrap();
        let ticks = std::iter::successors(Some(from), |after| next_tick(pattern, zone, *after).ok()).skip(1);
        let within = ticks.take_while(|tick| *tick <= from + Duration::from_hours(hours));
        within.map(|tick| jiff::Timestamp::from_microsecond(tick.unix_micros()).unwrap().in_tz(zone).unwrap()).collect()
    }

    fn in_new_york(pattern: &str, from: &str, hours: u64) -> String {
        let ticks = ticks(pattern, "America/New_York", from, hours);
        ticks.iter().map(|tick| tick.strftime("%H:%M").to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn s12_a_named_time_that_the_clocks_skip_is_made_up_once() {
        let spring = |pattern| in_new_york(pattern, "2030-03-10T00:10-05:00", 22);
        assert_eq!(spring("30 2 * * *"), "03:00");
        assert_eq!(spring("0 2,14 * * *"), "03:00 14:00");
        assert_eq!(spring("0,30 2 * * *"), "03:00");
        assert_eq!(spring("15 0,30 2 * * *"), "03:00");
        assert_eq!(spring("0 1-4 * * *"), "01:00 03:00 04:00");
        assert_eq!(spring("30 */12 * * *"), "00:30 12:30");
    }

    #[test]
    fn s12_an_interval_goes_on_when_the_clocks_go_back_and_a_named_time_ticks_once() {
        let autumn = |pattern| in_new_york(pattern, "2030-11-03T00:50-04:00", 3);
        assert_eq!(autumn("*/20 0-6 * * *"), "01:00 01:20 01:40 01:00 01:20 01:40 02:00 02:20 02:40");
        assert_eq!(autumn("10-59/30 1 * * *"), "01:10 01:40 01:10 01:40");
        assert_eq!(autumn(" @Hourly"), "01:00 01:00 02:00");
        assert_eq!(autumn("0,30 1-2 * * *"), "01:00 01:30 02:00 02:30");
    }

    /// The expected ticks come from watching a clock minute by minute.
    #[test]
    fn s12_ticks_agree_with_a_clock_through_changes_of_every_size() {
        let days = [
            ("America/New_York", "2030-03-09T12:00Z"),
            ("America/New_York", "2030-11-02T12:00Z"),
            ("Australia/Lord_Howe", "2024-04-06T00:00Z"),
            ("Australia/Lord_Howe", "2024-10-05T00:00Z"),
            ("America/Sao_Paulo", "2017-10-14T12:00Z"),
            ("America/Sao_Paulo", "2018-02-17T12:00Z"),
            ("Antarctica/Troll", "2024-10-26T12:00Z"),
            ("Pacific/Apia", "2011-12-29T12:00Z"),
        ];
        let named = ["0 0 * * *", "0 0 * * SUN", "30 23 * * SAT", "0,15,45 1-3 * * *", "59 1 * * *", "0 12 30 * *"];
        let intervals = ["*/20 0-6 * * *", "0 * * * *", "30 */2 * * *", "* 23 * * *"];
        for (pattern, (zone, from)) in named.iter().chain(&intervals).flat_map(|pattern| days.map(|day| (pattern, day)))
        {
            let cron: croner::Cron = pattern.parse().unwrap();
            let matches = |shown: jiff::civil::DateTime| cron.is_time_matching(&shown).unwrap();
            let start = from.parse::<jiff::Timestamp>().unwrap().in_tz(zone).unwrap();
            let mut latest = start.datetime();
            let expected = (1..=48 * 60).map(|minutes| &start + minutes.minutes()).filter(|now| {
                let mut passed = latest.series(1.minute()).skip(1).take_while(|shown| *shown <= now.datetime());
                latest = latest.max(now.datetime());
                if named.contains(pattern) { passed.any(matches) } else { matches(now.datetime()) }
            });
            assert_eq!(ticks(pattern, zone, from, 48), expected.collect::<Vec<_>>(), "{pattern} in {zone} from {from}");
        }
    }
}
