//! The public libraries' policies for pods, in Tollgate and in the servers that they were written for.

mod peers;
mod plot;
mod served;
pub mod start;
pub mod writes;

use std::path::Path;

use serde_json::Value;
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::paths;
use tollgate_tests::review::Review;

use self::peers::{Engine, Peers};
use self::served::Served;
use crate::large::{Enlarge, with_containers, with_variables};
use crate::library::Clones;
use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

/// The documents of one engine's set.
pub fn documents(clones: &Clones, engine: Engine) -> Vec<Value> {
    match engine {
        Engine::Gatekeeper => {
            let pairs = clones.constraints().into_iter();
            pairs.flat_map(|each| [each.template, each.constraint]).collect()
        }
        Engine::Kyverno => clones.validators(),
    }
}

pub fn run() {
    let Some(clones) = Clones::named() else { return };
    if peers::rerun_on_loopback_alone("sets") {
        return;
    }
    let body = Review::path(REVIEW);
    let plain = tollgate(&[Policy::no_privileged()]);
    let ours = Engine::ALL.map(|engine| Served::start(&documents(&clones, engine)));
    let mutators = Served::start(&clones.mutators());
    let peers = Peers::start(&clones);

    let mut targets = vec![Target::of("no-privileged", &plain, "/validate/no-privileged", &body)];
    for (engine, set) in Engine::ALL.iter().zip(&ours) {
        targets.push(set.target(&format!("{} of {engine:?}'s, in Tollgate", set.count()), &body));
    }
    targets.push(mutators.target("Ten of Kyverno's mutators, in Tollgate", &body));
    let pod = Review::captured(REVIEW);
    assert_ne!(targets[3].admit(&pod).patched(&pod), pod.request()["object"]);
    let assert_agreement = |review: &Review| {
        for peer in peers.iter() {
            let refusing = ours[peer.engine as usize].refusing(review);
            assert!(!refusing.is_empty());
            assert_eq!(refusing, peers::refusing(peer, review), "{:?} disagrees", peer.engine);
        }
    };
    assert_agreement(&pod);
    for peer in peers.iter() {
        targets.push(peers::target(
            peer,
            &format!("The same, in {:?}'s server", peer.engine),
            &body,
        ));
    }

    let figures = measure::compare(&targets);
    ours.iter().chain([&mutators]).for_each(Served::assert_no_fault);
    // These come last, since two of Kyverno's policies fail on the small pod, in both servers.
    assert_agreement(&Review::privileged_pod());
    assert_agreement(&Review::pod());
    let micros: Vec<f64> = figures.iter().map(|row| row.cpu_micros).collect();
    println!("| Policies | CPU per request | Against no-privileged |\n|---|---|---|");
    for (target, cost) in targets.iter().zip(&micros) {
        println!("| {} | {cost:.0} µs | {:.1}× |", target.name(), cost / micros[0]);
    }
    let mut pairs = Vec::new();
    for (peer, theirs) in peers.iter().zip(&micros[4..]) {
        let engine = peer.engine;
        let set = &ours[engine as usize];
        let cost = micros[1 + engine as usize];
        println!(
            "\n{engine:?}'s server costs {:.0} times as much. In both, the same {} of {} policies \
             refuse the pod.",
            theirs / cost,
            set.refusing(&pod).len(),
            set.count(),
        );
        pairs.push(plot::Pair { engine, policies: set.count(), ours: cost, theirs: *theirs });
    }
    if !pairs.is_empty() {
        let file = paths::root("target/performance.svg");
        std::fs::write(&file, plot::draw(&pairs)).unwrap();
        println!("\nThe plot is in {}.", file.display());
    }
}

/// Both sets at once, on pods of growing size.
pub fn large() {
    let Some(clones) = Clones::named() else { return };
    let both = Served::start(&Engine::ALL.map(|engine| documents(&clones, engine)).concat());
    let pod = Review::captured(REVIEW);
    let folder = Folder::default();
    let target = |body: &Path| both.target("", body).over(1);
    println!("| {} policies, on a pod with | 125 KB | 250 KB | 500 KB |", both.count());
    println!("|---|---|---|---|");
    let shapes: [(&str, Enlarge); 2] =
        [("Many variables", with_variables), ("Many containers", with_containers)];
    for (shape, enlarge) in shapes {
        let body = |size| folder.write(&format!("{size}.json"), enlarge(&pod, size).0.to_string());
        let targets = [125, 250, 500].map(|size| target(&body(size)));
        let figures = measure::compare(&targets);
        let cells: Vec<_> =
            figures.iter().map(|row| format!("{:.1} ms", row.cpu_micros / 1e3)).collect();
        println!("| {shape} | {} |", cells.join(" | "));
    }
    both.assert_no_fault();
}
