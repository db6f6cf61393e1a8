//! A guest's stack and log, in `test`, in `check` and in a server's log.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, yaml},
    folder::Folder,
    paths,
    review::Review,
    server::Server,
};

const SOURCE: &str = "tests/guests/crashing/src/lib.rs";
const PASSWORD: &str = "hunter2-correct-horse";

fn crashing() -> Policy {
    Policy::guest("crashing", "crashing").for_everything().with("limits", json!({"timeout": "1s"}))
}

fn pod(name: &str) -> Value {
    let env = json!([{"name": "PASSWORD", "value": PASSWORD}]);
    let spec = json!({"containers": [{"name": "web", "image": "web", "env": env}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// The number of the guest's line that ends in this comment.
fn line(comment: &str) -> usize {
    let source = fs::read_to_string(paths::root(SOURCE)).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap()
}

/// `tollgate test` with a case for each name, which expects the pod of that name to be allowed.
fn test(policy: Policy, names: &[&str]) -> Tollgate {
    let case =
        |name: &&str| json!({"name": name, "object": pod(name), "expect": {"allowed": true}});
    let spec =
        json!({"policies": [policy.name()], "cases": Vec::from_iter(names.iter().map(case))});
    let suite = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "suite"}, "spec": spec});
    let test = Tollgate::new("test");
    test.work.write("policy.yaml", yaml(&[policy]));
    test.work.write("tests.yaml", suite.to_string());
    test
}

/// The stack under each of these cases, which all fail.
fn stacks<const N: usize>(policy: Policy, names: [&str; N]) -> [Vec<Value>; N] {
    let results = test(policy, &names).flag("-o", "json").run().exits(1).json();
    std::array::from_fn(|index| {
        let result = &results["results"][index];
        assert_eq!((&result["case"], &result["result"]), (&names[index].into(), &"failed".into()));
        result["guests"][0]["stack"].as_array().unwrap_or_else(|| panic!("{result}")).clone()
    })
}

/// The functions and lines of the frames in the guest's own file.
fn own(stack: &[Value]) -> Vec<(&str, usize)> {
    let is_own = |frame: &&Value| frame["file"].as_str().is_some_and(|it| it.ends_with(SOURCE));
    let frames = stack.iter().filter(is_own).map(|frame| {
        let function = frame["function"].as_str().unwrap();
        (function.rsplit("::").next().unwrap(), frame["line"].as_u64().unwrap_or(0) as usize)
    });
    frames.collect()
}

#[test]
fn each_crash_has_its_functions_files_and_lines() {
    let names = ["panic", "index", "allocate", "recurse", "spin"];
    let [panic, index, allocate, recurse, spin] = stacks(crashing(), names);
    let caller = |comment| ("crashing", line(comment));
    assert_eq!(own(&panic)[..2], [("inlined", line("panics")), caller("calls inlined")]);
    assert_eq!(own(&index)[..2], [("index", line("indexes")), caller("calls index")]);
    assert_eq!(own(&allocate)[..2], [("allocate", line("allocates")), caller("calls allocate")]);
    assert_eq!(own(&recurse).last(), Some(&("recurse", line("recurses"))));
    assert!(recurse.len() <= 3, "{recurse:?}");
    assert_eq!((own(&spin)[0].0, own(&spin)[1]), ("work", caller("calls work")));
    // The machinery of a panic is left out, but for the one frame that the guest calls.
    assert_eq!(panic[1]["line"], line("panics"), "{panic:?}");
}

#[test]
fn a_guests_own_account_stands_for_its_interpreters_frames() {
    let [thrown, looping] = stacks(crashing(), ["throw", "interpret"]);
    let main = json!({"function": "main", "file": "policy.script", "line": 3});
    assert_eq!(thrown[1..], *std::slice::from_ref(&main));
    let innermost = json!({"function": "looping", "file": "policy.script", "line": 12});
    assert_eq!(looping, [innermost, main]);
}

#[test]
fn a_failed_case_has_its_own_log_and_stack_as_redacted_text() {
    let reports = Folder::default();
    let test = test(crashing(), &["good", "panic", "throw"]);
    let output = test.flag("--junit", reports.join("junit.xml")).run().exits(1);
    let junit = fs::read_to_string(reports.join("junit.xml")).unwrap();
    for report in [&output.stdout, &junit] {
        let (panicked, thrown) = report.split_once("info: judging throw").unwrap();
        let place = format!("{SOURCE}:{})", line("panics"));
        assert_contains!(panicked, "info: judging panic", "no way out", "REDACTED", &place);
        assert_contains!(panicked, r"| ::notice::\u{1b}[2J");
        assert_contains!(thrown, "error: TypeError", "at main (policy.script:3)");
        assert!(!report.contains(PASSWORD) && !report.contains("judging good"), "{report}");
    }
    assert_contains!(output.stderr, "judging good");
    assert!(!output.stderr.contains("judging panic"), "{}", output.stderr);
}

#[test]
fn check_shows_the_stack_under_the_object_whatever_the_mode() {
    let input = format!("{}\n{}", pod("good"), pod("index"));
    let check = || cli::check(&[crashing().with("mode", "audit")]).file("pods.json", &input);
    let text = check().run().exits(0).stdout;
    let (good, failed) = text.split_once("default/index").unwrap();
    assert!(!good.contains("stack of"), "{text}");
    assert_contains!(failed, "index out of bounds", &format!("lib.rs:{})", line("indexes")));

    let results = &check().flag("-o", "json").run().exits(0).json()["results"];
    assert!(results[0]["guests"].is_null());
    let stack = results[1]["guests"][0]["stack"].as_array().unwrap();
    assert_eq!(own(stack)[0], ("index", line("indexes")));
}

#[test]
fn a_server_logs_each_crash_once_and_tells_its_caller_nothing_of_it() {
    let mut server = Server::with(&[crashing().with("limits", json!({"timeout": "200ms"}))]);
    for name in ["panic", "index", "throw", "spin"].repeat(3) {
        let answer = server.admit("/validate/crashing", &Review::pod().with("object", pod(name)));
        let message = &answer.message;
        assert_contains!(message, "policy crashing failed");
        for word in ["lib.rs", "policy.script", "no way out", "bounds", "TypeError"] {
            assert!(!message.contains(word), "{message}");
        }
    }
    let log = server.stop();
    assert!(!log.contains(PASSWORD), "{log}");
    let stacks = server.logged("guest stack");
    let causes: Vec<_> = stacks.iter().map(|record| record["cause"].as_str().unwrap()).collect();
    assert_eq!(causes, ["trap", "trap", "trap", "deadline"]);
    assert_contains!(stacks[0]["stack"].as_str().unwrap(), &format!("lib.rs:{})", line("panics")));
    for words in ["no way out", "index out of bounds", "TypeError"] {
        assert_eq!(log.matches(words).count(), 1, "{words}");
    }
    assert_eq!(log.matches("judging panic").count(), 3);
    assert_eq!(server.logged("fault").len(), 12);
}

#[test]
fn a_server_keeps_no_word_of_a_guest_that_crashes_on_a_secret() {
    let mut server = Server::with(&[crashing()]);
    for name in ["panic", "throw"] {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "spec": "encoded"});
        let review = Review::pod()
            .with("kind/kind", "Secret")
            .with("resource/resource", "secrets")
            .with("object", secret);
        assert!(!server.admit("/validate/crashing", &review).allowed);
    }
    let log = server.stop();
    assert!(!log.contains("encoded") && !log.contains("policy.script"), "{log}");
    assert_contains!(log, "withheld", &format!("lib.rs:{})", line("panics")));
}

