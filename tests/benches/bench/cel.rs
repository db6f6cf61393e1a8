//! What a rule costs in CEL: for each request, for each policy, and for an edit.

use std::time::Instant;

use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, wait};

use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

const POLICIES: usize = 200;
const EDITS: usize = 15;

pub const NO_PRIVILEGED: &str = "\
    pod.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false)) && \
    pod.spec.?initContainers.orValue([]).all(c, !c.?securityContext.?privileged.orValue(false)) && \
    pod.spec.?ephemeralContainers.orValue([]).all(c, !c.?securityContext.?privileged.orValue(false))";

pub fn run() {
    many();
    requests();
}

fn requests() {
    let server = tollgate(&[Policy::no_privileged(), Policy::cel("cel", NO_PRIVILEGED)]);
    let body = Review::path(REVIEW);
    let targets = [
        Target::of("std:no-privileged", &server, "/validate/no-privileged", &body),
        Target::of("The same in CEL", &server, "/validate/cel", &body),
    ];
    for target in &targets {
        target.admit(&Review::captured(REVIEW)).assert_passed();
        assert!(!target.admit(&Review::privileged_pod()).allowed);
    }
    let figures = measure::compare(&targets);
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    measure::print_table(&targets, &figures);
    let ratio = figures[1].cpu_micros / figures[0].cpu_micros;
    println!("\nCEL costs {ratio:.2} times std:no-privileged.");
}

/// Each has a pattern of its own. The first also holds `edit`, which its denial quotes.
fn policies(edit: usize) -> Vec<Policy> {
    let policy = |number| {
        let name = if number == 0 { format!("edit-{edit}") } else { format!("team-{number}") };
        let expression = format!(
            r"pod.spec.containers.all(c, c.image.matches('^{name}\\.example\\.com/[a-z/]+:'))"
        );
        Policy::cel(&format!("p{number}"), &expression)
    };
    (0..POLICIES).map(policy).collect()
}

fn many() {
    let state = Folder::default();
    let serve = |policies| cli::serve().flag("--state-dir", state.path()).policies(policies);
    let first = policies(0);
    drop(Server::start_probed(serve(&first[..1])));

    let serve = serve(&first);
    let started = Instant::now();
    let server = Server::start_probed(serve);
    let ready = started.elapsed();
    let resident = measure::mebibytes(server.process.id(), "VmRSS");
    assert_eq!(server.policies().len(), POLICIES);
    println!(
        "{POLICIES} policies are ready in {ready:.0?} from a warm cache, in {resident:.0} MiB."
    );

    let review = Review::pod();
    let edit = |edit| {
        server.rewrite(&policies(edit));
        let is_live =
            || server.admit("/validate/p0", &review).message.contains(&format!("edit-{edit}\\"));
        wait::until("the edit is live", is_live).as_secs_f64() * 1e3
    };
    let mut millis: Vec<_> = (1..=EDITS).map(edit).collect();
    let [median, longest] = [0.5, 1.0].map(|fraction| measure::quantile(&mut millis, fraction));
    println!(
        "An edit to one is live in {median:.0} ms, and at worst {longest:.0} ms, with the wait for the file to be still.\n"
    );
}
