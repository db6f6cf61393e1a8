//! Starting, being probed and stopping.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::{MetadataExt, PermissionsExt},
    time::{Duration, Instant},
};

use tollgate_tests::{
    answer::Answer,
    assert_contains, cli,
    client::Failure,
    connection::Connection,
    documents::{Policy, stamp, stamped},
    folder::Folder,
    load::Load,
    review::Review,
    server::Server,
    wait,
};

const PATH: &str = "/validate/no-privileged";

fn with_delay(delay: &str, policies: &[Policy]) -> Server {
    Server::start(cli::serve().policies(policies).flag("--shutdown-delay", delay))
}

#[test]
fn a_request_at_the_first_moment_of_readiness_meets_its_policy() {
    let server = Server::start_probed(cli::serve().cold().file("stamped.wasm", stamped(1)));
    server.admit("/validate/stamped", &Review::pod()).assert_denied(&stamp(1));
}

#[test]
fn sigterm_under_load_loses_no_request() {
    let mut server = with_delay("1s", &[Policy::no_privileged()]);
    let client = server.client.clone();
    let review = Review::privileged_pod();
    let load = Load::start(4, move || match client.try_admit(PATH, &review) {
        // The load goes on past the end. A request with no connection was never sent.
        Err(Failure::Connect(_)) => Ok(()),
        answer => answer.map(|answer| answer.assert_denied("privileged")),
    });
    load.wait_for_calls(50);

    let signalled = Instant::now();
    server.process.signal(libc::SIGTERM);
    let refusal = wait::for_value("new connections are refused", || {
        server.endpoint.client().try_admit(PATH, &Review::pod()).err()
    });
    assert!(matches!(refusal, Failure::Connect(_)), "{refusal:?}");
    assert!(signalled.elapsed() >= Duration::from_secs(1), "refused during the delay");
    server.process.finish().exits(0);
    load.finish();
}

#[test]
fn during_the_delay_it_is_unready_and_serves_and_asks_clients_to_leave() {
    let mut server = with_delay("10m", &[Policy::no_privileged()]);
    let review = Review::privileged_pod();
    let mut kept_alive = Connection::open(&server.endpoint);
    assert_eq!(kept_alive.post(PATH, &review.0.to_string()).headers.get("connection"), None);

    server.process.signal(libc::SIGTERM);
    wait::until("/readyz says 503", || server.probe("/readyz").status() == 503);
    let reply = kept_alive.post(PATH, &review.0.to_string());
    assert_eq!(reply.headers["connection"], "close");
    Answer::parse(&review, &reply.body).unwrap().assert_denied("privileged");

    assert_eq!(server.probe("/livez").status(), 200);
    assert_eq!(server.client.get("/readyz").status(), 503);
    server.endpoint.client().admit(PATH, &review).assert_denied("privileged");
}

#[test]
fn a_request_in_flight_outlasts_the_delay() {
    let mut server = with_delay("0s", &[Policy::no_privileged()]);
    let review = Review::privileged_pod();
    let body = review.0.to_string();
    let mut connection = Connection::open(&server.endpoint);
    let length = format!("Content-Length: {}", body.len());
    connection.send_head(&format!("{PATH}?timeout=30s"), &[&length, "Expect: 100-continue"]);
    assert_eq!(connection.reply().status, 100);

    server.process.signal(libc::SIGTERM);
    wait::until("the port closes", || TcpStream::connect(server.endpoint.address).is_err());
    connection.send(body).unwrap();
    Answer::parse(&review, &connection.reply().body).unwrap().assert_denied("privileged");
    server.process.finish().exits(0);
}

#[test]
fn ctrl_c_skips_the_delay_and_an_idle_connection_holds_nothing_up() {
    let mut server = with_delay("10m", &[Policy::no_privileged()]);
    server.admit(PATH, &Review::pod()).assert_passed();
    server.process.signal(libc::SIGINT);
    server.process.finish().exits(0);
}

#[test]
fn the_health_file_is_written_again_and_again() {
    let serve = cli::serve().arg("std:no-privileged").flag("--health-file", "alive");
    let server = Server::start(serve.flag("--health-file-interval", "50ms"));
    for _ in 0..3 {
        wait::until("the health file says ok", || {
            fs::read_to_string(server.work.join("alive")).is_ok_and(|text| text.trim() == "ok")
        });
        server.work.remove("alive");
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--health-listen"] {
        let output = cli::serve().arg("std:no-privileged").flag(flag, &address).run().exits(2);
        assert_contains!(output.stderr, &address);
    }
}

#[test]
fn every_flag_has_a_variable() {
    let help = cli::serve().arg("--help").run().exits(0).stdout;
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let variables: Vec<_> =
        flags.map(|flag| format!("TOLLGATE_{}", flag.to_uppercase().replace('-', "_"))).collect();
    assert!(variables.len() >= 13, "{help}");
    for variable in &variables {
        assert_contains!(help, variable);
    }
}

#[test]
fn state_goes_by_default_to_a_private_folder_in_the_users_cache() {
    let cache = Folder::default();
    let serve = cli::serve().without_env("TOLLGATE_STATE_DIR").env("XDG_CACHE_HOME", cache.path());
    let mut running = serve.file("stamped.wasm", stamped(1)).spawn();
    wait::until("the CA is written", || {
        running.process.assert_running();
        cache.join("tollgate/ca.crt").exists()
    });
    assert_eq!(fs::metadata(cache.join("tollgate")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_module_is_compiled_once_and_a_damaged_cache_heals() {
    let state = Folder::default();
    let policies = ["a", "b"].map(|name| Policy::new(name, "m.wasm").for_everything());
    let run = || {
        let check = cli::check(&policies).flag("--state-dir", state.path());
        check.work.write("m.wasm", stamped(1));
        let output = check.arg(Review::path("pod-create-small")).run().exits(1);
        assert_contains!(output.stdout, &stamp(1));
        let entries = fs::read_dir(state.join("compiled")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    let entries = run();
    assert_eq!(entries.len(), 1, "{entries:?}");
    let identity = || fs::metadata(&entries[0]).unwrap().ino();
    let first = identity();
    assert_eq!((run(), identity()), (entries.clone(), first));

    fs::write(&entries[0], "damaged").unwrap();
    assert_eq!(run(), entries);
    assert_ne!(fs::read(&entries[0]).unwrap(), b"damaged");
}
