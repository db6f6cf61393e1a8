//! This module writes a profile in the Firefox profiler's Gecko format, with a thread for each policy.
//!
//! The profiler upgrades every earlier version of that format as it opens a file.

use std::collections::HashMap;
use std::hash::Hash;

use serde_json::{Value, json};
use tollgate_sandbox::{Frame, Profile};

const FORMAT_VERSION: u32 = 27;
const NAMELESS: &str = "(no function name)";

/// A table whose rows are each there once, and are referred to by their indices.
struct Table<T> {
    rows: Vec<T>,
    indices: HashMap<T, usize>,
}

impl<T: Clone + Eq + Hash> Table<T> {
    fn new() -> Self {
        Self { rows: Vec::new(), indices: HashMap::new() }
    }

    fn index_of(&mut self, row: T) -> usize {
        *self.indices.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            self.rows.len() - 1
        })
    }
}

pub fn render(profile: &Profile) -> Value {
    let threads = profile.iter().zip(1..).map(|((policy, stacks), id)| thread(policy, id, stacks));
    json!({
        "meta": {
            "version": FORMAT_VERSION,
            "product": "Tollgate",
            "interval": 1,
            "startTime": 0,
            "shutdownTime": null,
            "processType": 0,
            "stackwalk": 0,
            "debug": 0,
            "gcpoison": 0,
            "asyncstack": 0,
            "presymbolicated": true,
            "categories": [
                {"name": "Other", "color": "grey", "subcategories": ["Other"]},
                {"name": "Policy", "color": "blue", "subcategories": ["Other"]},
            ],
            "markerSchema": [],
        },
        "libs": [],
        "pausedRanges": [],
        "processes": [],
        "threads": Vec::from_iter(threads),
    })
}

/// Each sample stands for a millisecond, and they are laid end to end.
fn thread(policy: &str, id: u32, samples: &[Vec<Frame>]) -> Value {
    let locations = locations(samples);
    let mut strings = Table::new();
    let mut frames = Table::new();
    let mut stacks = Table::new();
    let mut rows = Vec::new();
    for (time, sample) in samples.iter().enumerate() {
        // The policy is the root, so that a sample with no frames still counts.
        let mut calls = vec![(policy, None)];
        calls.extend(sample.iter().rev().map(|it| (&*locations[&function_of(it)], it.line)));
        calls.extend(sample.is_empty().then_some((NAMELESS, None)));
        let mut stack = None;
        for (location, line) in calls {
            let frame = frames.index_of((strings.index_of(location), line));
            stack = Some(stacks.index_of((stack, frame)));
        }
        rows.push(json!([stack, time, 0]));
    }
    let frame = |(location, line): &_| json!([location, false, null, null, line, null, 1, 0]);
    json!({
        "name": policy,
        "processType": "default",
        "pid": 1,
        "tid": id,
        "registerTime": 0,
        "unregisterTime": null,
        "markers": table(&["name", "startTime", "endTime", "phase", "category", "data"], json!([])),
        "samples": table(&["stack", "time", "eventDelay"], rows.into()),
        "stackTable": table(&["prefix", "frame"], json!(stacks.rows)),
        "frameTable": table(&FRAME_COLUMNS, frames.rows.iter().map(frame).collect()),
        "stringTable": strings.rows,
    })
}

const FRAME_COLUMNS: [&str; 8] = [
    "location",
    "relevantForJS",
    "innerWindowID",
    "implementation",
    "line",
    "column",
    "category",
    "subcategory",
];

fn table(columns: &[&str], rows: Value) -> Value {
    let schema = columns.iter().enumerate().map(|(index, column)| (*column, index));
    json!({"schema": Value::from_iter(schema), "data": rows})
}

/// A function's name and file.
type Function<'a> = (&'a str, Option<&'a str>);

fn function_of(frame: &Frame) -> Function<'_> {
    (&frame.function, frame.file.as_deref())
}

/// The profiler knows a function by the text `NAME (FILE:LINE)`. So that it does not take each line
/// for another function, that has the first line at which the function was seen.
fn locations(samples: &[Vec<Frame>]) -> HashMap<Function<'_>, String> {
    let mut first_lines = HashMap::<_, Option<u32>>::new();
    for frame in samples.iter().flatten() {
        let first = first_lines.entry(function_of(frame)).or_default();
        *first = first.iter().copied().chain(frame.line).min();
    }
    let location = |(name, file): Function, line: Option<u32>| match file {
        Some(file) => format!("{name} ({file}:{})", line.unwrap_or(0)),
        None => name.to_owned(),
    };
    first_lines.into_iter().map(|(function, line)| (function, location(function, line))).collect()
}
