//! This module writes one PolicyReport of bounded size for each namespace. A report for each object
//! could fill etcd.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tollgate_api::redact;
use tollgate_api::review::{Decision, Outcome};

use super::{Audited, Pages};
use crate::ClusterError;

const NAME: &str = "tollgate";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const MAX_RESULT_BYTES: usize = 256 << 10;
const MAX_MESSAGE_CHARS: usize = 1000;

/// Reports by namespace. Cluster-scoped objects are under `""`.
#[derive(Default)]
pub struct Reports(BTreeMap<String, Report>);

#[derive(Default)]
struct Report {
    summary: Summary,
    /// Every result but the passes, up to the size limit.
    results: Vec<Box<RawValue>>,
    bytes: usize,
    omitted: u64,
}

#[derive(Default, Serialize)]
struct Summary {
    pass: u64,
    fail: u64,
    warn: u64,
    error: u64,
    skip: u64,
}

impl Reports {
    pub fn add(&mut self, object: &Audited, decision: &Decision) {
        for each in &decision.outcomes {
            let report = self.0.entry(object.namespace.clone()).or_default();
            let Summary { pass, fail, warn, error, skip } = &mut report.summary;
            let (result, count) = match each.outcome {
                Outcome::Allowed | Outcome::Patched(_) => ("pass", pass),
                Outcome::Denied { .. } if each.denies => ("fail", fail),
                Outcome::Denied { .. } => ("warn", warn),
                Outcome::Fault(_) => ("error", error),
                Outcome::Excepted(_) => ("skip", skip),
            };
            *count += 1;
            let Some(message) = each.outcome.message() else { continue };
            let shown = if redact::is_confidential(&object.kind) { 0 } else { MAX_MESSAGE_CHARS };
            let message: String = message.chars().take(shown).collect();
            let entry = json!({"source": NAME, "policy": each.policy, "result": result, "message": message, "resources": [object]});
            match serde_json::value::to_raw_value(&entry) {
                Ok(entry) if report.bytes + entry.get().len() <= MAX_RESULT_BYTES => {
                    report.bytes += entry.get().len() + 1;
                    report.results.push(entry);
                }
                _ => report.omitted += 1,
            }
        }
    }

    /// Writes the reports, and deletes those of namespaces with no results now. `only` limits the
    /// deletion to one namespace. With `problems`, the reports say so and none is deleted.
    pub async fn write(&self, only: Option<&str>, problems: &[String]) -> Result<(), ClusterError> {
        let client = &crate::client::client().await?;
        let params = PatchParams::apply(NAME).force();
        for (namespace, report) in &self.0 {
            match api(client, namespace)
                .patch(NAME, &params, &Patch::Apply(report.document(namespace, problems)))
                .await
            {
                Err(kube::Error::Api(status)) if is_about_a_vanishing_namespace(&status) => {}
                other => drop(other?),
            }
        }
        if !problems.is_empty() {
            return Ok(());
        }
        for namespaced in
            [true, false].into_iter().filter(|namespaced| *namespaced || only.is_none())
        {
            let mut pages =
                Pages::new(client, &resource(namespaced), only, &format!("{MANAGED_BY}={NAME}"));
            while let Some(page) = pages.next().await? {
                for stale in page
                    .iter()
                    .filter(|old| old.name() == NAME && !self.0.contains_key(old.namespace()))
                {
                    api(client, stale.namespace()).delete(NAME, &DeleteParams::default()).await?;
                }
            }
        }
        Ok(())
    }
}

impl Report {
    fn document(&self, namespace: &str, problems: &[String]) -> Value {
        let mut annotations = json!({"tollgate.dev/omitted-results": self.omitted.to_string()});
        // The causes could quote a policy's settings, which the report's readers may not see.
        if !problems.is_empty() {
            annotations["tollgate.dev/incomplete"] = "true".into();
        }
        let resource = resource(!namespace.is_empty());
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {
                "name": NAME,
                "labels": {MANAGED_BY: NAME},
                "annotations": annotations,
            },
            "summary": self.summary,
            "results": self.results,
        })
    }
}

fn is_about_a_vanishing_namespace(status: &kube::core::Status) -> bool {
    status.message.contains("because it is being terminated")
        || (status.code == 404 && status.message.starts_with("namespaces "))
}

fn resource(namespaced: bool) -> ApiResource {
    let kind = if namespaced { "PolicyReport" } else { "ClusterPolicyReport" };
    ApiResource::from_gvk(&GroupVersionKind::gvk("wgpolicyk8s.io", "v1alpha2", kind))
}

fn api(client: &Client, namespace: &str) -> Api<DynamicObject> {
    match namespace {
        "" => Api::all_with(client.clone(), &resource(false)),
        _ => Api::namespaced_with(client.clone(), namespace, &resource(true)),
    }
}
