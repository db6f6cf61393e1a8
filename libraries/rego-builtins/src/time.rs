//! The builtins for times and durations, which Rego holds as nanoseconds.

use jiff::civil::Date;
use jiff::{Span, Timestamp, Zoned};
use tollgate_go::{duration, time};

use crate::{Builtin, Call, Term};

const DAY: u64 = 86_400 * duration::SECOND as u64;
/// OPA adds these to Go's units.
const LONG_UNITS: [(&str, u64); 3] = [("d", DAY), ("w", 7 * DAY), ("y", 365 * DAY)];

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "time.now_ns" => |call| Ok(Some(Term::Int(call.host.now_ns()))),
        "time.parse_ns" => {
            plain!(|call| nanoseconds(time::parse(call.text(0)?, call.text(1)?)?.timestamp())?)
        }
        "time.parse_rfc3339_ns" => {
            plain!(|call| nanoseconds(time::parse("RFC3339", call.text(0)?)?.timestamp())?)
        }
        "time.parse_duration_ns" => {
            plain!(|call| duration::parse_with_units(call.text(0)?, &LONG_UNITS)?)
        }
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

impl Call<'_, '_> {
    /// An argument that is nanoseconds, or `[nanoseconds, time zone]`.
    fn time(&self, index: usize) -> Option<Zoned> {
        let (nanoseconds, zone) = match self.arguments.get(index)? {
            Term::Array(array) => {
                let parts = array.items();
                (parts.first()?, parts.get(1).map_or(Some(""), Term::as_str)?)
            }
            number => (number, ""),
        };
        let zone = time::zone(zone)?;
        Some(Timestamp::from_nanosecond(nanoseconds.as_i64()?.into()).ok()?.to_zoned(zone))
    }
}

fn nanoseconds(time: Timestamp) -> Option<i64> {
    time.as_nanosecond().try_into().ok()
}

fn formatted(call: &Call) -> Option<String> {
    let given = call.arguments.first()?.items().and_then(|parts| parts.get(2));
    let layout = given.map_or(Some(""), Term::as_str)?;
    Some(time::format(if layout.is_empty() { "RFC3339Nano" } else { layout }, &call.time(0)?))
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
    let start = fields(&from);
    let mut parts = fields(&to);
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
