//! Kubewarden's own pod-privileged module, beside `no-privileged`.

use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;

use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

/// The module is not ours to ship, so this names it: a file, or an `oci://` reference.
const MODULE: &str = "TOLLGATE_BENCH_POD_PRIVILEGED";

pub fn run() {
    let Ok(module) = std::env::var(MODULE) else {
        println!("Not measured. Set {MODULE} to Kubewarden's pod-privileged module.");
        return;
    };
    let server = tollgate(&[Policy::no_privileged(), Policy::new("pod-privileged", &module)]);
    let body = Review::path(REVIEW);
    let targets = [
        Target::of("no-privileged", &server, "/validate/no-privileged", &body),
        Target::of("Kubewarden's pod-privileged", &server, "/validate/pod-privileged", &body),
    ];
    for target in &targets {
        target.admit(&Review::captured(REVIEW)).assert_passed();
        target.admit(&Review::privileged_pod()).assert_denied("rivileged");
    }
    let figures = measure::compare(&targets);
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    measure::print_table(&targets, &figures);
    println!(
        "\nIt costs {:.1} times no-privileged.",
        figures[1].cpu_micros / figures[0].cpu_micros
    );
}
