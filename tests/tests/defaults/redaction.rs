//! Secrets stay out of what is printed and stored.

mod planted;
mod search;
mod text;

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::collector::Collector;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::folder::Folder;
use tollgate_tests::process::Output;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths, wait};

use self::planted::{Planter, review_of, validators};
use self::search::{PREFIX, assert_clean, markers};

fn seed() -> u64 {
    std::env::var("TOLLGATE_SEED").map_or(1, |seed| seed.parse().unwrap())
}

fn lines<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents.into_iter().map(|document| format!("{document}\n")).collect()
}

/// The placeholder shows that the command did come to quote a secret.
#[track_caller]
fn assert_redacted(command: &str, output: &Output) {
    let all = format!("{}\n{}", output.stdout, output.stderr);
    assert_clean(command, &all);
    assert_contains!(all, "REDACTED");
}

/// Every file but the policies, whose settings have markers, and the shared compiled code.
fn assert_clean_files(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            assert_clean_files(&entry.path());
        } else if kind.is_file() && entry.file_name() != "policies.yaml" {
            assert_clean(&entry.path().to_string_lossy(), fs::read(entry.path()).unwrap());
        }
    }
}

fn recording_of(server: &Server) -> String {
    let files = fs::read_dir(server.work.join("recording")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn replay(policies: &[Policy], recording: &str) -> Tollgate {
    Tollgate::new("replay").arg("-p").policies(policies).file("requests.jsonl", recording)
}

#[test]
fn the_search_finds_every_marker_that_is_planted() {
    let mut planter = Planter::new(seed());
    let reviews = planter.reviews("web");
    let found = markers(lines(reviews.iter().map(|review| &review.0)).as_bytes());
    let whole = found.iter().filter(|marker| marker.len() == PREFIX.len() + 12);
    assert_eq!(whole.count(), planter.count);
}

#[test]
fn a_server_shows_secrets_only_to_its_caller() {
    let mut planter = Planter::new(seed());
    let on_path = |path| move |policy: Policy| policy.with("path", path);
    let mutators = planter.mutators().into_iter().map(on_path("/mutate-all"));
    let validators = validators().into_iter().map(on_path("/validate-all"));
    let collector = Collector::default();
    let serve = cli::serve()
        .policies(&mutators.chain(validators).collect::<Vec<_>>())
        .flag("--record", "recording")
        .flag("--log-level", "trace")
        .arg("--expose-decisions")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)
        .env("NO_PROXY", "127.0.0.1")
        .env("KUBECONFIG", "none");
    let mut server = Server::start(serve);
    let reviews = planter.reviews("web");
    for review in &reviews {
        assert!(server.admit("/mutate-all", review).allowed);
        assert_contains!(server.admit("/validate-all", review).message, PREFIX);
    }
    wait::until("the shadow has seen the pod", || {
        server.policy("shadowed")["shadow"]["newDenials"] == 1
    });

    wait::until("the page lists a refusal", || {
        server.probe("/ui").text().unwrap().contains("result bad")
    });

    for page in ["/ui", "/policies", "/health", "/metrics", "/readyz?verbose"] {
        let text = server.probe(page).text().unwrap();
        assert_clean(page, &text);
        assert_eq!(text.contains("REDACTED"), ["/ui", "/policies"].contains(&page), "{page}");
    }
    assert_clean("the log", server.stop());
    for message in ["denied", "guest output"] {
        assert_contains!(json!(server.logged(message)).to_string(), "REDACTED");
    }
    assert!(!collector.spans().is_empty());
    collector.exports().iter().for_each(|export| assert_clean("a trace", &export.body));
    assert_eq!(recording_of(&server).lines().count(), 2 * reviews.len());
    assert_clean_files(server.work.path());
    assert_clean_files(server.state.path());
}

#[test]
fn check_keeps_secrets_only_in_yaml_and_where_asked_to() {
    let mut planter = Planter::new(seed());
    let manifests = planter.objects("api");
    let in_manifests = markers(lines(&manifests).as_bytes());
    let reviews = planter.reviews("web");
    let input = lines(manifests.iter().chain(reviews.iter().map(|review| &review.0)));
    let policies = [planter.mutators(), validators()].concat();
    let check = |flags: &[&str]| {
        let check = cli::check(&policies).file("input.json", &input);
        flags.iter().fold(check, Tollgate::arg).run().exits(1)
    };
    let for_ci = ["sarif", "github", "gitlab", "junit"].map(|format| ["-o", format]);
    let others = [&[][..], &["--explain"], &["-o", "json", "--explain"]];
    for flags in others.into_iter().chain(for_ci.iter().map(|flags| &flags[..])) {
        assert_redacted(&format!("check {flags:?}"), &check(flags));
    }
    for flags in [&["-o", "yaml"][..], &["-o", "json", "--show-secrets"]] {
        let output = check(flags);
        let kept = markers(output.stdout.as_bytes());
        assert!(in_manifests.iter().all(|marker| kept.contains(marker)), "{flags:?}");
        assert_clean("standard error", output.stderr);
    }
}

#[test]
fn failing_tests_show_no_secret() {
    let mut planter = Planter::new(seed());
    let mutators = planter.mutators();
    let suite = |name: &str, policies: &[Policy], cases: Vec<Value>| {
        let names: Vec<_> = policies.iter().map(Policy::name).collect();
        let spec = json!({"policies": names, "cases": cases});
        json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": name}, "spec": spec})
    };
    let mut quoting = Vec::new();
    let mut patching = Vec::new();
    for (object, other) in planter.objects("web").into_iter().zip(planter.objects("web")) {
        let case = |name, expect| json!({"name": format!("{name} {}", object["kind"]), "object": object, "expect": expect});
        quoting.push(case("allowed", json!({"allowed": true})));
        quoting.push(case("worded", json!({"message": "never said", "warnings": []})));
        patching.push(case("patched", json!({"object": other})));
    }
    let folder = Folder::default();
    folder.write("policies.yaml", yaml(&[&mutators[..], &validators()].concat()));
    let suites = [suite("quoting", &validators(), quoting), suite("patching", &mutators, patching)];
    folder.write("tests.json", lines(&suites));

    let junit = folder.join("junit.xml");
    let output = Tollgate::new("test").arg(folder.path()).flag("--junit", &junit).run().exits(1);
    assert_redacted("test", &output);
    assert_contains!(output.stdout, "0 passed, 9 failed", "REDACTED (another value)");
    assert_clean("the JUnit file", fs::read(junit).unwrap());
}

/// The last release left a pod's variables in its recordings, and an audit log has everything.
#[test]
fn replay_shows_and_saves_no_secret_of_an_input_that_has_them() {
    let mut planter = Planter::new(seed());
    let mut records = Vec::new();
    for (review, object) in planter.reviews("web").iter().zip(planter.objects("api")) {
        let quote = review.request()["object"].to_string();
        let verdict =
            json!({"policy": "old", "outcome": "denied", "denies": true, "message": quote});
        for answer in [json!({"allowed": true}), json!({"allowed": false, "verdicts": [verdict]})] {
            for path in ["/validate/echo", "/validate/old"] {
                records.push(json!({
                    "version": 1, "time": "2026-01-01T00:00:00Z", "path": path, "phase": "validate",
                    "redacted": false, "answer": answer, "review": review.0,
                }));
            }
        }
        let resource = &review_of(object.clone()).request()["resource"].clone();
        records.push(json!({
            "kind": "Event", "auditID": "1", "stage": "ResponseComplete", "verb": "create",
            "user": {"username": "alice"}, "responseStatus": {"code": 201}, "responseObject": object,
            "objectRef": {
                "apiGroup": resource["group"], "apiVersion": "v1", "resource": resource["resource"],
                "namespace": "default", "name": "api",
            },
        }));
    }
    let policies = [planter.mutators(), validators()].concat();
    for (policies, format) in [(&policies[..], "text"), (&validators()[..1], "json")] {
        let replay = replay(policies, &lines(&records)).flag("-o", format);
        let mut running = replay.flag("--save-tests", "saved.yaml").spawn();
        assert_redacted("replay", &running.process.finish().exits(1));
        let saved = fs::read_to_string(running.work.join("saved.yaml")).unwrap();
        assert_contains!(saved, "kind: Secret", "kind: Pod", "kind: CronJob");
        assert_clean("the saved tests", saved);
    }
}

#[test]
fn an_audit_prints_and_reports_no_secret() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap());
    let objects = Planter::new(seed()).objects("web");
    let collections = ["api/v1/*/secrets", "api/v1/*/pods", "apis/batch/v1/*/cronjobs"];
    for (collection, object) in collections.iter().zip(&objects) {
        cluster
            .create(&format!("/{}", collection.replace('*', "namespaces/default")), object)
            .is(201);
    }
    for format in ["table", "json", "sarif"] {
        let audit = Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p");
        let audit = audit
            .policies(&validators())
            .flag("-o", format)
            .arg("--write-reports")
            .flag("-n", "default");
        let output = audit.run().exits(1);
        assert_redacted("audit", &output);
        assert_contains!(output.stdout, "Secret", "Pod", "CronJob");
    }
    let reports = cluster.get("/apis/wgpolicyk8s.io/v1alpha2/policyreports").body.to_string();
    assert_contains!(reports, "REDACTED");
    assert_clean("the reports", reports);
}

