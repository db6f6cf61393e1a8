//! Validators and mutators answer only on the paths that Tollgate registers.

use serde_json::{Value, json};
use tollgate_tests::chart::{LEASES, MUTATING, POLICIES, Release, TOKEN_SECRET, VALIDATING};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::collector::Collector;
use tollgate_tests::documents::Policy;
use tollgate_tests::fleet::Fleet;
use tollgate_tests::pki::Authority;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

const VALIDATOR: &str = "/validate/no-privileged";

fn values() -> Value {
    let moves = json!({"group": "example.com", "kind": "Widget", "versions": ["v1alpha1", "v1"], "fields": [{"v1": "/spec/a"}]});
    json!({"policies": {
        "no-privileged": {"module": "std:no-privileged"},
        "labels": {"module": "std:inject", "phase": "mutate", "settings": {"labels": {"a": "b"}}},
        "moves": {"module": "std:field-move", "phase": "convert", "settings": moves},
    }})
}

fn status_of(release: &Release, replica: &Server, path: &str) -> u16 {
    let client = release.endpoint_of(replica).client_for("tollgate");
    let review = Review::privileged_pod().named("from-a-caller");
    client.post(path, review.0.to_string()).send().unwrap().status().as_u16()
}

/// Waits until both configurations have a token that is none of these, and returns it.
fn wait_for_a_new_token(release: &Release, earlier: &[String]) -> String {
    wait::for_value("a new token is registered", || {
        let token = release.token();
        let is_registered = [VALIDATING, MUTATING].iter().all(|configuration| {
            let paths = release.whole_paths(configuration);
            paths.len() == 1 && paths[0].starts_with(&format!("/token/{token}/entries/"))
        });
        (is_registered && !earlier.contains(&token)).then_some(token)
    })
}

#[test]
fn the_token_keeps_callers_out_changes_with_no_gap_and_shows_nowhere() {
    let collector = Collector::default();
    let mut values = values();
    values["log"] = json!({"level": "trace"});
    values["extraArgs"] = json!(["--expose-decisions", "--record=recordings"]);
    let Some(mut fleet) = Fleet::install(values) else { return };
    for name in ["first", "second"] {
        let pod = fleet.release.command(name, &fleet.release.pod_spec());
        let pod =
            pod.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("NO_PROXY", "127.0.0.1");
        fleet.add(Server::ready(pod.spawn(), Some("")));
    }
    let release = &fleet.release;
    let mut tokens = vec![wait_for_a_new_token(release, &[])];
    let guess = format!("/token/{}{VALIDATOR}", "0".repeat(32));
    for replica in &fleet.replicas {
        for path in [VALIDATOR, "/mutate/labels", &release.paths(VALIDATING)[0], &guess] {
            assert_eq!(status_of(release, replica, path), 403, "{path}");
        }
        assert!(!replica.process.stderr().contains("from-a-caller"));
        assert_eq!(status_of(release, replica, &release.with_token(VALIDATOR)), 200);
        let client = release.endpoint_of(replica).client_for("tollgate");
        let conversion = Review::captured("conversion-single").0.to_string();
        assert_eq!(client.post("/convert/moves", conversion).send().unwrap().status(), 200);
    }

    let traffic = fleet.traffic();
    release.enforce(&Policy::new("stored", "std:no-privileged"));
    let put = |token: &str| {
        release.cluster.merge_patch(TOKEN_SECRET, &json!({"stringData": {"token": token}})).is(200);
    };
    let chosen = "chosen0by0an0admin0chosen0by0an0admin";
    let changes: [&dyn Fn(); 3] =
        [&|| put(chosen), &|| drop(release.cluster.delete(TOKEN_SECRET).is(200)), &|| {
            put("too-short")
        }];
    for change in changes {
        change();
        tokens.push(wait_for_a_new_token(release, &tokens));
        traffic.wait_for_calls(10);
    }
    assert_eq!(tokens[1], chosen);
    traffic.finish();

    // While no replica can be called, the API server's errors give the token to every user.
    release.set_endpoint("a", false);
    wait::until("the leader has seen the outage", || {
        !fleet.replicas[0].logged("the token may be exposed, and will be replaced").is_empty()
    });
    release.set_endpoint("a", true);
    tokens.push(wait_for_a_new_token(release, &tokens));
    for replica in &fleet.replicas {
        for old in &tokens[..4] {
            let path = format!("/token/{old}{VALIDATOR}");
            wait::until("an old token is refused", || status_of(release, replica, &path) == 403);
        }
    }
    release.try_pod(true).is(403);

    let stored = [LEASES, POLICIES, "/api/v1/events"];
    let mut shown = stored.map(|path| release.cluster.get(path).body.to_string()).to_vec();
    let status = Tollgate::new("status").env("KUBECONFIG", release.cluster.kubeconfig()).run();
    shown.push(status.stdout);
    let mut recorded = 0;
    for replica in &mut fleet.replicas {
        let pages = ["/health", "/readyz?verbose", "/policies", "/metrics", "/ui"];
        shown.extend(pages.map(|page| replica.probe(page).text().unwrap()));
        shown.push(replica.stop());
        for file in std::fs::read_dir(replica.work.join("recordings")).unwrap() {
            let text =
                String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned();
            recorded += text.matches("/entries/").count();
            shown.push(text);
        }
    }
    let traces = collector.exports().into_iter().flat_map(|export| export.body).collect::<Vec<_>>();
    let traces = String::from_utf8_lossy(&traces).into_owned();
    assert!(recorded > 0 && traces.contains("/entries/validate/"));
    for text in shown.iter().chain([&traces]) {
        assert!(tokens.iter().all(|token| !text.contains(token)), "{text}");
    }
}

#[test]
fn a_client_certificate_or_open_paths_stands_in_for_the_token() {
    let mut values = values();
    values["webhooks"] = json!({"openPaths": true});
    let Some(release) = Release::install(values) else { return };
    let [open] = release.start(["a"]);
    wait_for_a_new_token(&release, &[]);
    release.wait_until_enforced();
    assert_eq!(status_of(&release, &open, VALIDATOR), 200);

    let mut pod = release.pod_spec();
    pod["containers"][0]["args"].as_array_mut().unwrap().retain(|flag| flag != "--open-paths");
    let clients = Authority::default();
    let pod = release.command("b", &pod).arg("--client-ca").file("clients.crt", clients.pem());
    let mut strict = Server::ready(pod.spawn(), Some(""));
    strict.wait_until_ready();
    let certificate = clients.issue(&["caller"]);
    let client = release.endpoint_of(&strict).client_for_as("tollgate", &certificate);
    for path in [VALIDATOR, &release.with_token(VALIDATOR)] {
        assert_contains!(client.admit(path, &Review::privileged_pod()).message, "privileged");
        assert_eq!(status_of(&release, &strict, path), 403);
    }
}
