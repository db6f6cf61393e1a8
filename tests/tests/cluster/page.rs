//! `tollgate ui` in a real browser, for replicas with the chart's default flags.

use std::fs;
use std::path::Path;

use serde_json::json;
use tollgate_tests::browser::{Browser, DESKTOP, PHONE};
use tollgate_tests::chart::Release;
use tollgate_tests::cli::{Running, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::{assert_contains, paths, wait};

use crate::events::{for_pods, pod_of, send};
use crate::values_with;

const ROWS: &str = "#refusals tbody tr";

/// Also returns the page's address.
fn ui(kubeconfig: &Path) -> (Running, String) {
    let ui = Tollgate::new("ui").flag("--listen", "127.0.0.1:0").env("KUBECONFIG", kubeconfig);
    let mut running = ui.spawn();
    let url = wait::for_value("it prints its address", || {
        running.process.assert_running();
        let printed = running.process.stdout();
        printed
            .split(' ')
            .find(|word| word.starts_with("http://") && word.ends_with('/'))
            .map(String::from)
    });
    (running, url)
}

fn card(name: &str) -> String {
    format!("#rollouts details[data-name='{name}']")
}

/// The kubeconfig of an account that may read Events, reports and policies in one namespace.
fn developer(release: &Release, namespace: &str) -> std::path::PathBuf {
    let cluster = &release.cluster;
    let reading = |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list"]});
    let rules = [
        reading("", "events"),
        reading("wgpolicyk8s.io", "policyreports"),
        reading("tollgate.dev", "namespacedpolicies"),
    ];
    let metadata = json!({"name": "developer"});
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    cluster.create(&accounts, &json!({"metadata": metadata})).is(201);
    cluster
        .create(&format!("{rbac}/roles"), &json!({"metadata": metadata, "rules": rules}))
        .is(201);
    let subject = json!({"kind": "ServiceAccount", "name": "developer", "namespace": namespace});
    let role = json!({"kind": "Role", "name": "developer"});
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [subject]});
    cluster.create(&format!("{rbac}/rolebindings"), &binding).is(201);
    let token =
        cluster.create(&format!("{accounts}/developer/token"), &json!({"spec": {}})).is(201);
    let path =
        cluster.write_kubeconfig("developer", token.body["status"]["token"].as_str().unwrap());
    let mut config: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    fs::write(&path, config.to_string()).unwrap();
    path
}

#[test]
fn one_page_finds_a_refusal_and_says_what_is_safe_to_enforce_for_both_replicas() {
    let Some(fleet) = Fleet::start(values_with(json!({}))) else { return };
    let release = &fleet.release;
    let cluster = &release.cluster;
    let [first, second] = &fleet.replicas[..] else { unreachable!() };
    for namespace in ["shop", "lab"] {
        cluster.create_namespace(namespace, json!({}));
    }
    let auditing = |policy| for_pods(policy).with("mode", "audit");
    let owned = Policy::cel("owners", "has(pod.metadata.labels) && 'owner' in pod.metadata.labels");
    let policies = [
        auditing(owned),
        auditing(Policy::cel("no-host-network", "!pod.spec.?hostNetwork.orValue(false)")),
        auditing(Policy::cel("faulty", "object.metadata.labels.absent == 'x'"))
            .with("namespaces", json!(["lab"])),
        auditing(Policy::inject("labels", json!({"labels": {"tier": "web"}}))),
    ];
    policies.iter().for_each(|policy| release.apply(policy));
    policies.iter().for_each(|policy| drop(release.wait_for_reason(policy.name(), "Enforced")));
    let team = Policy::cel("frozen", "true").with("rules", json!([rule("DELETE", "", "pods")]));
    cluster.apply(&team.of_team("shop").0.to_string());
    let create = |namespace: &str, name: &str, is_privileged| {
        cluster.create(
            &format!("/api/v1/namespaces/{namespace}/pods"),
            &pod_manifest(name, is_privileged),
        )
    };
    create("shop", "legacy", false).is(201);
    create("lab", "private", false).is(201);
    let refusal = create("shop", "checkout", true).is(403).message().to_owned();
    let markup = "<marquee>x";
    send(
        release,
        first,
        "validate/no-privileged",
        [Review::privileged_pod().in_namespace("lab").named(markup)],
    );
    // Only the second replica sees these.
    send(release, second, "validate/owners", (0..330).map(|number| pod_of("shop", "cart", number)));

    let (running, url) = ui(&cluster.kubeconfig());
    let Some(mut browser) = Browser::open(&url, DESKTOP) else { return };
    browser.wait_for_text(&card("owners"), "would refuse 333 requests");
    browser.wait_for_text(&format!("{} summary", card("no-host-network")), "no report tells");
    cluster.apply(&fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap());
    let audit = Tollgate::new("audit").arg("--write-reports");
    audit.env("KUBECONFIG", cluster.kubeconfig()).run().exits(1);
    browser.wait_for_text(&card("no-host-network"), "Safe to enforce");
    assert_eq!(browser.texts(".state"), ["Ready"]);
    assert_contains!(
        browser.texts(&card("no-host-network"))[0],
        "3 requests since",
        "2 pass",
        "A report was last written on",
        "Nothing."
    );
    assert_contains!(
        browser.texts(&card("owners"))[0],
        "Not safe",
        "2 stored objects",
        "Pod shop/legacy"
    );
    assert_contains!(browser.texts(&card("faulty"))[0], "Not safe", "Pod lab/private");
    assert_contains!(
        browser.texts(&card("labels"))[0],
        "Pod shop/legacy",
        "would patch /metadata/labels"
    );
    assert_eq!(browser.value("document.querySelector('#rollouts rect:not(.empty)') != null"), true);
    assert_eq!(browser.value("document.querySelectorAll('marquee').length"), 0);
    browser.save_pictures("ui");

    let total = browser.texts(ROWS).len();
    let mut search = |query: &str| {
        browser.type_into("#refusals input", query);
        (browser.texts(ROWS), browser.texts("#refusals output").concat())
    };
    let (rows, count) =
        search(&format!("Error from server (Forbidden): pods \"checkout\": {refusal}"));
    assert_contains!(rows[0], "Denied", "no-privileged", "Pod shop/checkout");
    assert_eq!(count, format!("1 of {total}"));
    let (rows, _) = search("shop/checkout");
    assert!(rows[0].starts_with("Denied") && rows.iter().all(|row| row.contains("shop/checkout")));
    assert_eq!(search("deployment/cart").0.len(), 1);
    assert_eq!(search(markup).0.len(), 1);

    let (_own, own_url) = ui(&developer(release, "shop"));
    let mut own = Browser::open(&own_url, PHONE).unwrap();
    own.wait_for_text("#refusals", "Pod shop/checkout");
    own.wait_for_text("#policies", "shop/frozen");
    let page = own.texts("main").concat();
    assert_contains!(page, "in the namespace shop", "may not read Tollgate's Leases");
    assert_contains!(own.texts(&card("owners"))[0], "Not safe", "Deployment shop/cart", "1 fail");
    assert!(!page.contains("lab/") && own.texts(".verdict.good").is_empty(), "{page}");
    own.save_pictures("ui-namespace");
    drop(own);

    release.enforce(&policies[0].clone().with("order", 1));
    browser.wait_for_text(&card("owners"), "it has judged no request");
    browser.value("scrollTo(0, document.body.scrollHeight)");
    drop(running);
    browser.wait_until_in_view("#lost");
}

