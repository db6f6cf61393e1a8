//! Kyverno's functions on times, which it holds as text.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, Zoned};
use tollgate_cel::Value::{self, Bool};

use super::{Call, Run};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::units::{self, ONE, print_duration};

/// Go rounds times from the year 1, which is so many seconds before 1970.
const GO_EPOCH: i128 = 62_135_596_800;

pub fn named(name: &str) -> Option<(usize, Run)> {
    Some(match name {
        "time_now" | "time_now_utc" => (0, |call| write(call, &in_utc((call.ambient.now)())?)),
        "time_utc" => (1, |call| write(call, &time(call, 0)?.with_time_zone(TimeZone::UTC))),
        "time_add" => (2, |call| shifted(call, duration(call)?)),
        "time_truncate" => (2, |call| {
            let since = time(call, 0)?.timestamp().as_nanosecond() + GO_EPOCH * ONE;
            shifted(call, -since.rem_euclid(duration(call)?.max(1).into()) as i64)
        }),
        "time_before" => (2, |call| Ok(Bool(time(call, 0)? < time(call, 1)?))),
        "time_after" => (2, |call| Ok(Bool(time(call, 0)? > time(call, 1)?))),
        "time_between" => (3, |call| {
            let [time, start, end] = [time(call, 0)?, time(call, 1)?, time(call, 2)?];
            Ok(Bool(start < time && time < end))
        }),
        "time_diff" => (2, |call| between(call, &time(call, 0)?, &time(call, 1)?)),
        "time_since" => (3, |call| {
            let end = if call.text(2)?.is_empty() {
                in_utc((call.ambient.now)())?
            } else {
                read(call.text(0)?, call.text(2)?)?
            };
            between(call, &read(call.text(0)?, call.text(1)?)?, &end)
        }),
        "time_parse" => (2, |call| match call.text(0)?.parse::<i64>() {
            Ok(_) => write(call, &in_utc(call.text(1)?.parse().map_err(invalid)?)?),
            Err(_) => write(call, &read(call.text(0)?, call.text(1)?)?),
        }),
        "time_to_cron" => {
            (1, |call| call.string(time(call, 0)?.strftime("%-M %-H %-d %-m %w").to_string()))
        }
        _ => return None,
    })
}

fn read(layout: &str, text: &str) -> Result<Zoned> {
    let layout = if layout.is_empty() { "RFC3339" } else { layout };
    tollgate_go::time::parse(layout, text)
        .ok_or_else(|| invalid(format!("{text:?} is no time of the layout {layout}")))
}

fn time(call: Call, at: usize) -> Result<Zoned> {
    read("", call.text(at)?)
}

fn duration(call: Call) -> Result<i64> {
    units::duration(call.text(1)?).map_or_else(|| call.wrong(1, "a duration"), Ok)
}

fn in_utc(seconds: i64) -> Result<Zoned> {
    Ok(Timestamp::from_second(seconds).map_err(invalid)?.to_zoned(TimeZone::UTC))
}

fn write<'a>(call: Call<'a, '_>, time: &Zoned) -> Result<Value<'a>> {
    call.string(tollgate_go::time::format("RFC3339", time))
}

fn shifted<'a>(call: Call<'a, '_>, nanoseconds: i64) -> Result<Value<'a>> {
    write(
        call,
        &time(call, 0)?.checked_add(SignedDuration::from_nanos(nanoseconds)).map_err(invalid)?,
    )
}

fn between<'a>(call: Call<'a, '_>, start: &Zoned, end: &Zoned) -> Result<Value<'a>> {
    let nanoseconds = end.timestamp().as_nanosecond() - start.timestamp().as_nanosecond();
    call.string(print_duration(nanoseconds))
}
