//! A server that is busy, throttled or small is slow, and refuses nothing good.

use std::{
    fs,
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tollgate_tests::{
    answer::Answer,
    assert_contains,
    cli::{self, Tollgate},
    client::Client,
    connection::Connection,
    documents::{Policy, rule},
    paths,
    review::Review,
    server::Server,
    throttle, wait,
};

/// What the server makes of the client's `?timeout=30s`.
const DEADLINE: Duration = Duration::from_millis(29_500);

/// How often the guest goes round its loop in a millisecond. A busy machine can only lower this.
static ROUNDS_IN_A_MILLISECOND: LazyLock<f64> = LazyLock::new(|| {
    const ROUNDS: u64 = 50_000_000;
    let policy = Policy::validator("p", json!({"act": {"work": ROUNDS}}));
    let server = Server::with(&[policy.with("limits", json!({"timeout": "25s"}))]);
    let time = |_| {
        let started = Instant::now();
        server.admit("/validate/p", &Review::pod()).assert_passed();
        started.elapsed()
    };
    ROUNDS as f64 / (0..5).map(time).min().unwrap().as_secs_f64() / 1000.0
});

fn work(millis: u32) -> Value {
    json!({"work": (*ROUNDS_IN_A_MILLISECOND * f64::from(millis)) as u64})
}

fn on_pods(policy: Policy, timeout: &str) -> Policy {
    policy
        .with("rules", json!([rule("CREATE", "", "pods")]))
        .with("limits", json!({"timeout": timeout}))
}

/// A Kubewarden module, which sleeps by WASI 0.1 where a component uses 0.2.
fn core_sleeper(name: &str, abi: &str, millis: u64) -> Policy {
    Policy::guest(name, &format!("kubewarden/kubewarden-{abi}"))
        .with("settings", json!({"sleep_millis": millis}))
}

fn validators(count: usize, script: &Value, timeout: &str) -> Vec<Policy> {
    let one = |number| on_pods(Policy::validator(&format!("p{number}"), script.clone()), timeout);
    (0..count).map(one).collect()
}

/// A server on one core, and the path of the entry that `p0` is in. The tests take the core in turn.
fn on_one_core(policies: &[Policy]) -> (MutexGuard<'static, ()>, Server, String) {
    static CORE: Mutex<()> = Mutex::new(());
    let core = CORE.lock().unwrap_or_else(PoisonError::into_inner);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let first = allowed.trim().split([',', '-']).next().unwrap();
    let server = Server::start(cli::serve_pinned(first).policies(policies));
    let path = server.policy("p0")["sharedPath"].as_str().unwrap().to_owned();
    (core, server, path)
}

fn pod_of(bytes: usize) -> Review {
    Review::pod().with("object/metadata/annotations", json!({"filler": "x".repeat(bytes)}))
}

fn sixty_pods_and_four_large() -> Vec<Review> {
    [vec![Review::pod(); 60], vec![pod_of(500_000); 4]].concat()
}

/// Sends all at once. Each passes, unless the machine is so slow that its own deadline came first.
fn assert_none_refused(client: &Client, path: &str, reviews: &[Review]) {
    let is_passed = |review| {
        let started = Instant::now();
        let answer = client.try_admit(path, review);
        assert!(!format!("{answer:?}").contains("limits.timeout"), "{answer:?}");
        let is_passed = answer.as_ref().is_ok_and(|answer| answer.allowed);
        assert!(is_passed || started.elapsed() >= DEADLINE, "{answer:?}");
        is_passed
    };
    let passed = thread::scope(|scope| {
        let calls: Vec<_> = reviews.iter().map(|it| scope.spawn(move || is_passed(it))).collect();
        calls.into_iter().map(|call| usize::from(call.join().unwrap())).sum::<usize>()
    });
    println!("{passed} of {} passed within their deadline", reviews.len());
    assert!(passed > 0);
}

fn send(connection: &mut Connection, path: &str, seconds: usize, review: &Review) {
    let body = review.0.to_string();
    let length = format!("Content-Length: {}", body.len());
    connection.send_head(&format!("{path}?timeout={seconds}s"), &[&length]);
    connection.send(&body).unwrap();
}

#[test]
fn a_hundred_slow_validators_share_one_core() {
    let (_core, server, path) = on_one_core(&validators(100, &json!({"act": work(21)}), "500ms"));
    server.admit(&path, &Review::pod()).assert_passed();
    assert_eq!(server.metrics().sum("tollgate_decisions_total", &[("outcome", "allowed")]), 100.0);
}

#[test]
fn a_burst_on_one_core_is_not_refused() {
    let (_core, server, path) = on_one_core(&validators(30, &json!({"act": work(4)}), "80ms"));
    assert_none_refused(&server.client, &path, &sixty_pods_and_four_large());
}

#[test]
fn a_burst_on_a_throttled_server_is_not_refused() {
    // The timeout is shorter than one stop.
    let mut policies = validators(3, &json!({"act": work(3)}), "80ms");
    policies.push(on_pods(Policy::validator("naps", json!({"act": {"sleepMillis": 15}})), "80ms"));
    policies.push(on_pods(core_sleeper("dozes", "wapc", 15), "80ms"));
    let (_core, mut server, path) = on_one_core(&policies);
    let burst = || assert_none_refused(&server.client, &path, &sixty_pods_and_four_large());
    throttle::to_a_tenth(&mut server.process, burst);
}

#[test]
fn a_throttled_server_still_stops_a_loop_and_a_sleep() {
    let (_core, mut server, _) = on_one_core(&[
        on_pods(Policy::validator("p0", json!({"act": "spin"})), "50ms"),
        on_pods(Policy::validator("p1", json!({"act": {"sleepMillis": 20_000}})), "50ms"),
        on_pods(core_sleeper("p2", "wapc", 20_000), "50ms"),
        on_pods(core_sleeper("p3", "wasi", 20_000), "50ms"),
    ]);
    throttle::to_a_tenth(&mut server.process, || {
        for name in ["p0", "p1", "p2", "p3"] {
            let answer = server.client.admit(&format!("/validate/{name}"), &Review::pod());
            answer.assert_fault(name, "limits.timeout");
        }
    });
}

#[test]
fn older_requests_finish_first() {
    const POLICIES: usize = 40;
    const REQUESTS: usize = 8;
    let script = json!({"act": work(5), "deny": "logged"});
    let (_core, mut server, path) = on_one_core(&validators(POLICIES, &script, "1s"));
    let name = |number| format!("pod-{number}");
    let mut connections: Vec<_> =
        (0..REQUESTS).map(|_| Connection::open(&server.endpoint)).collect();
    for (number, connection) in connections.iter_mut().enumerate() {
        // Their deadlines are as if each came a second after the last, whichever is read first.
        send(connection, &path, 30 - REQUESTS + number, &Review::pod().named(&name(number)));
    }
    assert!(connections.iter_mut().all(|connection| connection.reply().status == 200));

    // Each denial is logged as it is made, so the log has the order of the evaluations.
    let log = server.stop();
    let request_of = |line: &str| (0..REQUESTS).find(|number| line.contains(&name(*number)));
    let order: Vec<_> = log.lines().filter_map(request_of).collect();
    assert_eq!(order.len(), POLICIES * REQUESTS);
    for request in 0..REQUESTS {
        let end = order.iter().rposition(|each| *each == request).unwrap();
        let younger = order[..end].iter().filter(|each| **each > request).count();
        assert!(younger < POLICIES, "{order:?}");
    }
}

#[test]
fn older_requests_that_loop_hold_up_no_younger_one_of_their_entry() {
    let mut policies = validators(5, &json!({"act": work(5)}), "1s");
    policies
        .push(on_pods(Policy::validator("loops", json!({"only": "bad", "act": "spin"})), "25s"));
    let (_core, server, path) = on_one_core(&policies);
    let mut stuck: Vec<_> = (0..4).map(|_| Connection::open(&server.endpoint)).collect();
    stuck
        .iter_mut()
        .for_each(|connection| send(connection, &path, 30, &Review::pod().named("bad")));
    wait::until("only the loops are left", || server.metrics().decisions("p4", "allowed") == 4.0);
    server.admit(&path, &Review::pod()).assert_passed();
    assert_eq!(server.metrics().decisions("loops", "fault"), 0.0);
}

#[test]
fn a_mutator_that_fails_closed_has_the_whole_deadline() {
    // It sleeps for over half of the deadline, which is all that one that is ignored would get.
    let mutator = |number| on_pods(Policy::mutator(&format!("p{number}"), json!({})), "1s");
    let mut policies: Vec<_> = (1..=20).map(mutator).collect();
    policies.push(on_pods(core_sleeper("p0", "wapc", 5000).with("phase", "mutate"), "25s"));
    let server = Server::with(&policies);
    let path = format!("{}?timeout=10s", server.policy("p0")["sharedPath"].as_str().unwrap());
    server.admit(&path, &Review::pod()).assert_passed();
}

#[test]
fn a_teams_requests_wait_for_its_share() {
    let policy = Policy::validator("naps", json!({"act": {"sleepMillis": 100}})).of_team("demo");
    let server = Server::start(cli::serve().policies(&[policy]).arg("--team-modules=*"));
    assert_none_refused(&server.client, "/teams/validate/demo/naps", &vec![pod_of(1 << 20); 20]);
}

#[test]
fn reviews_that_wait_for_room_stall_no_other_on_their_connection() {
    let server = Server::with(&[Policy::no_privileged()]);
    let client = server.endpoint.client_with(|http| http.http2_prior_knowledge());
    assert_eq!(client.get("/healthz").version(), reqwest::Version::HTTP_2);
    // These take all but 4 MB of the room for bodies, so that reviews wait however fast they go.
    let _holding = [45_000_000, 45_000_000, 40_000_000].map(|length| {
        let mut connection = Connection::open(&server.endpoint);
        let length = format!("Content-Length: {length}");
        connection.send_head("/validate/no-privileged?timeout=30s", &[&length]);
        connection
    });
    let review = pod_of(1 << 20);
    let body = review.0.to_string();
    let path = "/validate/no-privileged?timeout=25s";
    let admit = || client.try_admit_body(path, &review, body.clone());
    thread::scope(|scope| {
        for _ in 0..140 {
            scope.spawn(|| admit().as_ref().map(Answer::assert_passed).unwrap());
        }
    });
}

#[test]
fn little_address_space_faults_no_request() {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -v 268435456 && exec "$0" "$@""#]).arg(paths::binary());
    let mut policies = validators(5, &json!({"act": {"sleepMillis": 1000}}), "25s");
    let grows = Policy::validator("grows", json!({"act": {"allocateMebibytes": 200}}));
    policies.push(grows.with("limits", json!({"memory": "256Mi", "timeout": "25s"})));
    let serve = cli::for_serving(Tollgate::from_command(limited, "serve"));
    let server = Server::start(serve.policies(&policies));
    assert_contains!(server.process.stderr(), "no address space for the instance pool");

    let path = server.policy("p0")["sharedPath"].as_str().unwrap().to_owned();
    assert_none_refused(&server.client, &path, &vec![Review::pod(); 32]);
    server.admit("/validate/grows", &Review::pod()).assert_passed();
}

#[test]
fn ten_megabytes_of_aliases_are_refused_in_little_memory() {
    let server = Server::with(&[Policy::no_privileged()]);
    let peak_mebibytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    };
    let before = peak_mebibytes();
    let anchor = format!("a: &a [{}]\n", ["x"; 1000].join(","));
    let document = |aliases| format!("---\n{anchor}b:\n{}", "- *a\n".repeat(aliases));
    let long_text = format!("---\na: &a {}\nb:\n{}", "x".repeat(50_000), "- *a\n".repeat(500));
    for bomb in [document(2_000_000), long_text.repeat(190)] {
        server.work.write("policies.yaml", bomb);
        assert_contains!(server.wait_for_health(503).to_string(), "aliases expand to too much");
        server.rewrite(&[Policy::no_privileged()]);
        server.wait_for_health(200);
    }
    let growth = peak_mebibytes() - before;
    println!("the peak grew by {growth} MiB");
    assert!(growth < 250);
}
