//! Users' text stays text for terminals, CI systems, XML and SARIF.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, yaml};
use tollgate_tests::folder::Folder;
use tollgate_tests::process::Output;
use tollgate_tests::server::Server;

use super::planted::review_of;
use super::{lines, recording_of};

const HOSTILE: &str = "a\nFORGED\n  ::notice::b\r::error::c ##[error]d ##vso[task.e]\
    \u{1b}[2J\u{9b}2J\u{7f}\u{85}FORGED\u{2028}FORGED\u{202e}\u{fffe}\u{ffff}[f](g) {0} \\[h](i)";

#[track_caller]
fn assert_inert(text: &str) {
    assert_contains!(text, "notice");
    for line in text.split('\n') {
        let is_raw = |it: char| it.is_control() || "\u{2028}\u{202e}\u{fffe}\u{ffff}".contains(it);
        let forges = ["FORGED", "::"].iter().any(|start| line.trim_start().starts_with(start));
        let commands = line.contains("##[") || line.contains("##vso[");
        assert!(!line.contains(is_raw) && !forges && !commands, "{line:?}");
    }
}

#[track_caller]
fn assert_inert_output(output: &Output) {
    assert_inert(&format!("{}\n{}", output.stdout, output.stderr));
}

fn object(text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": text}, "data": {"a": text}})
}

fn policies() -> [Policy; 4] {
    let patch = json!([{"op": "add", "path": "/data/b", "value": HOSTILE}]);
    [
        Policy::denying("deny", HOSTILE),
        Policy::denying("audit", HOSTILE).with("mode", "audit"),
        Policy::validator("warn", json!({"warnings": [HOSTILE], "act": {"log": HOSTILE}})),
        Policy::patching("patch", patch),
    ]
}

/// In JSON, since YAML takes some of those characters only as escapes.
fn source(policies: &[Policy]) -> String {
    let complete = policies.iter().map(|policy| policy.clone().for_everything().0);
    lines(&complete.collect::<Vec<_>>())
}

fn command(name: &str, policies: &[Policy]) -> Tollgate {
    Tollgate::new(name).arg("-p").file("policies.json", source(policies))
}

#[test]
fn check_prints_text_as_text_in_every_format() {
    let check = |format| {
        let check =
            command("check", &policies()).file("a\n::notice::.json", object(HOSTILE).to_string());
        check.flag("-o", format)
    };
    assert_inert_output(&check("text").run().exits(1));
    assert_inert_output(&check("text").arg("--explain").run().exits(1));

    let output = check("json").run().exits(1);
    assert_inert_output(&output);
    assert_eq!(output.json()["results"][0]["object"]["data"]["b"], HOSTILE);

    let output = check("sarif").run().exits(1);
    assert_inert_output(&output);
    let message = &output.json()["runs"][0]["results"][0]["message"]["text"];
    assert_contains!(message.as_str().unwrap(), r"\[f\](g) {{0}} \\\[h\](i)");
}

#[test]
fn yaml_escapes_such_text_and_still_reads_back() {
    let objects = [object(HOSTILE), object("a\n::notice::b\n"), object("plain")];
    let check = |format, input: &str| {
        let check = cli::check(&[Policy::validator("allow", json!({}))]).flag("-o", format);
        check.arg("-").run_with_input(input).exits(0)
    };
    let output = check("yaml", &lines(&objects));
    assert_inert_output(&output);
    assert_contains!(output.stdout, "name: plain");
    let results = check("json", &output.stdout).json();
    let read: Vec<_> =
        results["results"].as_array().unwrap().iter().map(|it| it["object"].clone()).collect();
    assert_eq!(read, objects);
}

#[test]
fn errors_and_warnings_quote_text_as_text() {
    let missing = cli::check(&[Policy::no_privileged()]).arg(HOSTILE);
    assert_inert_output(&missing.run().exits(2));
    let refused = Policy::validator("refused", json!({"onConfigure": {"fail": HOSTILE}}));
    assert_inert_output(
        &command("check", &[refused]).file("a.json", object("a").to_string()).run().exits(2),
    );

    let sources = Folder::default();
    sources.write("policy.yaml", yaml(&[Policy::no_privileged()]));
    sources
        .write("other.json", json!({"apiVersion": "example.com/v1", "kind": HOSTILE}).to_string());
    let check = Tollgate::new("check").flag("-p", sources.path());
    assert_inert_output(&check.file("a.json", object("a").to_string()).run().exits(0));
}

#[test]
fn test_prints_text_as_text_and_its_junit_file_stays_xml() {
    let case = |expect| json!({"name": HOSTILE, "object": object(HOSTILE), "expect": expect});
    let suite = |name, case| {
        let spec = json!({"policies": [name], "cases": [case]});
        json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": name}, "spec": spec})
    };
    let suites = [
        suite("deny", case(json!({"allowed": true}))),
        suite("patch", case(json!({"object": object("a\n::notice::b\n")}))),
    ];
    let folder = Folder::default();
    folder.write("policies.json", source(&policies()));
    folder.write("a\n::notice::.json", lines(&suites));
    let junit = folder.join("junit.xml");
    let output = Tollgate::new("test").arg(folder.path()).flag("--junit", &junit).run().exits(1);
    assert_inert_output(&output);
    assert_contains!(output.stdout, "0 passed, 2 failed");
    assert_inert(&fs::read_to_string(junit).unwrap());
}

#[test]
fn the_log_and_a_replay_of_its_requests_keep_text_as_text() {
    let review = review_of(object(HOSTILE)).with("userInfo/username", HOSTILE);
    for format in ["text", "json"] {
        let serve =
            cli::serve().file("policies.json", source(&policies())).flag("--log-format", format);
        let mut server = Server::start_probed(serve.flag("--record", "recording"));
        server.admit("/validate/deny", &review);
        server.admit("/validate/warn", &review);
        assert_inert(&server.stop());

        let replay = command("replay", &[Policy::denying("warn", HOSTILE)])
            .file("requests.jsonl", recording_of(&server));
        assert_inert_output(&replay.flag("-o", format).run().exits(1));
    }
}
