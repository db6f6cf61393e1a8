//! Objects with a marker in each secret place, and policies that quote, log and copy them.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::Review;

use super::search::PREFIX;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Planter {
    random: Rng,
    /// How many markers it has made.
    pub count: usize,
}

impl Planter {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), count: 0 }
    }

    fn marker(&mut self) -> String {
        self.count += 1;
        PREFIX.chars().chain((0..12).map(|_| self.random.alphanumeric())).collect()
    }

    /// A marker within one of the forms that secrets have.
    fn value(&mut self) -> String {
        let marker = self.marker();
        match self.random.usize(..5) {
            0 => format!("postgres://app:{marker}@db/app"),
            1 => format!("first line\n  \"key\": \"{marker}\"\n"),
            2 => format!("größer\\{marker}"),
            3 => json!({"user": "app", "code": marker}).to_string(),
            _ => marker,
        }
    }

    fn container(&mut self, name: &str) -> Value {
        let variable = |number| json!({"name": format!("V{number}"), "value": self.value()});
        let variables: Vec<_> = (0..2).map(variable).collect();
        json!({"name": name, "image": "registry.example.com/app:1", "env": variables})
    }

    fn pod_spec(&mut self) -> Value {
        let mut app = self.container("app");
        app["args"] = json!([format!("--password={}", self.marker())]);
        let headers = json!([{"name": "Authorization", "value": self.marker()}]);
        app["livenessProbe"] = json!({"httpGet": {"port": 80, "httpHeaders": headers}});
        json!({"restartPolicy": "Never", "containers": [app], "initContainers": [self.container("init")]})
    }

    /// The object, with older copies of itself in annotations, as tools leave them.
    fn with_copies(&mut self, make: impl Fn(&mut Self) -> Value) -> Value {
        let mut gzip = GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(make(self).to_string().as_bytes()).unwrap();
        let packed = BASE64_STANDARD.encode(gzip.finish().unwrap());
        let applied = make(self).to_string();
        let mut object = make(self);
        object["metadata"]["annotations"][LAST_APPLIED] = applied.into();
        object["metadata"]["annotations"]["example.com/state"] = packed.into();
        object
    }

    /// A Secret, a Pod and a CronJob that an API server takes.
    pub fn objects(&mut self, name: &str) -> [Value; 3] {
        let metadata = json!({"name": name, "namespace": "default", "labels": {"app": "shop"}});
        let secret = self.with_copies(|planter| {
            let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
            secret["metadata"]["annotations"]["example.com/note"] = planter.value().into();
            secret["data"]["a"] = BASE64_STANDARD.encode(planter.value()).into();
            secret["stringData"]["b"] = planter.value().into();
            secret
        });
        let pod = self.with_copies(|planter| {
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": planter.pod_spec()})
        });
        let cron_job = self.with_copies(|planter| {
            let job = json!({"spec": {"template": {"spec": planter.pod_spec()}}});
            let spec = json!({"schedule": "@daily", "jobTemplate": job});
            json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": spec})
        });
        [secret, pod, cron_job]
    }

    /// A review of each kind, and of those that are never stored or are custom. Each is an UPDATE
    /// whose old object has other markers.
    pub fn reviews(&mut self, name: &str) -> Vec<Review> {
        let mut all = || {
            let metadata = json!({"name": name, "namespace": "default"});
            let token = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "metadata": metadata, "spec": {"token": self.marker()}});
            let custom = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"worker": self.pod_spec()}});
            self.objects(name).into_iter().chain([token, custom])
        };
        let update = |(new, old)| review_of(new).with("operation", "UPDATE").with("oldObject", old);
        all().zip(all()).map(update).collect()
    }

    /// Mutators that copy secrets to plain fields, and write new ones from their settings.
    pub fn mutators(&mut self) -> Vec<Policy> {
        let of = |resource| json!([rule("*", "", resource)]);
        let copying = |name, value: &str| {
            let patch =
                format!("[JSONPatch{{op: 'add', path: '/metadata/labels/copy', value: {value}}}]");
            Policy::new(name, "std:cel")
                .with("phase", "mutate")
                .with("settings", json!({"mutations": [{"jsonPatch": {"expression": patch}}]}))
        };
        let variable = json!({"name": "ADDED", "value": self.marker()});
        let to_pod = json!([
            {"op": "add", "path": "/spec/containers/0/env/-", "value": variable},
            {"op": "copy", "from": "/spec/containers/0/env/0/value", "path": "/metadata/annotations/moved"},
        ]);
        let to_secret = json!([
            {"op": "add", "path": "/data/added", "value": BASE64_STANDARD.encode(self.marker())},
            {"op": "add", "path": "/metadata/annotations/added", "value": self.marker()},
        ]);
        let mutators = [
            copying("copy-variable", "object.spec.containers[0].env[1].value")
                .with("rules", of("pods")),
            copying("copy-data", "object.data.a").with("rules", of("secrets")),
            Policy::patching("write-variable", to_pod).with("rules", of("pods")),
            Policy::patching("write-data", to_secret).with("rules", of("secrets")),
        ];
        mutators.map(|policy| policy.with("reinvocationPolicy", "Never")).into()
    }
}

/// Validators that put the objects in denials, warnings, faults and their own log.
pub fn validators() -> Vec<Policy> {
    let variable = "object.spec.containers[0].env[0].value";
    let cel = |name, validation| {
        Policy::new(name, "std:cel")
            .with("rules", json!([rule("*", "", "pods")]))
            .with("settings", json!({"validations": [validation]}))
    };
    let scripted = |name, script| Policy::validator(name, script).for_everything();
    let shouted = format!("'saw ' + {variable}.upperAscii().replace('\\n', ' ')");
    let shouting = json!({"expression": "false", "messageExpression": shouted});
    vec![
        scripted("echo", json!({"echo": true})),
        scripted("echo-audit", json!({"echo": true})).with("mode", "audit"),
        scripted("warn-and-log", json!({"dump": true, "logs": true})),
        cel("shadowed", json!({"expression": "true"}))
            .with("shadow", json!({"settings": {"validations": [&shouting]}})),
        cel("shout", shouting),
        cel("err", json!({"expression": format!("object.metadata.labels[{variable}] == ''")})),
    ]
}

/// The CREATE of an object in `default`.
pub fn review_of(object: Value) -> Review {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let resource = json!({"group": group, "version": version, "resource": plural});
    Review::pod()
        .with("kind", kind.clone())
        .with("requestKind", kind)
        .with("resource", resource.clone())
        .with("requestResource", resource)
        .with("namespace", "default")
        .with("name", object["metadata"]["name"].clone())
        .with("object", object)
}
