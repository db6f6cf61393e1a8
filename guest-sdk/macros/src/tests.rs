use serde_json::json;

use crate::expand::glue;
use crate::options::Options;

const VALIDATOR: &str = "fn f(request: &Request) -> Result<Verdict> {}";

/// The message of the error, and the source text that it points at.
fn refusal(options: &str, function: &str) -> (String, String) {
    let error = glue(options.parse().unwrap(), function.parse().unwrap()).unwrap_err();
    (error.to_string(), error.span().source_text().unwrap_or_default())
}

#[test]
fn a_bad_option_is_reported_at_its_token() {
    for (options, message, token) in [
        ("", "name the phase", ""),
        ("validate, mutate", "only one phase", "mutate"),
        ("validate, rules", "expected validate", "rules"),
        ("convert, reads = []", "the whole object", "reads"),
        ("convert, workloads", "no rules", "workloads"),
        (r#"validate, reads = ["spec"]"#, "JSON Pointer", r#""spec""#),
        (r#"validate, reads = ["/a~b"]"#, "~0", r#""/a~b""#),
        (r#"validate, reads_pod = ["/spec/volumes/0"]"#, "index", r#""/spec/volumes/0""#),
        ("validate, rule(operations = [CREATE, PATCH])", "one of CREATE", "PATCH"),
        ("validate, rule(operations = [CREATE])", "needs `groups", "rule"),
        ("validate, rule(kinds = [])", "expected groups", "kinds"),
        ("validate, check = sane", "takes no", "sane"),
        ("validate, prepare = make", "takes no", "make"),
        ("validate, prepare = make, check = sane", "in the `prepare` function", "sane"),
        (r#"validate, settings_schema = "absent.json""#, "absent.json: ", r#""absent.json""#),
    ] {
        let (said, at) = refusal(options, VALIDATOR);
        assert!(said.contains(message), "{options}: {said}");
        assert_eq!(at, token, "{options}");
    }
}

#[test]
fn a_bad_signature_is_reported_at_its_token() {
    for (phase, function, token) in [
        ("validate", "async fn f(r: &Request) -> R {}", "async"),
        ("validate", "fn f<T>(r: &Request) -> R {}", "T"),
        ("validate", "fn f() -> R {}", "()"),
        ("validate", "fn f(r: &Request) {}", "f"),
        ("validate", "fn f(&self) -> R {}", "&self"),
        ("validate", "fn f(r: &mut Request) -> R {}", "&mut Request"),
        ("validate", "fn f(r: &Request, s: Settings) -> R {}", "Settings"),
        ("validate", "fn f(r: &Request, s: &S, more: u8) -> R {}", "more: u8"),
        ("mutate", "fn f(r: &Request) -> R {}", "&Request"),
        ("convert", "fn f(o: Value) -> R {}", "(o: Value)"),
    ] {
        assert_eq!(refusal(phase, function).1, token, "{function}");
    }
}

#[test]
fn metadata_holds_rules_and_reads() {
    let options = r#"validate, reads = ["/a"], reads_pod = ["/b"], reads_containers = ["/c"],
        rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [DELETE],
             scope = Namespaced)"#;
    let metadata = Options::parse(options.parse().unwrap()).unwrap().metadata(false);
    assert_eq!(metadata["metadataVersion"], 1);
    assert_eq!(
        metadata["rules"],
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                "operations": ["DELETE"], "scope": "Namespaced"}])
    );
    let reads = metadata["reads"].as_array().unwrap();
    assert_eq!(reads.len(), 1 + 3 + 9);
    for pointer in
        ["/a", "/spec/template/b", "/spec/jobTemplate/spec/template/spec/initContainers/c"]
    {
        assert!(reads.contains(&json!(pointer)), "{pointer}");
    }
}

#[test]
fn workload_rules_register_for_debug_containers() {
    let metadata = Options::parse("validate, workloads".parse().unwrap()).unwrap().metadata(false);
    let core = &metadata["rules"][0];
    assert!(core["resources"].as_array().unwrap().contains(&json!("pods/ephemeralcontainers")));
    assert!(core["operations"].as_array().unwrap().contains(&json!("UPDATE")));
    assert!(metadata.get("reads").is_none());
}

#[test]
fn workload_rules_register_for_a_resize_unless_the_policy_cannot_see_one() {
    for (reads, is_registered) in [
        ("", true),
        (r#"reads = ["/spec"]"#, true),
        (r#"reads_pod = ["/spec/resources/limits"]"#, true),
        (r#"reads_pod = ["/spec/initContainers"]"#, true),
        (r#"reads_containers = ["/name", "/resources/limits/memory"]"#, true),
        (r#"reads_containers = ["/image"], reads_pod = ["/spec/volumes"]"#, false),
    ] {
        let options = Options::parse(format!("validate, workloads, {reads}").parse().unwrap());
        let core = options.unwrap().metadata(false)["rules"][0].to_string();
        assert_eq!(core.contains("pods/resize"), is_registered, "{reads}");
    }
}
