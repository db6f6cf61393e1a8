//! `tollgate check`, on manifests as people have them.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule},
    review::pod_manifest,
    tools,
};

use crate::results;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers:\n  - name: app\n    securityContext: {privileged: true}\n";

fn check(text: impl AsRef<[u8]>) -> Tollgate {
    cli::check(&[Policy::no_privileged()]).file("in.yaml", text)
}

#[test]
fn every_real_object_is_judged_however_the_file_is_written() {
    let json = pod_manifest("web", true);
    let bare = json!({"metadata": json["metadata"], "spec": json["spec"]});
    let anchored = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  initContainers:\n  - &base\n    name: a\n  \
        containers:\n  - <<: *base\n    securityContext: {privileged: yes}\n";
    for text in [
        format!("---\n# Source: chart/templates/off.yaml\n---\n{POD}--- # note\n{POD}---\n"),
        format!("\u{feff}{POD}---\n{POD}").replace('\n', "\r\n"),
        format!("{POD}...\n---\n\n---\n{anchored}"),
        format!("{json}{json:#}\n"),
        format!("{json}\n---\n{json}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [json, json]}).to_string(),
        json!({"apiVersion": "v1", "kind": "PodList", "items": [bare, bare]}).to_string(),
    ] {
        let verdicts: Vec<Value> =
            results(check(&text), 1).iter().map(|result| result["code"].clone()).collect();
        assert_eq!(verdicts, [403, 403], "{text}");
    }
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    if tools::skip_without(&["kubectl"]) {
        return;
    }
    let scalars = "yes, No, on, OFF, y, n, ~, null, 0644, 0o17, 0x1F, 0b11, 1_000, 089, 1e3, 1.5, +1, -0, .5, 1:30, 2001-01-01, \
        9007199254740993, \"yes\", '0644', !!str 5, 1.2.3, 100m, nULL, yEs, =";
    let text = format!(
        "apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: a, namespace: b}}\nspec: [{scalars}]\n"
    );
    let mut kubectl = tools::command("kubectl");
    kubectl
        .args(["label", "--local", "--filename=-", "--output=json", "a=b"])
        .env("KUBECONFIG", "/dev/null");
    let theirs = tollgate_tests::process::Process::spawn_with_input(kubectl, text.as_bytes())
        .finish()
        .exits(0)
        .json();
    assert_eq!(results(check(text), 0)[0]["object"]["spec"], theirs["spec"]);
}

#[test]
fn a_bad_file_gets_its_name_line_and_cause() {
    let bomb: String =
        (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (text, line, cause) in [
        (format!("{POD}---\nkind: [Pod\n").into_bytes(), "line ", "invalid YAML"),
        (format!("{POD}---\napiVersion: v1\nmetadata: {{}}\n").into_bytes(), "line 9", "no kind"),
        (format!("{POD}kind: [Service]\n").into_bytes(), "line 1", "one string"),
        (POD.replace("Pod", "pod").into_bytes(), "line 1", "how a kind is spelt"),
        (b"{\"kind\": \"Pod\",\n \"spec\": {]}".to_vec(), "line 2", "invalid JSON"),
        (b"kind: Pod\nnote: caf\xe9\n".to_vec(), "line 2", "UTF-8"),
        (format!("a0: &a0 x\n{bomb}").into_bytes(), "line ", "aliases"),
    ] {
        assert_contains!(check(text).run().exits(2).stderr, "in.yaml", line, cause);
    }
}

#[test]
fn a_list_of_policies_is_used_and_an_empty_one_is_no_pass() {
    let with = |items: Value| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        Tollgate::new("check").arg("-p").file("list.json", list).file("pod.yaml", POD).run()
    };
    with(json!([Policy::no_privileged().0])).exits(1);
    assert_contains!(with(json!([])).exits(2).stderr, "no Policy");
}

#[test]
fn sarif_has_the_file_and_the_line() {
    let sarif = check(format!("# one\n---\n{POD}")).flag("-o", "sarif").run().exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        [
            &sarif["version"],
            &result["ruleId"],
            &place["artifactLocation"]["uri"],
            &place["region"]["startLine"]
        ],
        [&json!("2.1.0"), &json!("no-privileged"), &json!("in.yaml"), &json!(3)]
    );
}

#[test]
fn flags_and_definitions_shape_the_request() {
    let policy = Policy::denying("geese", "no")
        .with("rules", json!([rule("DELETE", "zoo.example", "geese")]))
        .with("namespaces", json!(["farm"]))
        .with("exceptions", json!([{"users": ["keeper"], "reason": "theirs"}]));
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "geese.zoo.example"},
        "spec": {"group": "zoo.example", "scope": "Namespaced", "names": {"kind": "Goose", "plural": "geese"}},
    });
    let goose = json!({"apiVersion": "zoo.example/v1", "kind": "Goose", "metadata": {"name": "a"}});
    let check = |operation, namespace, user| {
        let check = cli::check(std::slice::from_ref(&policy))
            .file("in.json", format!("{goose}{definition}"));
        check
            .flag("--operation", operation)
            .flag("--namespace", namespace)
            .flag("--user", user)
            .run()
    };
    assert_contains!(check("DELETE", "farm", "guest").exits(1).stdout, "1 matched no policy");
    assert_contains!(check("CREATE", "farm", "guest").exits(0).stdout, "2 matched no policy");
    check("DELETE", "town", "guest").exits(0);
    check("DELETE", "farm", "keeper").exits(0);
}
