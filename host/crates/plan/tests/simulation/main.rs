//! Drives whole clusters through random edits, restarts and outages, and checks the rules of
//! `docs/internals/changes.md` after every step.
//!
//! Only the planning is real. Loading, watches, Leases and API servers are models that share one
//! queue of events and one random generator, so a seed always gives the same run.
//!
//! `SIMULATION_SEEDS=17` replays one seed and prints every step. `SIMULATION_SEEDS=0..50000` runs
//! a range to its end, and counts the failures of each kind.

mod at_rest;
mod cluster;
mod edits;
mod leader;
mod loader;
mod pods;
mod policy;
mod probes;
mod replica;
mod rules;
mod scenario;
mod stage;
mod traffic;
mod wanted;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cluster::Cluster;
use rules::Steps;

const SEEDS: Range<u64> = 0..500;
/// From this seed on, the resources are another engine's, and rollouts change the stage.
const FIRST_FOLLOWING_SEED: u64 = 1_000_000;
const FOLLOWING_SEEDS: Range<u64> = FIRST_FOLLOWING_SEED..FIRST_FOLLOWING_SEED + 250;
const VARIABLE: &str = "SIMULATION_SEEDS";
/// The share of steps at which a known limit may excuse a verdict.
const MAX_EXCUSED_PERCENT: f64 = 2.0;

#[test]
fn the_rules_of_change_hold_at_every_step() {
    let chosen = std::env::var(VARIABLE).ok().map(|text| parse_seeds(&text));
    let seeds: Vec<_> = match chosen.clone() {
        Some(chosen) => chosen.collect(),
        None => SEEDS.chain(FOLLOWING_SEEDS).collect(),
    };
    let is_replay = seeds.len() == 1;
    let mut steps = Steps::default();
    let mut failures = BTreeMap::<String, Vec<(u64, String)>>::new();
    for seed in seeds {
        let Err(why) = run(seed, is_replay, &mut steps) else { continue };
        assert!(chosen.is_some(), "{why}\nreplay it with {VARIABLE}={seed}");
        let kind = why.split(':').next().unwrap().to_owned();
        failures.entry(kind).or_default().push((seed, why));
    }
    for (kind, all) in &failures {
        println!("{kind}, on {} seeds", all.len());
        all.iter().take(5).for_each(|(seed, why)| println!("  seed {seed}: {why}"));
    }
    let excused = 100.0 * steps.excused as f64 / steps.checked as f64;
    println!("{steps:?}: {excused:.2}% excused");
    assert!(failures.is_empty());
    assert!(is_replay || excused < MAX_EXCUSED_PERCENT);
}

fn run(seed: u64, is_traced: bool, steps: &mut Steps) -> Result<(), String> {
    let mut cluster = Cluster::new(seed, is_traced);
    cluster.steps = *steps;
    let result = catch_unwind(AssertUnwindSafe(|| cluster.play(seed >= FIRST_FOLLOWING_SEED)));
    *steps = cluster.steps;
    result.unwrap_or_else(|_| Err("panic".into()))
}

fn parse_seeds(text: &str) -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("expected a seed, or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(text)..number(text) + 1,
    }
}
