//! This module sums up each policy's costs, and prints them as a table or as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};
use tollgate_api::review::Outcome;
use tollgate_engine::harness::{Cost, Subject};

use crate::style::{self, BAD, DIM, plain};

#[derive(Serialize)]
pub struct Report<'a> {
    /// The dearest first.
    policies: Vec<Row<'a>>,
    /// All the policies on one request.
    together: Times<'a>,
    /// The policies that matched no object.
    unmatched: Vec<Arc<str>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    policy: Arc<str>,
    #[serde(flatten)]
    times: Times<'a>,
    memory_bytes: usize,
    /// Its first fault, which makes its figures those of a failure.
    fault: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Times<'a> {
    objects: usize,
    #[serde(rename = "meanMicroseconds", serialize_with = "in_microseconds")]
    mean: Duration,
    #[serde(rename = "slowestMicroseconds", serialize_with = "in_microseconds")]
    slowest: Duration,
    /// Its file and line.
    slowest_object: &'a str,
}

impl<'a> Times<'a> {
    /// Takes each object's time and place.
    fn of(times: impl Iterator<Item = (Duration, &'a String)>) -> Self {
        let times: Vec<_> = times.collect();
        let total: Duration = times.iter().map(|(time, _)| *time).sum();
        let slowest = times.iter().max();
        Self {
            objects: times.len(),
            mean: total.checked_div(times.len() as u32).unwrap_or_default(),
            slowest: slowest.map_or(Duration::ZERO, |(time, _)| *time),
            slowest_object: slowest.map_or("", |(_, place)| place),
        }
    }
}

impl<'a> Report<'a> {
    /// `totals` and `places` have an item for each of the `subjects`.
    pub fn new<'p>(
        policies: impl Iterator<Item = &'p Arc<str>>,
        costs: Vec<Cost>,
        totals: &[Duration],
        subjects: &[Subject],
        places: &'a [String],
    ) -> Self {
        let mut by_policy = BTreeMap::<_, Vec<Cost>>::new();
        for cost in costs {
            by_policy.entry(cost.policy.clone()).or_default().push(cost);
        }
        let unmatched = policies.filter(|name| !by_policy.contains_key(*name)).cloned().collect();
        let fault = |cost: &Cost| {
            let fault = cost.outcome.as_ref().filter(|it| matches!(it, Outcome::Fault(_)))?;
            let message = fault.redacted(subjects[cost.subject].request.secrets()).message()?;
            Some(format!("{}: {message}", places[cost.subject]))
        };
        let row = |(policy, costs): (_, Vec<Cost>)| Row {
            policy,
            times: Times::of(costs.iter().map(|cost| (cost.time, &places[cost.subject]))),
            memory_bytes: costs.iter().map(|cost| cost.memory).max().unwrap_or(0),
            fault: costs.iter().find_map(fault),
        };
        let mut policies: Vec<_> = by_policy.into_iter().map(row).collect();
        policies.sort_by_key(|row| Reverse(row.times.mean));
        Self { policies, together: Times::of(totals.iter().copied().zip(places)), unmatched }
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<str>> {
        self.policies.iter().map(|row| &row.policy)
    }

    pub fn has_faults(&self) -> bool {
        self.policies.iter().any(|row| row.fault.is_some())
    }

    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", style::json(serde_json::to_string_pretty(self)?))
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        const TOGETHER: &str = "all together";
        let width = self.policies().map(|name| name.len()).fold(TOGETHER.len(), usize::max);
        let line = |[policy, mean, memory, objects, slowest]: [&str; 5]| {
            format!("{policy:width$}  {mean:>9}  {memory:>9}  {objects:>7}  {slowest}")
        };
        let row = |policy: &str, memory: &str, times: &Times| {
            let slowest = format!("{} for {}", time(times.slowest), plain(times.slowest_object));
            line([policy, &time(times.mean), memory, &times.objects.to_string(), &slowest])
        };
        writeln!(out, "{DIM}{}{DIM:#}", line(["POLICY", "TIME", "MEMORY", "OBJECTS", "SLOWEST"]))?;
        for Row { policy, times, memory_bytes, .. } in &self.policies {
            let memory = format!("{:.1} MiB", *memory_bytes as f64 / f64::from(1 << 20));
            writeln!(out, "{}", row(&plain(policy), &memory, times))?;
        }
        writeln!(out, "{}", row(TOGETHER, "", &self.together))?;
        if !self.unmatched.is_empty() {
            writeln!(out, "\nMatched no object: {}", plain(&self.unmatched.join(", ")))?;
        }
        for Row { policy, fault, .. } in &self.policies {
            if let Some(fault) = fault {
                writeln!(out, "\n{BAD}{} failed{BAD:#} on {}", plain(policy), plain(fault))?;
            }
        }
        Ok(())
    }
}

fn time(time: Duration) -> String {
    match microseconds(time) {
        short if short < 1000.0 => format!("{short:.1} µs"),
        long => format!("{:.2} ms", long / 1000.0),
    }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

fn in_microseconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(microseconds(*time))
}
