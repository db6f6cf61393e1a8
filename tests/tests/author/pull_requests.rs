//! `check` on charts and kustomizations, its output for CI systems, and the GitHub Action.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::folder::Folder;
use tollgate_tests::process::{self, Output};
use tollgate_tests::{assert_contains, paths, tools};

const TEMPLATE: &str = "\
{{- if .Values.first }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-first
{{- end }}
---
# The second.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-second
data:
  stage: {{ .Values.stage }}
---
{{ include \"account\" . }}
";

const CHART: [(&str, &str); 8] = [
    (
        "Chart.yaml",
        "apiVersion: v2\nname: web\nversion: 1.0.0\ndependencies:\n  - name: cache\n    version: 1.0.0\n  \
         - name: cache\n    version: 1.0.0\n    alias: other\n",
    ),
    ("values.yaml", "first: true\nstage: test\n"),
    ("templates/all.yaml", TEMPLATE),
    (
        "templates/_helpers.tpl",
        "{{- define \"account\" -}}\napiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: in-{{ .Release.Namespace }}\n{{- end }}\n",
    ),
    ("crds/two.yaml", TWO_MAPS),
    ("charts/cache/Chart.yaml", "apiVersion: v2\nname: cache\nversion: 1.0.0\n"),
    (
        "charts/cache/templates/map.yaml",
        "\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\n",
    ),
    ("prod.yaml", "first: false\nstage: prod\n"),
];

const TWO_MAPS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\n---\n\
                        apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app-two}\n";

fn policy(name: &str, expression: &str, message: &str) -> Policy {
    let validations = json!([{"expression": expression, "message": message}]);
    let rules = json!([rule("CREATE", "", "configmaps")]);
    Policy::cel(name, "true")
        .with("settings", json!({"validations": validations}))
        .with("rules", rules)
}

fn not_prod() -> Policy {
    policy("not-prod", "object.?data.?stage.orValue('') != 'prod'", "not in prod")
}

fn search_path() -> OsString {
    let programs = [paths::binary(), tools::path("helm"), tools::path("kubectl")];
    let folders = programs.iter().map(|program| program.parent().unwrap().to_owned());
    let usual = env::var_os("PATH").unwrap();
    env::join_paths(folders.chain(env::split_paths(&usual))).unwrap()
}

fn lacks_tools() -> bool {
    tools::skip_without(&["helm", "kubectl"])
}

fn write(folder: &Folder, directory: &str, files: &[(&str, &str)]) {
    for (name, content) in files {
        folder.write(&format!("{directory}/{name}"), content);
    }
}

fn check_with(directory: &str, files: &[(&str, &str)]) -> Tollgate {
    let check = cli::check(&[not_prod()]).env("PATH", search_path());
    write(&check.work, directory, files);
    check
}

/// Each object's name, file and line.
fn places(output: &Output) -> Vec<String> {
    let place = |it: &Value| {
        format!("{} {}:{}", it["name"].as_str().unwrap(), it["file"].as_str().unwrap(), it["line"])
    };
    let mut places = Vec::from_iter(output.json()["results"].as_array().unwrap().iter().map(place));
    places.sort();
    places
}

#[test]
fn a_charts_objects_are_placed_in_their_templates() {
    if lacks_tools() {
        return;
    }
    let check = || check_with("deploy/site", &CHART).flag("-o", "json");
    let library = [("Chart.yaml", "apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library\n")];
    let all = check().arg("deploy");
    write(&all.work, "deploy/lib", &library);
    assert_eq!(
        places(&all.run().exits(0)),
        [
            "app deploy/site/crds/two.yaml:1",
            "app-two deploy/site/crds/two.yaml:5",
            "cache deploy/site/charts/cache/templates/map.yaml:2",
            "in-default deploy/site/templates/all.yaml:16",
            "other deploy/site/Chart.yaml:9",
            "release-name-first deploy/site/templates/all.yaml:2",
            "release-name-second deploy/site/templates/all.yaml:9",
        ]
    );
    let prod = || check().arg("deploy/site").flag("-f", "deploy/site/prod.yaml");
    let places =
        places(&prod().flag("--release", "r").flag("-n", "shop").run().exits(1)).join("\n");
    assert_contains!(places, "r-second deploy/site/templates/all.yaml:9", "in-shop ");
    prod().flag("--set", "stage=test").run().exits(0);
    prod().flag("--helm-arg", "--set-string=stage=test").run().exits(0);
}

#[test]
fn helms_comments_on_standard_input_lead_to_the_template() {
    let piped = "---\n# Source: web/templates/all.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: r-second\n\
                 data:\n  stage: test\n---\n# Source: gone/templates/a.yaml\napiVersion: v1\nkind: Secret\nmetadata: {name: gone}\n\
                 ---\n# Source: ../templates/a.yaml\napiVersion: v1\nkind: Secret\nmetadata: {name: plain}\n";
    for directory in ["web", "charts/web"] {
        let check = cli::check(&[not_prod()]).arg("-").flag("-o", "json");
        write(&check.work, directory, &CHART);
        let second = format!("r-second {directory}/templates/all.yaml:9");
        let expected = ["gone gone/templates/a.yaml:1", "plain -:16", &second];
        assert_eq!(places(&check.run_with_input(piped).exits(0)), expected);
    }
}

#[test]
fn overlays_are_checked_and_their_objects_placed_in_the_base() {
    if lacks_tools() {
        return;
    }
    let patch = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app-two}\ndata: {stage: prod}\n";
    let files = [
        ("base/maps.yaml", TWO_MAPS),
        (
            "base/kustomization.yaml",
            "resources: [maps.yaml]\nconfigMapGenerator:\n  - name: made\n    options: {disableNameSuffixHash: true}\n",
        ),
        (
            "part/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: patch.yaml}]\n",
        ),
        ("part/patch.yaml", patch),
        ("prod/kustomization.yml", "resources: [../base]\ncomponents: [../part]\nnamePrefix: p-\n"),
    ];
    let check = || check_with("deploy", &files).arg("deploy");
    let output = check().flag("-o", "json").run().exits(1);
    assert_eq!(
        places(&output),
        [
            "p-app deploy/base/maps.yaml:1",
            "p-app-two deploy/base/maps.yaml:5",
            "p-made deploy/base/kustomization.yaml:3"
        ]
    );
    assert!(!output.stdout.contains("annotations"), "{}", output.stdout);
    assert_contains!(
        check().arg("deploy/base").run().exits(1).stdout,
        "denied   ConfigMap default/p-app-two of deploy/prod deploy/base/maps.yaml:5",
        "allowed  ConfigMap default/app-two deploy/base/maps.yaml:5",
    );
}

