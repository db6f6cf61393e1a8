//! Benchmarks of the `tollgate` binary: `make bench`, or `make bench BENCH=NAME`.
//!
//! They need two idle cores, `taskset` and `h2load`. Only the ratios within one run carry over to
//! another machine.

mod apiserver;
mod baseline;
mod burst;
mod cel;
mod check;
mod cluster;
mod footprint;
mod images;
mod kubewarden;
mod kyverno;
mod languages;
mod large;
mod library;
mod lookups;
mod many;
mod measure;
mod mutators;
mod overload;
mod policies;
mod reports;
mod rollout;
mod servers;
mod sets;
mod soak;

use std::{env, process::ExitCode};

const BENCHMARKS: &[(&str, fn())] = &[
    ("sets", sets::run),
    ("large-sets", sets::large),
    ("writes", sets::writes::run),
    ("baseline", baseline::run),
    ("start", sets::start::run),
    ("costs", policies::costs),
    ("languages", languages::run),
    ("mutators", mutators::run),
    ("apiserver", apiserver::run),
    ("entry", many::entry),
    ("resources", many::resources),
    ("compiles", many::compiles),
    ("sizes", policies::sizes),
    ("cores", policies::cores),
    ("cel", cel::run),
    ("kubewarden", kubewarden::run),
    ("kyverno", kyverno::run),
    ("images", images::run),
    ("footprint", footprint::run),
    ("swaps", footprint::swaps),
    ("connections", footprint::connections),
    ("overload", overload::run),
    ("burst", burst::run),
    ("rollout", rollout::latency),
    ("replay", rollout::replay),
    ("cluster", cluster::run),
    ("lookups", lookups::run),
    ("reports", reports::run),
    ("check", check::run),
    ("soak", soak::run),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let wanted: Vec<String> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("There is no benchmark {unknown}. Choose from: {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    println!("Measuring {}", tollgate_tests::paths::binary().display());
    for (name, run) in BENCHMARKS {
        if (wanted.is_empty() && *name != "soak") || wanted.iter().any(|word| word == name) {
            println!("\n## {name}\n");
            run();
        }
    }
    ExitCode::SUCCESS
}
