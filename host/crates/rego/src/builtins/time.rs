//! The builtins for times and durations, which Rego holds as nanoseconds.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};

use super::{Builtin, Call, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "time.now_ns" => |call| Ok(Some(Term::integer(call.now.as_nanosecond()))),
        "time.parse_ns" => {
            plain!(|call| nanoseconds(
                tollgate_go_time::parse(call.text(0)?, call.text(1)?)?.timestamp()
            )?)
        }
        "time.parse_rfc3339_ns" => {
            plain!(|call| nanoseconds(
                tollgate_go_time::parse("RFC3339", call.text(0)?)?.timestamp()
            )?)
        }
        "time.parse_duration_ns" => plain!(|call| duration(call.text(0)?)?),
        "time.date" => {
            plain!(|call| call.time(0).map(|it| [it.year(), it.month().into(), it.day().into()])?)
        }
        "time.clock" => {
            plain!(|call| call.time(0).map(|it| [it.hour(), it.minute(), it.second()])?)
        }
        "time.weekday" => plain!(|call| call.time(0)?.strftime("%A").to_string()),
        "time.format" => plain!(|call| formatted(call)?),
        "time.add_date" => plain!(|call| added(call)?),
        "time.diff" => plain!(|call| difference(call.time(0)?, call.time(1)?)),
        _ => return None,
    })
}

impl Call<'_> {
    /// An argument that is nanoseconds, or `[nanoseconds, time zone]`.
    fn time(&self, index: usize) -> Option<Zoned> {
        let (nanoseconds, zone) = match self.arguments.get(index)? {
            Term::Array(parts) => (parts.first()?, parts.get(1).map_or(Some(""), Term::as_str)?),
            number => (number, ""),
        };
        let zone = match zone {
            "" | "UTC" => TimeZone::UTC,
            "Local" => TimeZone::system(),
            name => TimeZone::get(name).ok()?,
        };
        Some(Timestamp::from_nanosecond(nanoseconds.as_i64()?.into()).ok()?.to_zoned(zone))
    }
}

fn nanoseconds(time: Timestamp) -> Option<i64> {
    time.as_nanosecond().try_into().ok()
}

fn formatted(call: &Call) -> Option<String> {
    let given = call.arguments.first()?.items().and_then(|parts| parts.get(2).copied());
    let layout = given.map_or(Some(""), Term::as_str)?;
    Some(tollgate_go_time::format(
        if layout.is_empty() { "RFC3339Nano" } else { layout },
        &call.time(0)?,
    ))
}

/// As in Go, a day that the month lacks runs over into the next month.
fn added(call: &Call) -> Option<i64> {
    let time = call.time(0)?;
    let months = Span::new()
        .try_months(call.integer(1)?.checked_mul(12)?.checked_add(call.integer(2)?)?)
        .ok()?;
    let days =
        Span::new().try_days(call.integer(3)?.checked_add(i64::from(time.day()) - 1)?).ok()?;
    let date = time
        .date()
        .first_of_month()
        .checked_add(months)
        .and_then(|it| it.checked_add(days))
        .ok()?;
    nanoseconds(time.with().date(date).build().ok()?.timestamp())
}

/// Years, months, days, hours, minutes and seconds. A borrowed month is that of the earlier time.
fn difference(first: Zoned, second: Zoned) -> [i32; 6] {
    let second = second.with_time_zone(first.time_zone().clone());
    let (from, to) = if first < second { (first, second) } else { (second, first) };
    let fields = |it: &Zoned| {
        [
            it.year().into(),
            it.month().into(),
            it.day().into(),
            it.hour().into(),
            it.minute().into(),
            i32::from(it.second()),
        ]
    };
    let (start, mut parts) = (fields(&from), fields(&to));
    let sizes = [0, 12, Date::days_in_month(from.date()).into(), 24, 60, 60];
    for at in (0..6).rev() {
        parts[at] -= start[at];
        if at > 0 && parts[at] < 0 {
            parts[at] += sizes[at];
            parts[at - 1] -= 1;
        }
    }
    parts
}

/// Go's syntax, such as `-1h30.5s`, with OPA's days, weeks and years.
fn duration(text: &str) -> Option<i64> {
    const HOUR: i128 = 3_600_000_000_000;
    let (sign, mut rest) = text
        .strip_prefix('-')
        .map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (is_numeric, mut total) = (|c: char| c.is_ascii_digit() || c == '.', 0_i128);
    if rest == "0" {
        return Some(0);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => HOUR / 3600,
            "m" => HOUR / 60,
            "h" => HOUR,
            "d" => HOUR * 24,
            "w" => HOUR * 24 * 7,
            "y" => HOUR * 24 * 365,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        total = total
            .checked_add(digits.checked_mul(unit)? / 10_i128.checked_pow(fraction.len() as u32)?)?;
        if after.is_empty() {
            return (sign * total).try_into().ok();
        }
        rest = after;
    }
}