#[test]
fn what_cannot_be_rendered_is_an_error_with_its_cause() {
    if lacks_tools() {
        return;
    }
    let error = |check: Tollgate| check.arg("deploy").run().exits(2).stderr;
    let broken = [CHART[0], CHART[5], ("templates/a.yaml", "{{ fail \"no image\" }}")];
    assert_contains!(error(check_with("deploy", &broken)), "deploy: helm failed", "no image");
    assert_contains!(error(check_with("deploy", &CHART).env("PATH", "")), "helm", "not on PATH");
    let plain = || check_with("deploy", &[("maps.yaml", TWO_MAPS)]);
    assert_contains!(error(plain().flag("--set", "a=b")), "no directory given has a Chart.yaml");
    let cycle = [
        ("a/kustomization.yaml", "resources: [../b]"),
        ("b/kustomization.yaml", "resources: [../a]"),
    ];
    let cyclic = plain();
    write(&cyclic.work, "deploy", &cycle);
    assert_contains!(error(cyclic), "kubectl failed", "cycle");
}

/// One object that is denied and warned of, one that passes, and one that no policy matches.
fn for_ci(format: &str, lines_above: usize) -> Output {
    let message = "100% wrong, <b>\n::notice::forged";
    let expression = "object.metadata.name != 'app'";
    let policies = [
        policy("strict", expression, "100% wrong, <b>").with("message", "ask us"),
        Policy::denying("soft", message)
            .with("mode", "warn")
            .with("rules", json!([rule("CREATE", "", "secrets")])),
    ];
    let others = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: key}\n---\n\
                  apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: any}\n";
    let check = cli::check(&policies).flag("-o", format);
    let root = check.work.path().to_owned();
    let file = check.work.write("a,b/all.yaml", "\n".repeat(lines_above) + TWO_MAPS + others);
    check.arg(file).env("GITHUB_WORKSPACE", &root).env("CI_PROJECT_DIR", &root).run().exits(1)
}

