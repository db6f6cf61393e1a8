//! What an evaluation asks of its surroundings.
//!
//! Nothing here can fail. A host that has no answer ends the evaluation itself, so that no rule can
//! take the failure for an answer.

/// A kind whose objects a policy may read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in Kubernetes")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
}

/// Where a provider of Gatekeeper's external data is.
#[allow(missing_docs, reason = "as in the settings of `std:rego`")]
pub struct Provider<'a> {
    pub url: &'a str,
    pub ca_bundle: Option<&'a str>,
    pub timeout_seconds: Option<u32>,
}

/// The log, the clock, the rare builtins, the providers and the cluster's objects.
///
/// A cluster-scoped object is in the namespace `""`.
pub trait Host {
    /// Takes a line from `print`.
    fn print(&self, line: &str);

    /// Hears of each rule that refuses or changes the request, if coverage is measured.
    fn note_failure(&self, _check: usize) {}

    /// The time, which stays the same throughout one evaluation.
    fn now_ns(&self) -> i64;

    /// Runs a rare builtin on an array of arguments. Both that and the result are as
    /// [`crate::Value::to_term`] writes them. None is undefined.
    fn call_builtin(&self, name: &str, arguments: &str) -> Option<String>;

    /// The JSON that the WIT's `external-data.ask` returns, which tells of an outage too.
    fn ask_provider(&self, provider: &Provider, keys: &[String]) -> String;

    /// The kinds that are granted.
    fn kinds(&self) -> Vec<Kind>;

    /// The namespaces that have objects of a kind, in order.
    fn namespaces(&self, kind: &Kind) -> Vec<String>;

    /// The JSON of one object.
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<String>;

    /// The names and JSON of the first few objects whose names sort after `after`, and whether
    /// more follow.
    fn page(&self, kind: &Kind, namespace: &str, after: &str) -> (Vec<(String, String)>, bool);
}
