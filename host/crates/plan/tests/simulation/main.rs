//! Drives whole clusters through random edits, restarts and outages, and checks after every step
//! that enforcement never lapses, that replicas agree and that status is true.
//!
//! Only the planning is real. Loading, watches, Leases and API servers are models that share one
//! queue of events and one random generator, so a seed always gives the same run.
//!
//! `SIMULATION_SEEDS=17` replays one seed and prints every step. `SIMULATION_SEEDS=0..50000` runs
//! a range.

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
mod traffic;
mod wanted;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cluster::Cluster;

const SEEDS: Range<u64> = 0..3000;
const VARIABLE: &str = "SIMULATION_SEEDS";

#[test]
fn the_rules_of_change_hold_at_every_step() {
    let seeds = seeds();
    let is_replay = seeds.end - seeds.start == 1;
    let failing: Vec<_> =
        seeds.filter_map(|seed| Some((seed, run(seed, is_replay).err()?))).take(10).collect();
    let Some((first, _)) = failing.first() else { return };
    if !is_replay {
        run(*first, true).ok();
    }
    let lines: Vec<_> = failing.iter().map(|(seed, why)| format!("seed {seed}: {why}")).collect();
    panic!("{}\nreplay one with {VARIABLE}={first}", lines.join("\n"));
}

fn run(seed: u64, is_traced: bool) -> Result<(), String> {
    let mut cluster = Cluster::new(seed, is_traced);
    catch_unwind(AssertUnwindSafe(|| cluster.play())).unwrap_or_else(|_| Err("it panicked".into()))
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(VARIABLE) else { return SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("expected a seed, or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}