#[test]
fn a_stripped_module_has_its_panic_and_no_frames() {
    let output = test(Policy::guest("stripped", "panicking"), &["web"]).run().exits(1);
    assert_contains!(output.stdout, "error: panicked at", "no way → out");
    assert!(!output.stdout.contains("stack of"), "{}", output.stdout);
}

#[test]
fn a_timeout_in_rego_shows_the_users_rules_and_lines() {
    let source = "package slow

violation contains {\"msg\": \"found\"} if found(input.review.object.metadata.name)

found(name) if {
  all := numbers.range(1, 2000)
  some a in all
  some b in all
  some c in all
  a + b + c == -1 * count(name)
}";
    let policy = Policy::new("slow", "std:rego").with("settings", json!({"source": source}));
    let [stack] = stacks(policy.for_everything(), ["web"]);
    let frame = |function, line| json!({"function": function, "file": "source", "line": line});
    assert_eq!(stack, [frame("data.slow.found", 5), frame("data.slow.violation", 3)]);
}

#[test]
fn a_timeout_in_kyverno_names_the_rule() {
    let list = json!([{"name": "all", "variable": {"value": vec![1; 1000]}}]);
    let deny = json!({"conditions": {"all": [{"key": "{{ length(all[?@ > `1`]) }}", "operator": "Equals", "value": 1}]}});
    let each = json!([{"list": "all", "foreach": [{"list": "all", "deny": deny}]}]);
    let rule = json!({"name": "endless", "match": {"resources": {"kinds": ["Pod"]}}, "context": list, "validate": {"foreach": each}});
    let policy = Policy::new("slow", "std:kyverno").with("settings", json!({"rules": [rule]}));
    let [stack] = stacks(policy.for_everything(), ["web"]);
    assert_eq!(stack, [json!({"function": "rule endless", "file": null, "line": null})]);
}