#[test]
fn github_gets_one_command_for_each_finding() {
    assert_eq!(
        Vec::from_iter(for_ci("github", 0).stdout.lines()),
        [
            "::error file=a%2Cb/all.yaml,line=1,title=strict::ConfigMap default/app: 100%25 wrong, <b> (ask us)",
            r"::warning file=a%2Cb/all.yaml,line=9,title=soft::Secret default/key: 100%25 wrong, <b>%0A:\:notice::forged",
        ]
    );
}

#[test]
fn gitlab_knows_a_finding_again_on_another_line() {
    let before = for_ci("gitlab", 0).json();
    let after = for_ci("gitlab", 2).json();
    assert_eq!(before.as_array().unwrap().len(), 2);
    assert_eq!(after[0]["location"], json!({"path": "a,b/all.yaml", "lines": {"begin": 3}}));
    assert_eq!([&after[0]["check_name"], &after[0]["severity"]], ["strict", "major"]);
    assert_eq!([&after[1]["check_name"], &after[1]["severity"]], ["soft", "minor"]);
    assert_eq!(before[0]["fingerprint"], after[0]["fingerprint"]);
    assert_ne!(after[0]["fingerprint"], after[1]["fingerprint"]);
}

#[test]
fn junit_has_a_case_for_each_object() {
    assert_contains!(
        for_ci("junit", 0).stdout,
        r#"tests="4""#,
        r#"failures="1""#,
        r#"<testcase name="ConfigMap default/app""#,
        "all.yaml:1: strict: 100% wrong, &lt;b&gt;",
        "<system-out>",
        "<skipped",
    );
}

/// Runs a step of action.yml as the runner would, in the working directory of `check`.
fn run_step(id: &str, inputs: &Value, check: &Tollgate, path: &OsStr) -> Output {
    let action = fs::read_to_string(paths::root("action.yml")).unwrap();
    let action: Value = serde_saphyr::from_str(&action).unwrap();
    let steps = action["runs"]["steps"].as_array().unwrap();
    let step = steps.iter().find(|step| step["id"] == id).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", step["run"].as_str().unwrap()])
        .current_dir(check.work.path());
    for (name, value) in step["env"].as_object().into_iter().flatten() {
        let input =
            value.as_str().unwrap().trim_start_matches("${{ inputs.").trim_end_matches(" }}");
        assert!(action["inputs"][input].is_object(), "{input} is not declared");
        bash.env(name, inputs[input].as_str().unwrap_or_default());
    }
    bash.env("GITHUB_ACTION_PATH", paths::root("")).env("GITHUB_OUTPUT", outputs(check));
    bash.env("RUNNER_TEMP", check.work.path()).env("RUNNER_OS", "Linux").env("RUNNER_ARCH", "X64");
    bash.env("TOLLGATE_STATE_DIR", check.state.path())
        .env("PATH", path)
        .env_remove("GITHUB_WORKSPACE");
    process::run(bash)
}

fn outputs(check: &Tollgate) -> PathBuf {
    check.work.join("outputs")
}

#[test]
fn the_action_passes_each_line_of_its_inputs_as_one_argument() {
    if lacks_tools() {
        return;
    }
    let check = check_with("my site", &CHART);
    check.work.write("plain.yaml", TWO_MAPS);
    let inputs = json!({
        "policies": "policies.yaml",
        "paths": "my site\n\nplain.yaml\n",
        "values": "my site/prod.yaml",
        "arguments": "--release\nr",
    });
    let output = run_step("check", &inputs, &check, &search_path()).exits(1);
    assert_eq!(
        output.stdout,
        "::error file=my site/templates/all.yaml,line=9,title=not-prod::ConfigMap default/r-second: not in prod\n"
    );
    assert_contains!(output.stderr, "8 objects");

    run_step("locate", &inputs, &check, &search_path()).exits(0);
    assert!(!outputs(&check).exists(), "it would build although tollgate is on PATH");
    let usual = env::var_os("PATH").unwrap();
    let without = env::split_paths(&usual).filter(|folder| !folder.join("tollgate").exists());
    run_step("locate", &inputs, &check, &env::join_paths(without).unwrap()).exits(0);
    assert_contains!(fs::read_to_string(outputs(&check)).unwrap(), "key=tollgate-");
}