#[test]
fn both_pages_say_what_status_says_and_every_policy_has_a_row() {
    let gated = json!({"module": "std:no-privileged", "gate": "Strict"});
    let values = json!({"featureGates": {"Strict": false}, "policies": {"gated": gated}});
    let Some(fleet) = Fleet::start(values_with(values)) else { return };
    let release = &fleet.release;
    let (_running, url) = ui(&release.cluster.kubeconfig());
    let get = |url: &str| reqwest::blocking::Client::builder().no_proxy().build().unwrap().get(url);
    let both_say = |fragments: &[&str]| {
        wait::until(&format!("both pages say {fragments:?}"), || {
            let pages = [get(&url).send().unwrap(), fleet.replicas[1].probe("/ui")];
            let pages = pages.map(|page| page.text().unwrap());
            pages.iter().all(|page| fragments.iter().all(|fragment| page.contains(fragment)))
        })
    };
    both_say(&["state good\">Ready", ">gated<", "turns it off"]);
    assert_contains!(fleet.replicas[1].probe("/ui").text().unwrap(), "shows one replica, pod-2");
    for (header, value) in [("host", "example.com"), ("origin", "https://example.com")] {
        let answer = get(&url).header(header, value).send().unwrap();
        assert_eq!(answer.status(), 403);
        assert!(!answer.text().unwrap().contains("gated"));
    }

    let misspelt =
        |name| Policy::new(name, "std:no-privileged").with("settings", json!({"typo": 1}));
    release.cluster.apply(&misspelt("team-typo").of_team("default").0.to_string());
    both_say(&["state good\">Ready", ">default/team-typo<", "Not loaded"]);
    release.apply(&misspelt("typo"));
    both_say(&["Degraded", ">typo<"]);
    release.delete("typo");
    both_say(&["state good\">Ready"]);

    // The leader may not write its entry, so the version before it goes on judging.
    let moved = for_pods(Policy::new("moved", "std:no-privileged"));
    release.enforce(&moved);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tollgate";
    let rules = release.cluster.get(role).is(200).body["rules"].take();
    let mut reading = rules.as_array().unwrap().clone();
    reading.retain(|rule| rule["resourceNames"] != json!(["tollgate"]));
    release.cluster.merge_patch(role, &json!({"rules": reading})).is(200);
    let account = "--as=system:serviceaccount:tollgate:tollgate";
    let may_write =
        ["auth", "can-i", "update", "validatingwebhookconfigurations/tollgate", account];
    wait::until("the right is gone", || release.cluster.kubectl(&may_write, "").code == Some(1));
    release.apply(&moved.with("path", "/moved"));
    both_say(&["Degraded", "policy moved has no webhook entry", "Retiring"]);
    release.cluster.merge_patch(role, &json!({"rules": rules})).is(200);

    fleet.configure(&[Policy::no_privileged(), Policy::new("extra", "std:no-privileged")]);
    fleet.deliver(0);
    both_say(&["Degraded", "one version of policy extra is only on pod-1"]);
}

#[test]
fn the_page_listens_only_on_loopback() {
    let refused = Tollgate::new("ui").flag("--listen", "0.0.0.0:0").env("KUBECONFIG", "none").run();
    assert_contains!(refused.exits(2).stderr, "is not a loopback address");
}
