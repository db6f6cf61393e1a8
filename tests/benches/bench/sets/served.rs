//! A set of policies in Tollgate, behind one shared entry.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use tollgate_tests::cli;
use tollgate_tests::kyverno::stream;
use tollgate_tests::metrics::Metrics;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{SERVER_CPU, Target};

pub struct Served {
    pub server: Server,
    pub entry: String,
    names: Vec<String>,
}

impl Served {
    pub fn start(documents: &[Value]) -> Self {
        let server =
            Server::start(cli::serve_pinned(SERVER_CPU).file("set.yaml", stream(documents)));
        let policies = server.policies();
        let each = |field: &str| -> Vec<String> {
            policies.iter().map(|policy| policy[field].as_str().unwrap().to_owned()).collect()
        };
        let entries = each("sharedPath");
        assert!(entries.iter().all(|entry| *entry == entries[0]), "{entries:?}");
        Self { entry: entries[0].clone(), names: each("name"), server }
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn target(&self, name: &str, body: &Path) -> Target {
        Target::of(name, &self.server, &self.entry, body)
    }

    /// The policies that deny the review or fail on it. A message may be cut short, so the metrics say.
    pub fn refusing(&self, review: &Review) -> BTreeSet<String> {
        let before = self.server.metrics();
        self.server.admit(&self.entry, review);
        let after = self.server.metrics();
        let refusals = |metrics: &Metrics, name: &str| {
            let faults = metrics.sum("tollgate_faults_total", &[("policy", name)]);
            metrics.decisions(name, "denied") + faults
        };
        let refused = |name: &&String| refusals(&after, name) > refusals(&before, name);
        self.names.iter().filter(refused).cloned().collect()
    }

    /// A fault is an HTTP 200 too, so the load generator cannot tell.
    pub fn assert_no_fault(&self) {
        assert_eq!(self.server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    }
}