#[test]
fn a_policy_cannot_quote_a_secret_that_it_looks_up() {
    let [secret, ..] = Planter::new(seed()).objects("db");
    let lookups = json!([{"apiVersion": "v1", "kind": "Secret"}]);
    let cel = |name, secret: &str| {
        let validation = json!({"expression": "false", "messageExpression": format!("'has ' + {secret}.data.a")});
        Policy::new(name, "std:cel").with("settings", json!({"validations": [validation]}))
    };
    let policies = [
        Policy::validator("warn", json!({"get": ["v1", "Secret", "default", "db"]})),
        cel("list", "lookup.list('v1', 'Secret')[0]"),
        cel("find", "lookup.find('v1', 'Secret', '/metadata/name', 'db')[0]"),
    ];
    // With --show-secrets, `check` prints the answer that the API server would get.
    let check = cli::check(&policies.map(|policy| policy.with("lookups", lookups.clone())))
        .arg("--show-secrets")
        .file("pod.json", pod_manifest("web", false).to_string());
    let output = check.arg("--context").file("context.json", secret.to_string()).run().exits(1);
    assert_redacted("check", &output);
    assert_contains!(output.stdout, "list: has REDACTED", "find: has REDACTED", r#""name":"db""#);
}

#[test]
fn replay_says_which_policies_rest_on_what_was_redacted() {
    let of_pods = |policy: Policy| policy.with("rules", json!([rule("CREATE", "", "pods")]));
    let policies = [
        Policy::no_privileged(),
        of_pods(Policy::cel("reader", "object.spec.containers[0].env[0].value != 'forbidden'")),
        of_pods(Policy::validator("unstated", json!({}))),
        Policy::inject("writer", json!({"env": [{"name": "PROXY", "value": "proxy.example.com"}]})),
    ];
    let mut pod = pod_manifest("web", false);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "MODE", "value": "careful-42"}]);
    let review = Review::pod().with("object", pod);
    let mut server = Server::start(cli::serve().policies(&policies).flag("--record", "recording"));
    for path in ["validate/no-privileged", "validate/reader", "validate/unstated", "mutate/writer"]
    {
        assert!(server.admit(&format!("/{path}"), &review).allowed);
    }
    server.stop();
    let recording = recording_of(&server);
    assert!(!recording.contains("careful-42") && !recording.contains("proxy.example.com"));

    let note = |policy, certain| json!({"policy": policy, "requests": 1, "fields": ["/spec/containers/env/value"], "certain": certain});
    let report = replay(&policies, &recording).flag("-o", "json").run().exits(0).json();
    let notes = report["readsRedacted"].as_array().unwrap();
    assert_eq!(notes[..2], [note("reader", true), note("unstated", false)]);
    assert_eq!((notes.len(), &notes[2]["policy"]), (3, &json!("writer")));

    // A saved test passes with the policies that were recorded, though it lacks what they write.
    let mut changed = policies.clone();
    changed[3] = Policy::inject("writer", json!({"labels": {"added": "yes"}}));
    let mut running = replay(&changed, &recording).flag("--save-tests", "saved.yaml").spawn();
    let output = running.process.finish().exits(1);
    assert_contains!(output.stdout, "policy reader reads or writes what was redacted");
    let test = Tollgate::new("test")
        .file("saved.yaml", fs::read(running.work.join("saved.yaml")).unwrap());
    test.work.write("policies.yaml", yaml(&policies));
    assert_contains!(test.run().exits(0).stdout, "1 passed");
}

/// The last release kept a Secret's annotations, in the object and in the patch.
#[test]
fn a_secret_that_the_last_release_recorded_replays_unchanged() {
    let metadata = json!({"name": "db", "annotations": {"owner": "payments-team"}});
    let data = json!({"a": BASE64_STANDARD.encode("REDACTED")});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
    let patch =
        json!([{"op": "add", "path": "/metadata/annotations/seen", "value": "by-the-policy"}]);
    let verdicts = json!([{"policy": "mark", "outcome": "patched", "denies": false}]);
    let record = json!({
        "version": 1, "time": "2026-01-01T00:00:00Z", "path": "/mutate/mark", "phase": "mutate",
        "redacted": true, "answer": {"allowed": true, "patch": patch, "verdicts": verdicts},
        "review": review_of(secret).0,
    });
    let output = replay(&[Policy::patching("mark", patch)], &lines([&record])).run().exits(0);
    assert_contains!(output.stdout, "0 of 1 requests would change", "/data/a");
}
