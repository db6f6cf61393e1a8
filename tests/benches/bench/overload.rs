//! A healthy path and the probes, beside a spinning policy; and memory under huge bodies.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{self, REVIEW, Target};

const LONGEST: Duration = Duration::from_secs(120);

/// Calls `work` while clients keep posting `body` to the path of a `Fail` policy that never allows.
pub fn beside<T>(
    server: &Server,
    clients: usize,
    path: &str,
    body: &str,
    work: impl FnOnce() -> T,
) -> T {
    let done = AtomicBool::new(false);
    let started = Instant::now();
    thread::scope(|scope| {
        for _ in 0..clients {
            scope.spawn(|| {
                while !done.load(SeqCst) && started.elapsed() < LONGEST {
                    let reply = server.client.post(path, body.to_owned()).send().unwrap();
                    let status = reply.status();
                    assert!(
                        status == 429 || reply.text().unwrap().contains("\"allowed\":false"),
                        "{status}"
                    );
                }
            });
        }
        let result = work();
        done.store(true, SeqCst);
        result
    })
}

pub fn run() {
    let spinning = Policy::validator("spin", json!({"act": "spin"}));
    let server = crate::servers::tollgate(&[Policy::no_privileged(), spinning]);
    let healthy =
        Target::of("", &server, "/validate/no-privileged", &Review::path(REVIEW)).at(1000);
    let (figures, probe) =
        beside(&server, 64, "/validate/spin", &Review::pod().0.to_string(), || {
            let figures = measure::compare(&[healthy]).remove(0);
            let probe = |_| {
                let started = Instant::now();
                assert_eq!(server.probe("/livez").status(), 200);
                started.elapsed()
            };
            (figures, (0..200).map(probe).max().unwrap())
        });
    assert_eq!(server.metrics().decisions("no-privileged", "fault"), 0.0);
    println!(
        "Beside 64 clients on a spinning policy, on one core, a healthy path has a p99 of {:.1} ms at {:.0} requests/s, and the slowest of 200 probes takes {probe:.1?}.",
        figures.p99_millis, figures.per_second,
    );

    let hungry = Policy::validator("hungry", json!({"act": {"allocateMebibytes": 1000}}));
    let server = Server::with(&[Policy::no_privileged(), hungry]);
    measure::reset_peak_memory(server.process.id());
    let huge = Review::pod()
        .with("object/metadata/annotations", json!({"a": "x".repeat(37_000_000)}))
        .0
        .to_string();
    let answered = beside(&server, 16, "/validate/hungry", &Review::pod().0.to_string(), || {
        thread::scope(|scope| {
            let post = |n: usize| {
                let path = ["/validate/hungry", "/validate/no-privileged"][n % 2];
                let request = server.client.post(path, huge.clone());
                scope.spawn(|| request.send().unwrap().status())
            };
            let statuses: Vec<_> = (0..50)
                .map(post)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|call| call.join().unwrap())
                .collect();
            assert!(
                statuses.iter().all(|status| [200, 408, 429].contains(&status.as_u16())),
                "{statuses:?}"
            );
            statuses.iter().filter(|status| **status == 200).count()
        })
    });
    println!(
        "\nFifty 37 MB bodies at once ({answered} answered, the rest refused) and 16 clients on a guest that exhausts its memory peak at {:.0} MiB.",
        measure::mebibytes(server.process.id(), "VmHWM"),
    );
}
