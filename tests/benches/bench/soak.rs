//! `make soak`: load through a real API server, while everything that can change does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{collections::HashSet, env, fs};

use serde_json::json;
use tollgate_tests::{
    chart::Release,
    client::Failure,
    documents::{Policy, digest, rule, stamp, stamped},
    load::Load,
    registry::{Format, Registry},
    review::pod_manifest,
    server::Server,
    wait,
};

/// The version that is pushed without a signature, and must never answer.
const UNSIGNED: usize = 9999;

/// `live` is the version that every replica has; the next may be on its way.
fn load(release: &Release, live: &Arc<AtomicUsize>) -> Load {
    let admin = release.cluster.admin();
    let live = live.clone();
    Load::start(4, move || {
        let create = |plural, object| {
            admin.create(&format!("/api/v1/namespaces/default/{plural}?dryRun=All"), &object)
        };
        let oldest = live.load(SeqCst);
        let stamping = create("configmaps", json!({"metadata": {"name": "load"}}));
        let is_current =
            (oldest..=live.load(SeqCst) + 1).any(|n| stamping.message().contains(&stamp(n)));
        let [allowed, denied] =
            [false, true].map(|privileged| create("pods", pod_manifest("load", privileged)));
        let unlabelled = create("secrets", json!({"metadata": {"name": "load"}}));
        let wrong = [
            (unlabelled.status == 403 && unlabelled.message().contains("team"), unlabelled),
            (is_current, stamping),
            (allowed.status == 201, allowed),
            (denied.message().contains("is privileged"), denied),
        ];
        match wrong.into_iter().find(|(is_right, _)| !is_right) {
            Some((_, answer)) => {
                Err(Failure::Call(format!("{}: {}", answer.status, answer.message())))
            }
            None => Ok(()),
        }
    })
}

/// Each version has another name, and every second one a webhook entry of its own.
fn renamed(version: usize) -> Policy {
    let policy = Policy::new(&format!("labels-{version}"), "std:required-metadata")
        .with("settings", json!({"labels": {"team": ""}}))
        .with("rules", json!([rule("CREATE", "", "secrets")]));
    match version % 2 {
        0 => policy.with("path", format!("/labels/{version}")),
        _ => policy,
    }
}

pub fn run() {
    let seconds = env::var("TOLLGATE_SOAK_SECONDS").map_or(600, |text| text.parse().unwrap());
    let registry = Registry::start().expect("run `make peers`");
    let key = fs::read_to_string(registry.generate_key("team")).unwrap();
    let publish = |wasm: &[u8], is_signed: bool| {
        let pushed = registry.push_module(wasm, "stamped:next");
        if is_signed {
            registry.sign("team", "stamped", &pushed, Format::Bundle);
        }
        registry.tag("stamped", &pushed, "live");
    };
    publish(&stamped(1), true);
    let values = json!({
        "policies": {
            "no-privileged": {"module": "std:no-privileged"},
            "stamped": {"module": registry.reference("stamped:live"), "rules": [rule("CREATE", "", "configmaps")]},
        },
        "registry": {"insecure": [registry.proxy.address], "pollInterval": "300ms", "verifyKeys": [key]},
        "certificates": {"caLifetime": "120s", "lifetime": "90s", "renewBeforePercent": 70},
        "leaseDuration": "6s",
        "shutdownDelay": "2s",
    });
    let release = Release::install(values).expect("run `make peers`");
    let mut replicas: Vec<Server> =
        ["a", "b"].into_iter().flat_map(|name| release.start([name])).collect();
    release.wait_until_enforced();
    release.enforce(&renamed(1));
    // It would deny every pod if any replica, running or new, took it up.
    release.apply(&Policy::new("misspelt", "std:pod-security").with("settings", json!({"lvl": 1})));
    release.wait_for_reason("misspelt", "LoadFailed");

    let live = Arc::new(AtomicUsize::new(1));
    let mut authorities = HashSet::new();
    let mut calls = 0;
    // A call in flight to a killed process is lost whatever it does, so the leader that gets SIGKILL
    // is not the one that the API server is calling. The one that gets SIGTERM is.
    for ending in [None, Some((libc::SIGKILL, "c")), Some((libc::SIGTERM, "d"))] {
        let load = load(&release, &live);
        let started = Instant::now();
        if let Some((signal, newcomer)) = ending {
            let leader = release.leader();
            let mut ended = replicas.remove(0);
            assert_eq!(ended.metrics().sum("tollgate_leader", &[]), 1.0);
            ended.process.signal(signal);
            ended.process.finish();
            let gone = Instant::now();
            wait::until("another leads", || !["", &leader].contains(&release.leader().as_str()));
            println!(
                "After signal {signal}, another replica led {:.1?} after the leader's exit.",
                gone.elapsed()
            );
            replicas.extend(release.start([newcomer]));
        }
        while started.elapsed() < Duration::from_secs(seconds) / 3 {
            let next = live.load(SeqCst) + 1;
            let (bad, is_signed, reason) = match next % 2 {
                0 => (b"\0asm\x01\0\0\0".to_vec(), true, "core module"),
                _ => (stamped(UNSIGNED), false, "sign"),
            };
            publish(&bad, is_signed);
            replicas.iter().for_each(|each| each.wait_for_error("stamped", reason));
            publish(&stamped(next), true);
            let expected = digest(stamped(next));
            wait::until("the swap", || {
                replicas.iter().all(|each| each.policy("stamped")["digest"] == expected)
            });
            live.store(next, SeqCst);
            release.apply(&renamed(next));
            release.delete(renamed(next - 1).name());
            authorities.extend(
                release
                    .ca_bundle()
                    .split("-----")
                    .filter(|part| part.len() > 100)
                    .map(String::from),
            );
        }
        calls += 4 * load.finish();
    }
    let swaps = live.load(SeqCst) - 1;
    println!(
        "{calls} requests in {seconds} s, across {swaps} swaps, as many renames and bad pushes, and {} CA rotations: none failed or got a wrong verdict.",
        authorities.len() - 1
    );
}
