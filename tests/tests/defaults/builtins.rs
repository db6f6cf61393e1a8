//! Rego's builtins, under their caller's limits.

use std::{fs, thread};

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli, documents::Policy, rego, review::Review, server::Server, tools, wait,
};

/// The request's name chooses what it does. The first two would each take minutes or more.
const RUNAWAY: &str = r#"package p
violation contains {"msg": "never"} if {
    input.review.name == "loop"
    strings.render_template("{{range 999999999999}}{{end}}", {})
}
violation contains {"msg": "never"} if {
    input.review.name == "quadratic"
    networks := net.cidr_expand("10.0.0.0/16")
    hosts := net.cidr_expand("11.0.0.0/16")
    some _ in numbers.range(1, 100)
    count(net.cidr_contains_matches({concat("/", [it, "32"]) | some it in networks}, hosts)) > 0
}
violation contains {"msg": "never"} if {
    input.review.name == "doubling"
    strings.render_template(`{{$a := "a"}}{{range 99}}{{$a = print $a $a}}{{end}}`, {})
}
violation contains {"msg": "never"} if {
    input.review.name == "expanding"
    net.cidr_expand("::/0")
}
violation contains {"msg": sprintf("%d bytes", [units.parse_bytes("1Ki")])} if input.review.name == "small"
"#;

const LOADED: &str = "loaded Rego's builtins";

fn from_source(name: &str, source: &str) -> Policy {
    Policy::new(name, "std:rego").for_everything().with("settings", json!({"source": source}))
}

fn serve(source: &str, policies: &[Policy]) -> Server {
    let serve = cli::serve().flag("--log-level", "debug").policies(policies);
    serve.work.write("built.wasm", rego::compile(source, "p/violation"));
    Server::start(serve)
}

/// Serves [`RUNAWAY`] at `built` as a module from `opa build`, and at `source` on
/// `std:rego`.
fn serve_runaway(limits: Value) -> Server {
    let policies = [
        Policy::new("built", "built.wasm").with("limits", limits.clone()),
        from_source("source", RUNAWAY).with("limits", limits),
        Policy::new("other", "std:no-privileged"),
    ];
    serve(RUNAWAY, &policies)
}

/// The hundredths of a second that the server has run in user mode.
fn cpu_ticks(server: &Server) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.process.id())).unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    after_name.split(' ').nth(11).unwrap().parse().unwrap()
}

fn assert_stopped(limits: Value, requests: &[&str], cause: &str) {
    let server = serve_runaway(limits);
    for caller in ["built", "source"] {
        let path = format!("/validate/{caller}");
        for request in requests {
            server.admit(&path, &Review::pod().named(request)).assert_fault(caller, cause);
        }
        server.admit(&path, &Review::pod().named("small")).assert_denied("1024 bytes");
    }
}

#[test]
fn a_builtin_that_loops_is_stopped_by_the_callers_timeout() {
    if !tools::skip_without(&["opa"]) {
        assert_stopped(
            json!({"timeout": "600ms", "memory": "128Mi"}),
            &["loop", "quadratic"],
            "600ms",
        );
    }
}

/// The limit is smaller than the builtins' own tables together with either caller.
#[test]
fn a_builtin_that_eats_memory_is_stopped_by_the_callers_limit() {
    if !tools::skip_without(&["opa"]) {
        assert_stopped(
            json!({"timeout": "25s", "memory": "3Mi"}),
            &["doubling", "expanding"],
            "memory",
        );
    }
}

#[test]
fn other_paths_and_the_health_check_answer_while_builtins_loop() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let mut server = serve_runaway(json!({"timeout": "25s"}));
    // Enough to take every thread of the server, if a builtin could hold one.
    let cores = thread::available_parallelism().unwrap().get().min(16);
    let start = |caller| {
        let client = server.client.clone();
        let path = format!("/validate/{caller}");
        thread::spawn(move || client.try_admit(&path, &Review::pod().named("loop")).is_ok())
    };
    let ticks_before = cpu_ticks(&server);
    let looping: Vec<_> = ["built", "source"].repeat(cores).into_iter().map(start).collect();
    wait::until("the loops to have run for a second", || cpu_ticks(&server) >= ticks_before + 100);
    for _ in 0..5 {
        server.admit("/validate/other", &Review::pod()).assert_passed();
        assert_eq!(server.probe("/healthz").status(), 200);
    }
    assert!(looping.iter().all(|call| !call.is_finished()));
    server.process.signal(libc::SIGKILL);
    assert!(looping.into_iter().all(|call| !call.join().unwrap()));
}

#[test]
fn the_builtins_are_loaded_once_and_only_for_a_policy_that_calls_them() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let rule = |message| format!("package p\nviolation contains {{\"msg\": {message}}}");
    let built = Policy::new("built", "built.wasm");
    let common = from_source("common", &rule(r#"sprintf("%v", [input.review.name])"#));
    let server = serve(&rule("upper(input.review.name)"), &[built.clone(), common.clone()]);
    server.admit("/validate/built", &Review::pod()).assert_denied("HELLO");
    server.admit("/validate/common", &Review::pod()).assert_denied("hello");
    assert_eq!(server.logged(LOADED).len(), 0);

    let rare = |name| from_source(name, &rule("hex.encode(input.review.name)"));
    server.rewrite(&[built, common, rare("first"), rare("second")]);
    for path in ["/validate/first", "/validate/second"] {
        let answer = wait::for_value("the new policy to serve", || {
            server.client.try_admit(path, &Review::pod()).ok()
        });
        answer.assert_denied("68656c6c6f");
    }
    wait::until("the builtins to be logged", || !server.logged(LOADED).is_empty());
    assert_eq!(server.logged(LOADED).len(), 1);
}

#[test]
fn the_builtins_are_no_standard_policy() {
    let check = cli::check(&[Policy::new("p", "std:rego-builtins").for_everything()]);
    let refusal = check.file("review.json", Review::pod().0.to_string()).run().exits(2).stderr;
    assert_contains!(refusal, "there is no such standard policy");
}
