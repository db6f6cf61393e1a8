//! Instants from the year 1 to 9999, their RFC 3339 form, and their fields in a time zone.
//!
//! The calendar is worked out here because `jiff` stops a day short of CEL's range.

use std::fmt;

use tollgate_go::duration::SECOND;

use super::{split_digits, split_sign};
use crate::error::{Result, invalid};

const DAY: i64 = 86_400;
const FIRST_SECOND: i64 = -62_135_596_800;
const LAST_SECOND: i64 = 253_402_300_799;

/// An instant.
#[derive(Clone, Copy, Debug)]
pub struct Timestamp {
    /// Since 1970.
    pub seconds: i64,
    /// Past that second.
    pub nanos: u32,
    /// The seconds east of UTC in which it was written. It shows only when printed.
    offset: i32,
}

/// The fields of a wall clock. Months and days count from 1.
#[allow(missing_docs, reason = "the names say it")]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub day_of_year: i64,
    pub days_since_sunday: i64,
    pub second_of_day: i64,
}

impl Timestamp {
    /// Fails outside the years 1 to 9999.
    pub fn from_seconds(seconds: i64) -> Result<Self> {
        if !(FIRST_SECOND..=LAST_SECOND).contains(&seconds) {
            return Err(invalid!("timestamp overflow"));
        }
        Ok(Self { seconds, nanos: 0, offset: 0 })
    }

    /// The nanoseconds since 1970.
    pub fn unix_nanos(&self) -> i128 {
        i128::from(self.seconds) * i128::from(SECOND) + i128::from(self.nanos)
    }

    /// Moves by `nanos` forwards if `sign` is 1, and backwards if it is -1.
    pub fn shifted(&self, sign: i64, nanos: i64) -> Result<Self> {
        let part = i64::from(self.nanos) + sign * (nanos % SECOND);
        let moved =
            Self::from_seconds(self.seconds + sign * (nanos / SECOND) + part.div_euclid(SECOND))?;
        Ok(Self { nanos: part.rem_euclid(SECOND) as u32, offset: self.offset, ..moved })
    }

    /// Reads `YYYY-MM-DD` as days since 1970.
    pub fn parse_date(text: &str) -> Option<i64> {
        let [year, month, day] = fields(text, "dddd-dd-dd")?;
        let valid = (1..=12).contains(&month) && (1..=month_length(year, month)).contains(&day);
        let before: i64 = (1..month.min(12)).map(|month| month_length(year, month)).sum();
        valid.then(|| days_to_year(year) + before + day - 1)
    }

    /// Reads RFC 3339.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, rest) = text.split_once('T')?;
        let (time, rest) = rest.split_at_checked(8)?;
        let [hour, minute, second] = fields(time, "dd:dd:dd")?;
        let (fraction, zone) = rest.strip_prefix(['.', ',']).map_or(("0", rest), split_digits);
        let offset = match split_sign(zone) {
            _ if zone == "Z" => 0,
            (negative, digits) if digits.len() < zone.len() => {
                let [hours @ ..=24, minutes @ ..=60, _] = fields(digits, "dd:dd")? else {
                    return None;
                };
                (hours * 3600 + minutes * 60) * if negative { -1 } else { 1 }
            }
            _ => return None,
        };
        if fraction.is_empty() || hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let digit = |at| fraction.as_bytes().get(at).map_or(0, |digit| u32::from(digit - b'0'));
        let nanos = (0..9).fold(0, |nanos, at| nanos * 10 + digit(at));
        let seconds = Self::parse_date(date)? * DAY + hour * 3600 + minute * 60 + second - offset;
        Some(Self { nanos, offset: offset as i32, ..Self::from_seconds(seconds).ok()? })
    }

    /// The wall clock in a zone that is an IANA name or an offset such as `-08:00`.
    pub fn in_zone(&self, zone: &str) -> Result<Civil> {
        let offset = self.offset_in(zone).ok_or_else(|| invalid!("unknown time zone {zone}"))?;
        Ok(Civil::at(self.seconds + offset))
    }

    /// The wall clock at the offset in which it was written.
    pub fn as_written(&self) -> Civil {
        Civil::at(self.seconds + i64::from(self.offset))
    }

    /// Rounds down to a multiple of `nanos` since the year 1, as Go does.
    pub fn truncated(&self, nanos: i64) -> Result<Self> {
        if nanos <= 0 {
            return Ok(*self);
        }
        let elapsed = self.unix_nanos() - i128::from(FIRST_SECOND) * i128::from(SECOND);
        self.shifted(-1, (elapsed % i128::from(nanos)) as i64)
    }

    fn offset_in(&self, zone: &str) -> Option<i64> {
        if let Some((hours, minutes)) = zone.split_once(':') {
            let hours = hours.parse::<i32>().ok()?;
            let minutes = minutes.parse::<i32>().ok()?;
            let sign = if zone.starts_with('-') { -1 } else { 1 };
            return Some(i64::from(hours) * 3600 + sign * i64::from(minutes) * 60);
        }
        let instant = jiff::Timestamp::from_second(self.seconds).unwrap_or(jiff::Timestamp::MAX);
        Some(tollgate_go::time::zone(zone)?.to_offset(instant).seconds().into())
    }
}

/// A duration in seconds, as `string()` gives it.
pub fn print_duration(nanos: i64) -> String {
    format!("{}s", (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9)
}

/// Reads up to three numbers from text shaped like `layout`, in which `d` is a digit.
fn fields(text: &str, layout: &str) -> Option<[i64; 3]> {
    let mut numbers = [0; 3];
    let mut index = 0;
    for (byte, wanted) in text.bytes().zip(layout.bytes()) {
        match (byte, wanted) {
            (b'0'..=b'9', b'd') => numbers[index] = numbers[index] * 10 + i64::from(byte - b'0'),
            _ if byte == wanted && wanted != b'd' => index += 1,
            _ => return None,
        }
    }
    (text.len() == layout.len()).then_some(numbers)
}

/// The days from the start of 1970 to the start of `year`.
fn days_to_year(year: i64) -> i64 {
    let past = year - 1;
    past * 365 + past.div_euclid(4) - past.div_euclid(100) + past.div_euclid(400) - 719_162
}

fn month_length(year: i64, month: i64) -> i64 {
    match month {
        2 => days_to_year(year + 1) - days_to_year(year) - 337,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

impl Civil {
    fn at(seconds: i64) -> Self {
        let days = seconds.div_euclid(DAY);
        // Four centuries have 146,097 days, so this starts at most three years late.
        let mut year = 1972 + days * 400 / 146_097;
        while days_to_year(year) > days {
            year -= 1;
        }
        let day_of_year = days - days_to_year(year) + 1;
        let mut month = 1;
        let mut day = day_of_year;
        while day > month_length(year, month) {
            day -= month_length(year, month);
            month += 1;
        }
        let days_since_sunday = (days + 4).rem_euclid(7);
        let second_of_day = seconds.rem_euclid(DAY);
        Self { year, month, day, day_of_year, days_since_sunday, second_of_day }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Civil { year, month, day, second_of_day: time, .. } = self.as_written();
        let hour = time / 3600;
        let minute = time / 60 % 60;
        let second = time % 60;
        write!(out, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")?;
        if self.nanos != 0 {
            out.write_str(format!(".{:09}", self.nanos).trim_end_matches('0'))?;
        }
        let sign = if self.offset < 0 { '-' } else { '+' };
        let minutes = self.offset.abs() / 60;
        match minutes {
            0 => out.write_str("Z"),
            _ => write!(out, "{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}
