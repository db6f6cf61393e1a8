//! The built-in table is what the real kube-apiserver says of itself.

use std::{env, fs};

use serde_json::Value;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::paths;

/// One line for each resource, API version and schema, so that a change can be reviewed.
fn in_lines(table: &Value) -> String {
    let member = |(key, value): (&String, &Value)| {
        let entry = |(key, value): (&String, &Value)| format!("{}:{value}", Value::from(&**key));
        match value {
            Value::Array(items) => {
                let lines: Vec<_> = items.iter().map(Value::to_string).collect();
                format!("\"{key}\":[\n{}\n]", lines.join(",\n"))
            }
            Value::Object(entries) => {
                let lines: Vec<_> = entries.iter().map(entry).collect();
                format!("\"{key}\":{{\n{}\n}}", lines.join(",\n"))
            }
            _ => entry((key, value)),
        }
    };
    let members: Vec<_> = table.as_object().unwrap().iter().map(member).collect();
    format!("{{{}}}\n", members.join(","))
}

#[test]
fn the_built_in_table_is_current() {
    let flags = &["--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true"];
    let Some(cluster) = Cluster::start_with(serde_json::json!({"level": "None"}), flags) else {
        return;
    };
    let snapshot = Tollgate::new("snapshot").env("KUBECONFIG", cluster.kubeconfig()).run().exits(0);
    let table = in_lines(&serde_json::from_str(snapshot.stdout.lines().next().unwrap()).unwrap());
    let path = paths::root("host/crates/kinds/built-in.json");
    if env::var_os("TOLLGATE_GENERATE").is_some() {
        fs::write(&path, &table).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == table, "run `make generated`");
}
