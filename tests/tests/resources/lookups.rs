use serde_json::json;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

use crate::{INGRESSES, creating_ingress, ingress, unique_hosts};

fn serve(cluster: &Cluster, policies: &[Policy]) -> Server {
    Server::start(cli::serve().env("KUBECONFIG", cluster.kubeconfig()).policies(policies))
}

fn getting(name: &str, [api_version, kind]: [&str; 2], granted: [&str; 2]) -> Policy {
    Policy::validator(name, json!({"get": [api_version, kind, "default", "first"]}))
        .with("lookups", json!([{"apiVersion": granted[0], "kind": granted[1]}]))
}

#[test]
fn caches_follow_the_cluster_and_recover_from_its_restart() {
    let Some(mut cluster) = Cluster::start() else { return };
    cluster.create(INGRESSES, &ingress("first", "a.example.com")).is(201);
    let kind = ["networking.k8s.io/v1", "Ingress"];
    let server = serve(
        &cluster,
        &[
            unique_hosts(),
            getting("granted", kind, kind),
            getting("other", kind, ["v1", "Service"]),
        ],
    );
    let claim = |host: &str| server.admit("/validate/hosts", &creating_ingress("new", host));
    claim("a.example.com").assert_denied("default/first");
    claim("b.example.com").assert_passed();

    let found = &server.admit("/validate/granted", &Review::pod()).warnings[0];
    assert_contains!(found, "\"kind\":\"Ingress\"", "a.example.com");
    assert!(!found.contains("managedFields"));
    server.admit("/validate/other", &Review::pod()).assert_fault("other", "not granted");

    cluster.create(INGRESSES, &ingress("second", "b.example.com")).is(201);
    wait::until("the new Ingress is seen", || !claim("b.example.com").allowed);
    cluster.kubectl(&["delete", "ingress", "second"], "").exits(0);
    wait::until("its deletion is seen", || claim("b.example.com").allowed);

    cluster.stop_api_server();
    wait::until("the cache is given up", || {
        let answer = claim("a.example.com");
        assert!(!answer.allowed, "an outage allowed a duplicate");
        answer.code == Some(500)
    });
    assert_eq!(server.probe("/readyz").status(), 200);
    assert_eq!(server.wait_for_health(503)["parts"]["lookups"]["status"], "down");

    cluster.start_api_server();
    cluster.create(INGRESSES, &ingress("third", "c.example.com")).is(201);
    wait::until("the cache has recovered", || claim("c.example.com").code == Some(403));
}

#[test]
fn a_version_waits_for_its_caches_but_a_start_does_not() {
    let Some(cluster) = Cluster::start() else { return };
    let kind = ["wgpolicyk8s.io/v1alpha2", "PolicyReport"];
    let started = serve(&cluster, &[getting("p", kind, kind)]);
    started.admit("/validate/p", &Review::pod()).assert_fault("p", "cannot look up");

    let reloaded = serve(&cluster, &[Policy::denying("p", "old")]);
    reloaded.rewrite(&[getting("p", kind, kind)]);
    reloaded.wait_for_error("p", "cannot look up");
    reloaded.admit("/validate/p", &Review::pod()).assert_denied("old");

    crate::audit::install_report_crds(&cluster);
    for server in [started, reloaded] {
        wait::until("the look-up works", || {
            server.admit("/validate/p", &Review::pod()).warnings == ["absent"]
        });
    }
}

#[test]
fn serve_check_and_audit_agree() {
    let Some(cluster) = Cluster::start() else { return };
    let objects =
        [("first", "a.example.com"), ("free", "b.example.com"), ("second", "a.example.com")];
    for (name, host) in objects {
        cluster.create(INGRESSES, &ingress(name, host)).is(201);
    }
    let server = serve(&cluster, &[unique_hosts()]);
    let served = objects
        .map(|(name, host)| server.admit("/validate/hosts", &creating_ingress(name, host)).message);
    assert_eq!(served.each_ref().map(String::is_empty), [false, true, false]);

    let list = cluster.kubectl(&["get", "ingresses", "-o", "yaml"], "").exits(0).stdout;
    let check = cli::check(&[unique_hosts()]).file("all.yaml", &list).flag("--context", "all.yaml");
    let checked = check.flag("-o", "json").run().exits(1).json();
    assert_eq!(
        [0, 1, 2].map(|row| checked["results"][row]["message"].as_str().unwrap_or_default()),
        served
    );

    let audit = Tollgate::new("audit")
        .env("KUBECONFIG", cluster.kubeconfig())
        .arg("-p")
        .policies(&[unique_hosts()]);
    let audited = audit.flag("-o", "json").run().exits(1).json();
    let messages: Vec<_> = audited["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| format!("hosts: {}", each["message"].as_str().unwrap()))
        .collect();
    assert_eq!(messages, [&*served[0], &served[2]]);
}

#[test]
fn with_no_context_a_look_up_is_a_fault() {
    let check =
        cli::check(&[unique_hosts()]).file("new.json", ingress("new", "a.example.com").to_string());
    assert_contains!(check.run().exits(1).stdout, "--context");
}

#[test]
fn an_expression_finds_objects_by_a_field_and_a_list_index_is_a_fault() {
    let finding = |name, pointer| {
        let found = format!(
            "lookup.find('networking.k8s.io/v1', 'Ingress', '{pointer}', object.spec.rules[0].host)"
        );
        Policy::cel(name, &format!("{found}.map(it, it.metadata.name) == ['first', 'third']"))
            .with("rules", json!([rule("CREATE", "networking.k8s.io", "ingresses")]))
            .with("lookups", json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]))
    };
    let stored = [("third", "a"), ("second", "b"), ("first", "a")];
    let context = stored.map(|(name, host)| ingress(name, host).to_string()).join("\n---\n");
    let check = |pointer, host| {
        cli::check(&[finding("p", pointer)])
            .arg("--context")
            .file("context.yaml", &context)
            .file("new.json", ingress("new", host).to_string())
            .run()
    };
    check("/spec/rules/host", "a").exits(0);
    assert_contains!(check("/spec/rules/host", "b").exits(1).stdout, "failed expression");
    assert_contains!(check("/spec/rules/0/host", "a").stdout, "with no list index");
}

#[test]
fn of_two_writes_that_conflict_one_passes_though_neither_is_stored_yet() {
    let Some(cluster) = Cluster::start() else { return };
    let server = serve(&cluster, &[unique_hosts()]);
    let claim = |name: &str, host: &str| {
        server.admit("/validate/hosts", &creating_ingress(name, host)).allowed
    };
    for pair in 0..30 {
        let host = format!("pair-{pair}.example.com");
        let allowed = std::thread::scope(|scope| {
            let other = scope.spawn(|| claim(&format!("left-{pair}"), &host));
            [claim(&format!("right-{pair}"), &host), other.join().unwrap()]
        });
        assert_ne!(allowed[0], allowed[1], "{host}");
    }

    // The same write may be tried again, and a dry run takes nothing.
    let rehearsed = creating_ingress("rehearsed", "kept.example.com").with("dryRun", true);
    server.admit("/validate/hosts", &rehearsed).assert_passed();
    assert!(claim("kept", "kept.example.com") && claim("kept", "kept.example.com"));
    wait::until("a write that never arrives is let go", || claim("next", "kept.example.com"));
}
