use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, wait};

pub fn recording(policies: &[Policy]) -> cli::Tollgate {
    cli::serve().policies(policies).flag("--record", "recording")
}

pub fn files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn finish(server: &mut Server) -> String {
    server.stop();
    files(&server.work.join("recording"))
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect()
}

#[test]
fn records_are_versioned_lines_that_only_the_user_reads() {
    let mut server = Server::start(recording(&[Policy::no_privileged()]));
    let pretty = format!("{:#}", Review::privileged_pod().0);
    server.client.post("/validate/no-privileged", pretty).send().unwrap();
    let text = finish(&mut server);
    assert_eq!(text.lines().count(), 1);
    let record: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&record["version"], &record["answer"]["allowed"]), (&json!(1), &json!(false)));
    // The request is kept whole, but for the values of its variables.
    let mut request = Review::privileged_pod().request().clone();
    let containers = request["object"]["spec"]["containers"].as_array_mut().unwrap();
    let variables = containers.iter_mut().filter_map(|it| it.get_mut("env")?.as_array_mut());
    for value in variables.flatten().filter_map(|variable| variable.get_mut("value")) {
        *value = "REDACTED".into();
    }
    assert_eq!(record["review"]["request"], request);

    let directory = server.work.join("recording");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), mode(&files(&directory)[0])), (0o700, 0o600));
}

#[test]
fn no_secret_value_reaches_the_disk() {
    let encoded = BASE64_STANDARD.encode("hunter2");
    let applied =
        json!({"kind": "Secret", "data": {"password": encoded}, "stringData": {"pin": "hunter2"}});
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": applied.to_string()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "annotations": annotations}, "data": {"password": encoded}});
    let patch = json!([
        {"op": "add", "path": "/data/copy", "value": encoded},
        {"op": "add", "path": "/stringData", "value": {"pin": "hunter2"}},
        {"op": "replace", "path": "/metadata/annotations", "value": annotations},
    ]);
    let review = Review::pod()
        .with("operation", "UPDATE")
        .with("kind/kind", "Secret")
        .with("resource/resource", "secrets")
        .with("object", secret.clone())
        .with("oldObject", secret);
    let quoting = Policy::validator("v", json!({"echo": true, "warnings": ["hunter2"]}));
    let mut server = Server::start(recording(&[Policy::patching("m", patch), quoting]));
    assert_eq!(server.admit("/mutate/m", &review).patched(&review)["data"]["copy"], encoded);
    server.admit("/validate/v", &review).assert_denied(&encoded);

    let text = finish(&mut server);
    assert_eq!(text.lines().count(), 2);
    assert!(
        text.contains("password") && !text.contains("hunter2") && !text.contains(&encoded),
        "{text}"
    );
}

#[test]
fn the_oldest_records_go_at_the_size_cap() {
    let mut server =
        Server::start(recording(&[Policy::no_privileged()]).flag("--record-max-size", "64Ki"));
    for number in 0..100 {
        server.admit("/validate/no-privileged", &Review::pod().named(&format!("pod-{number:03}")));
    }
    let text = finish(&mut server);
    assert!((32 << 10..=64 << 10).contains(&text.len()), "{}", text.len());
    assert!(text.contains("pod-099") && !text.contains("pod-000"));
}

#[test]
fn records_of_any_size_are_whole_counted_and_in_order() {
    let mut server = Server::start(recording(&[Policy::no_privileged()]));
    let sizes = [1, 100 << 10, 2, 1 << 20, 3, 60 << 10, 60 << 10, 4];
    for size in sizes {
        let pod = Review::pod().with("object/metadata/annotations/note", "x".repeat(size));
        server.admit("/validate/no-privileged", &pod).assert_passed();
    }
    wait::until("all are counted", || {
        server.metrics().sum("tollgate_records_total", &[("result", "written")]) == 8.0
    });
    let size_of_note = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        let metadata = &record["review"]["request"]["object"]["metadata"];
        metadata["annotations"]["note"].as_str().unwrap().len()
    };
    assert_eq!(finish(&mut server).lines().map(size_of_note).collect::<Vec<_>>(), sizes);
}

#[test]
fn sampling_keeps_a_share() {
    let mut server =
        Server::start(recording(&[Policy::no_privileged()]).flag("--record-sample", "0.5"));
    for _ in 0..100 {
        server.admit("/validate/no-privileged", &Review::pod());
    }
    // Chance alone falls outside this once in 10^16 runs.
    assert!((10..=90).contains(&finish(&mut server).lines().count()));
}

#[test]
fn a_disk_that_takes_no_writes_costs_records_and_no_request() {
    let server = Server::start(recording(&[Policy::no_privileged()]));
    fs::remove_dir(server.work.join("recording")).unwrap();
    server.work.write("recording", "a file in the directory's place");
    let records = |result| server.metrics().sum("tollgate_records_total", &[("result", result)]);
    server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
    wait::until("the record is dropped", || records("dropped") == 1.0);

    server.work.remove("recording");
    server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
    wait::until("recording resumes", || records("written") == 1.0);
}
