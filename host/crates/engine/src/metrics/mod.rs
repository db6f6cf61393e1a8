//! This module holds the Prometheus metrics. No label ever holds text from a request, so a client
//! cannot multiply the series.

mod policy;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tollgate_api::config::{LookupKind, Phase};

pub use self::policy::PolicyMetrics;
use self::policy::Users;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const LATENCY_BUCKETS: [f64; 14] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0,
];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    decisions: Family<Labels<2>, Counter>,
    unenforced: Family<Labels<2>, Counter>,
    latency: Family<Labels<1>, Histogram, fn() -> Histogram>,
    faults: Family<Labels<2>, Counter>,
    shadows: Family<Labels<2>, Counter>,
    records: Family<[(&'static str, &'static str); 1], Counter>,
    events: Family<[(&'static str, &'static str); 1], Counter>,
    reloads: Family<[(&'static str, &'static str); 2], Counter>,
    requests: Family<[(&'static str, u16); 1], Counter>,
    parts: Family<[(&'static str, &'static str); 1], Gauge>,
    staleness: Family<Labels<2>, Gauge<f64, AtomicU64>>,
    paused: Family<Labels<1>, Gauge>,
    users: Users,
    pub dropped_log_lines: Counter,
    pub certificate_expiry: Gauge,
    pub leader: Gauge,
}

fn register<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("tollgate");
        let all = &mut registry;
        let histogram: fn() -> Histogram = || Histogram::new(LATENCY_BUCKETS);
        Self {
            decisions: register(
                all,
                "decisions",
                "What policies said, whatever their mode",
                Family::default(),
            ),
            unenforced: register(
                all,
                "unenforced_decisions",
                "The denials and patches among them that mode warn or audit held back",
                Family::default(),
            ),
            latency: register(
                all,
                "evaluation_duration_seconds",
                "Time to evaluate a policy, queueing included",
                Family::new_with_constructor(histogram),
            ),
            faults: register(all, "faults", "Evaluations that failed to decide", Family::default()),
            shadows: register(
                all,
                "shadow_evaluations",
                "How shadows compared with their policies",
                Family::default(),
            ),
            records: register(
                all,
                "records",
                "Requests written to the recording, or dropped",
                Family::default(),
            ),
            events: register(
                all,
                "event_occurrences",
                "Refusals, would-be refusals and changes, and faults that were written to Events, or dropped",
                Family::default(),
            ),
            reloads: register(all, "reloads", "Changes taken up or refused", Family::default()),
            requests: register(
                all,
                "http_requests",
                "Requests other than probes, by HTTP status",
                Family::default(),
            ),
            certificate_expiry: register(
                all,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
                Gauge::default(),
            ),
            parts: register(
                all,
                "part_up",
                "Whether each part of /health is up",
                Family::default(),
            ),
            staleness: register(
                all,
                "lookup_staleness_seconds",
                "How long each cache has been without its watch",
                Family::default(),
            ),
            dropped_log_lines: register(
                all,
                "log_lines_dropped",
                "Lines that standard error did not take in time",
                Counter::default(),
            ),
            paused: register(
                all,
                "paused",
                "Whether the webhooks of each phase are paused",
                Family::default(),
            ),
            users: Users::default(),
            leader: register(all, "leader", "Whether this replica reconciles", Gauge::default()),
            registry,
        }
    }

    pub fn render(
        &self,
        parts: impl Iterator<Item = (&'static str, bool)>,
        caches: Vec<(LookupKind, Duration)>,
    ) -> String {
        self.staleness.clear();
        for (LookupKind { api_version, kind }, staleness) in caches {
            self.staleness
                .get_or_create(&[("api_version", api_version), ("kind", kind)])
                .set(staleness.as_secs_f64());
        }
        self.parts.clear();
        for (part, is_up) in parts {
            self.parts.get_or_create(&[("part", part)]).set(is_up.into());
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a String succeeds");
        text
    }

    pub fn paused(&self, paused: &[Phase]) {
        for phase in [Phase::Validate, Phase::Mutate] {
            let series = self.paused.get_or_create(&[("phase", phase.to_string())]);
            series.set(paused.contains(&phase).into());
        }
    }

    pub fn reloaded(&self, target: &'static str, succeeded: bool) {
        let result = if succeeded { "success" } else { "failure" };
        self.reloads.get_or_create(&[("target", target), ("result", result)]).inc();
    }

    pub fn shadowed(&self, policy: &str, result: &str) {
        self.users.count(&self.shadows, policy, ("result", result));
    }

    pub fn recorded(&self, written: bool, records: u64) {
        self.records
            .get_or_create(&[("result", if written { "written" } else { "dropped" })])
            .inc_by(records);
    }

    pub fn told_in_events(&self, written: bool, occurrences: u64) {
        self.events
            .get_or_create(&[("result", if written { "written" } else { "dropped" })])
            .inc_by(occurrences);
    }

    pub fn answered(&self, code: u16) {
        self.requests.get_or_create(&[("code", code)]).inc();
    }
}
