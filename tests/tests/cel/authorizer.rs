//! The `authorizer` capability.

use std::net::{TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::{assert_contains, wait};

use crate::{account, check_pod, grant, policy_test, refusal, serve};

const MAY_DELETE: &str = "authorizer.requestResource.check('delete').allowed()";

fn granted(policy: Policy) -> Policy {
    policy.with("capabilities", json!({"authorizer": true}))
}

fn by(user: &str) -> Review {
    Review::pod().with("userInfo", json!({"username": user, "groups": ["team"]}))
}

#[test]
fn without_the_capability_a_policy_does_not_load() {
    for policy in [Policy::cel("p", MAY_DELETE), Policy::guest("p", "authorizing")] {
        assert_contains!(refusal(policy), "capabilities: {authorizer: true}");
    }
}

#[test]
fn a_tests_context_supplies_the_answers_and_a_missing_one_is_a_fault() {
    let answer = |spec: Value, allowed: bool| json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec, "status": {"allowed": allowed}});
    let context = json!([
        answer(json!({}), false),
        answer(
            json!({"groups": ["admins"], "resourceAttributes": {"group": "", "verb": "delete"}}),
            true
        ),
    ]);
    let case = |group: &str, allowed: bool| {
        let user = json!({"username": "ann", "groups": ["all", group]});
        json!({"name": group, "object": pod_manifest("web", false), "userInfo": user, "expect": {"allowed": allowed}})
    };
    let policy = granted(Policy::cel("p", MAY_DELETE));
    policy_test(policy.clone(), context, json!([case("admins", true), case("guests", false)]))
        .run()
        .exits(0);
    assert_contains!(check_pod(policy).run().exits(1).stdout, "SubjectAccessReview", "delete");
}

#[test]
fn the_api_server_answers_for_users_and_service_accounts() {
    let Some(cluster) = Cluster::start() else { return };
    let deleting = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}]);
    grant(&cluster, "ann", deleting.clone());
    grant(&cluster, "system:serviceaccount:demo:robot", deleting.clone());
    let of_account = |name: &str| {
        format!(
            "authorizer.serviceAccount('demo', '{name}').group('').resource('pods').labelSelector('a=b').check('delete').allowed()"
        )
    };
    let others = format!("{} && !{}", of_account("robot"), of_account("other"));
    let bob = json!({"user": "bob", "resourceAttributes": {"verb": "delete", "resource": "pods"}});
    let policies = [
        Policy::cel("user", MAY_DELETE),
        Policy::cel("accounts", &others),
        Policy::cel("path", "!authorizer.path('/metrics').check('get').allowed()"),
        Policy::guest("slow", "authorizing").with("settings", bob),
    ]
    .map(granted);
    let server = serve(cluster.kubeconfig(), &policies);
    let admit = |policy: &str, user| server.admit(&format!("/validate/{policy}"), &by(user));
    for policy in ["user", "accounts", "path"] {
        wait::until(policy, || admit(policy, "ann").allowed);
    }
    assert_eq!(admit("user", "bob").code, Some(422));

    // Neither the cache nor a snapshot keeps an answer for good.
    admit("slow", "ann").assert_denied("no access");
    grant(&cluster, "bob", deleting.clone());
    wait::until("the new role counts", || {
        admit("user", "bob").allowed && admit("slow", "ann").allowed
    });

    let forbidden = serve(account(&cluster, deleting), &policies[..1]);
    forbidden.admit("/validate/user", &by("ann")).assert_fault("user", "subjectaccessreviews");
}

#[test]
fn equal_checks_share_one_call_and_wait_for_the_requests_deadline() {
    // An API server that takes connections and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}],
    });
    let folder = Folder::default();
    let policy = granted(Policy::cel("p", MAY_DELETE)).with("limits", json!({"timeout": "1s"}));
    let server =
        serve(folder.write("config", config.to_string()), &[policy, Policy::no_privileged()]);
    // Discovery calls too, but only with GET.
    let is_a_check = |connection: &TcpStream| {
        let mut method = [0];
        connection.peek(&mut method).unwrap() == 1 && method == *b"P"
    };
    thread::scope(|scope| {
        let client = &server.client;
        let waiting =
            [(); 16].map(|()| scope.spawn(|| client.admit("/validate/p?timeout=4s", &by("ann"))));
        let _first = silent.incoming().flatten().find(is_a_check);
        server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
        for request in waiting {
            request.join().unwrap().assert_fault("p", "the request's deadline");
        }
    });
    silent.set_nonblocking(true).unwrap();
    let mut later = silent.incoming().map_while(Result::ok);
    assert!(!later.any(|connection| is_a_check(&connection)), "a second call was made");
}
