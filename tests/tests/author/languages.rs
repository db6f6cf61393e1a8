//! The suite in `tests/languages` holds every SDK to the same behaviour.

use std::collections::HashSet;
use std::fs;
use std::time::SystemTime;

use serde_json::json;
use tollgate_tests::{
    answer::Answer,
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule},
    folder::Folder,
    paths, projects,
    review::Review,
    server::Server,
    tools,
};

const ROLES: [&str; 3] = ["validator", "mutator", "converter"];

/// How a language's mutators edit an object.
enum Edits {
    /// Through a type that may lack fields, so that two items of a list can look the same.
    Typed,
    /// As the objects that were parsed, each of which is known by its reference.
    InPlace,
}

/// The suite's documents, beside one language's modules.
struct Suite(Folder);

impl Suite {
    fn new(module_of: impl Fn(&str) -> Vec<u8>) -> Self {
        let folder = Folder::default();
        for entry in fs::read_dir(paths::root("tests/languages/suite")).unwrap() {
            let entry = entry.unwrap();
            folder.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
        for role in ROLES {
            folder.write(&format!("{role}.wasm"), module_of(role));
        }
        Self(folder)
    }

    fn assert_passes(&self) {
        let passed = projects::test(self.0.path()).exits(0);
        assert_contains!(passed.stdout, "32 passed");
    }

    /// Returns the report, for what only some languages show.
    fn assert_reports_faults(&self, edits: Edits) -> String {
        self.0.write("faults.yaml", fs::read(paths::root("tests/languages/faults.yaml")).unwrap());
        let report = Tollgate::new("test").arg(self.0.path()).run().exits(1).stdout;
        assert_contains!(
            report,
            "the widget asked for an error",
            "the widget asked for a panic",
            "about to panic"
        );
        let expected: &[&str] = match edits {
            Edits::Typed => &["4 failed", "cannot tell which item of /spec/steps"],
            Edits::InPlace => &["3 failed"],
        };
        for text in expected {
            assert_contains!(report, text);
        }
        report
    }

    /// The validator alone, with grants that need no cluster to be asked.
    fn validator(&self) -> Policy {
        Policy::new("p", self.0.join("validator.wasm").to_str().unwrap())
            .with("rules", json!([rule("CREATE", "", "pods")]))
            .with("settings", json!({"limit": 1}))
            .with(
                "capabilities",
                json!({"authorizer": true, "registries": ["registry.example.com"], "urls": ["https://stock.example.com/*"]}),
            )
    }

    /// Checks what a PolicyTest cannot see of an answer.
    fn assert_serves(&self) -> Server {
        let server = Server::start_probed(cli::serve().policies(&[self.validator()]));
        let annotated = act(&server, "annotate");
        assert_eq!(annotated.code, Some(422));
        assert_eq!(annotated.warnings, ["one", "two"]);
        assert!(annotated.annotations.values().any(|value| value == "value"), "{annotated:?}");
        // What a panic says may be private, so the caller is told none of it.
        let panicked = act(&server, "panic");
        assert!(!panicked.allowed && !panicked.message.contains("asked"), "{panicked:?}");
        server
    }

    fn assert_refuses_a_misspelt_setting(&self) {
        let misspelt = self.validator().with("settings", json!({"limit": 1, "limti": 2}));
        let check = cli::check(&[misspelt]).arg(Review::path("pod-create-small"));
        assert_contains!(check.run().exits(2).stderr, "limti");
    }
}

fn act(server: &Server, action: &str) -> Answer {
    server.admit("/validate/p", &Review::pod().with("object/spec/action", action))
}

/// A runtime that was started once must not give two requests the same time or random values.
fn assert_draws_afresh(server: &Server) {
    const REQUESTS: usize = 5;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let mut drawn = HashSet::new();
    for _ in 0..REQUESTS {
        let before = now();
        let warnings = act(server, "draw").warnings;
        let (time, values) = warnings.split_first().unwrap();
        assert!((before..=now()).contains(&time.parse().unwrap()), "{warnings:?}");
        assert!(!values.is_empty());
        for value in values {
            assert!(drawn.insert(value.clone()), "{value} was drawn twice");
        }
    }
}

/// `FILE:LINE` of the one line of a source file that has this text.
fn place(file: &str, text: &str) -> String {
    let source = fs::read_to_string(paths::root("tests/languages").join(file)).unwrap();
    let line = source.lines().position(|line| line.contains(text)).unwrap() + 1;
    format!("{}:{line}", file.rsplit('/').next().unwrap())
}

#[test]
fn rust_passes_the_suite() {
    let suite = Suite::new(|role| fs::read(paths::guest(&format!("suite-{role}"))).unwrap());
    suite.assert_passes();
    suite.assert_reports_faults(Edits::Typed);
    suite.assert_serves();
    suite.assert_refuses_a_misspelt_setting();
}

#[test]
fn go_passes_the_suite() {
    if tools::skip_without(&["go"]) {
        return;
    }
    let module = projects::build(&paths::root("tests/languages/go"));
    let suite = Suite::new(|_| module.clone());
    suite.assert_passes();
    suite.assert_refuses_a_misspelt_setting();
    assert_draws_afresh(&suite.assert_serves());

    let at = |text| place("go/validate.go", text);
    assert_contains!(
        suite.assert_reports_faults(Edits::Typed),
        "main.explode",
        &at("panic(\"the widget"),
        &at("\t\texplode()"),
        "main.spin",
        &at("\t\tspin()")
    );
    suite.0.write("faults.yaml", fs::read(paths::root("tests/languages/go/faults.yaml")).unwrap());
    let report = Tollgate::new("test").arg(suite.0.path()).run().exits(1).stdout;
    assert_contains!(report, "2 failed", &at("\t\tchurn()"), &at("time.Sleep("));
    assert_eq!(report.matches(&at("return act(request)")).count(), 2, "{report}");
}

#[test]
fn typescript_passes_the_suite() {
    if projects::skip_without_node() {
        return;
    }
    let suite =
        Suite::new(|role| projects::build(&paths::root("tests/languages/typescript").join(role)));
    suite.assert_passes();
    suite.assert_refuses_a_misspelt_setting();
    assert_draws_afresh(&suite.assert_serves());

    let at = |text| place("typescript/validator/policy.ts", text);
    assert_contains!(
        suite.assert_reports_faults(Edits::InPlace),
        "explode",
        &at("throw new TypeError("),
        &at("return explode()"),
        &at("for (;;)"),
        &at("return spin()")
    );
}
