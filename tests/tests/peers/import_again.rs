//! What `import` does to a directory that it has written to before, and what `--mode` and a policy's
//! annotations become.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, documents::rule, folder::Folder, kyverno, process::Output,
};

use crate::import::{file_of, import, names, resource, written};

/// A remote module is not fetched, which makes these the quickest policies to import.
fn policy(name: &str) -> Value {
    let spec =
        json!({"module": "registry.example.com/p:v1", "rules": [rule("CREATE", "", "pods")]});
    resource("ClusterAdmissionPolicy", name, spec)
}

fn monitoring(name: &str) -> Value {
    let mut policy = policy(name);
    policy["spec"]["mode"] = "monitor".into();
    policy
}

#[derive(Default)]
struct Project {
    source: Folder,
    out: Folder,
}

impl Project {
    fn write(&self, file: &str, policies: &[&str]) {
        self.source.write(file, file_of(&Vec::from_iter(policies.iter().map(|it| policy(it)))));
    }

    /// The empty path is the whole source.
    fn importing(&self, path: &str) -> Tollgate {
        Tollgate::new("import").arg(self.source.join(path)).flag("-o", self.out.path())
    }

    fn import(&self) -> Output {
        self.importing("").run()
    }
}

#[test]
fn the_file_of_a_policy_that_is_gone_is_removed_and_no_file_of_the_users() {
    let project = Project::default();
    project.write("one.yaml", &["kept", "gone", "edited", "renamed"]);
    project.write("deep/two.yaml", &["gone-with-its-file"]);
    project.import().exits(0);
    let out = &project.out;
    out.write("edited.yaml", written(out, "edited") + "  mode: warn\n");
    out.write("copy.yaml", written(out, "gone"));
    fs::rename(out.join("renamed.yaml"), out.join("moved.yaml")).unwrap();
    out.write("mine.yaml", "kind: Policy\n");

    project.write("one.yaml", &["kept"]);
    fs::remove_dir_all(project.source.join("deep")).unwrap();
    let output = project.importing("").arg("--force").run().exits(0);
    assert_contains!(output.stdout, "gone.yaml", "gone-with-its-file.yaml", "1 imported");
    assert_contains!(output.stderr, "edited.yaml is gone, and the file is kept");
    assert_eq!(names(out), ["copy.yaml", "edited.yaml", "kept.yaml", "mine.yaml", "moved.yaml"]);
}

#[test]
fn nothing_is_removed_by_an_import_that_fails_or_reads_only_part() {
    let project = Project::default();
    project.write("a.yaml", &["a", "gone"]);
    project.write("b.yaml", &["b"]);
    project.import().exits(0);
    let assert_all_stay = || assert_eq!(names(&project.out), ["a.yaml", "b.yaml", "gone.yaml"]);

    project.write("a.yaml", &["a"]);
    project.importing("b.yaml").run().exits(0);
    assert_all_stay();
    let piping = Tollgate::new("import").arg("-").flag("-o", project.out.path());
    piping.run_with_input(file_of(&[policy("a")])).exits(0);
    assert_all_stay();
    project.source.write("broken.yaml", "a: [");
    project.import().exits(2);
    assert_all_stay();
    project
        .source
        .write("broken.yaml", file_of(&[resource("ClusterAdmissionPolicy", "c", json!({}))]));
    assert_contains!(project.import().exits(1).stderr, "gone.yaml was not imported again");
    assert_all_stay();

    project.source.remove("broken.yaml");
    project.source.write("b.yaml", "");
    project.import().exits(0);
    assert_eq!(names(&project.out), ["a.yaml", "b.yaml"]);
}

#[test]
fn a_file_is_replaced_unasked_only_from_the_place_that_it_came_from() {
    let project = Project::default();
    project.write("a.yaml", &["p"]);
    project.import().exits(0);
    project.source.write("a.yaml", file_of(&[monitoring("p")]));
    project.import().exits(0);
    assert_contains!(written(&project.out, "p"), "mode: audit");

    let other = Tollgate::new("import").file("a.yaml", file_of(&[policy("p")]));
    assert_contains!(other.flag("-o", project.out.path()).run().exits(2).stderr, "--force");

    // The policy might now lack an exception that the earlier file has.
    let misspelt =
        json!({"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "spec": {"mach": {}}});
    project.source.write("a.yaml", file_of(&[policy("p"), misspelt]));
    assert_contains!(
        project.import().exits(2).stderr,
        "PolicyException is not imported",
        "--force"
    );
    assert_contains!(written(&project.out, "p"), "mode: audit");
}

#[test]
fn a_project_can_move_and_may_hold_what_an_earlier_release_wrote() {
    let top = Folder::default();
    let import = |project: &str| {
        let project = top.join(project);
        Tollgate::new("import").arg(project.join("in")).flag("-o", project.join("out")).run()
    };
    top.write("old/in/all.yaml", file_of(&[policy("a"), policy("b")]));
    import("old").exits(0);
    let stamped = fs::read_to_string(top.join("old/out/b.yaml")).unwrap();
    let bare: String = stamped.split_inclusive('\n').filter(|it| !it.starts_with('#')).collect();
    top.write("old/out/b.yaml", bare);
    import("old").exits(0);
    assert_eq!(fs::read_to_string(top.join("old/out/b.yaml")).unwrap(), stamped);

    top.write("old/out/b.yaml", stamped.replace('\n', "\r\n"));
    fs::rename(top.join("old"), top.join("new")).unwrap();
    top.write("new/in/all.yaml", file_of(&[policy("a")]));
    import("new").exits(0);
    assert!(top.join("new/out/a.yaml").exists() && !top.join("new/out/b.yaml").exists());
}

#[test]
fn the_name_of_a_source_stays_within_the_comment() {
    let project = Project::default();
    project.write("a\nkind: x\u{85}b: [\u{2028}.yaml", &["p"]);
    project.import().exits(0);
    let text = written(&project.out, "p");
    let mut lines = text.split(['\n', '\u{85}', '\u{2028}']);
    assert_eq!(lines.find(|line| !line.starts_with('#')), Some("apiVersion: tollgate.dev/v1"));
}

#[test]
fn the_mode_is_a_ceiling() {
    let project = Project::default();
    project.source.write("all.yaml", file_of(&[policy("strong"), monitoring("weak")]));
    for (mode, of_the_strong) in
        [("audit", Some("audit")), ("warn", Some("warn")), ("enforce", None)]
    {
        project.importing("").flag("--mode", mode).run().exits(0);
        let mode_of = |name| {
            let document: Value = serde_saphyr::from_str(&written(&project.out, name)).unwrap();
            document["spec"]["mode"].clone()
        };
        assert_eq!(mode_of("strong"), json!(of_the_strong));
        assert_eq!(mode_of("weak"), "audit");
    }
}

#[test]
fn severity_and_category_are_kept() {
    let annotated = |mut policy: Value, prefix: &str| {
        policy["metadata"]["annotations"] =
            json!({format!("{prefix}severity"): "high", format!("{prefix}category"): "Pods"});
        policy
    };
    let (output, out) = import(&[
        annotated(policy("kubewardens"), "io.kubewarden.policy."),
        annotated(kyverno::no_privileged("kyvernos"), "policies.kyverno.io/"),
    ]);
    output.exits(0);
    for name in ["kubewardens", "kyvernos"] {
        assert_contains!(written(&out, name), "severity: high", "category: Pods");
    }
}
