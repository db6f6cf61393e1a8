//! `Reported` is what the audit's reports say is already in the cluster, by policy.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::Value;
use tollgate_api::config::Mode;
use tollgate_api::json;
use tollgate_engine::activity::Workload;

use super::for_each_page;
use crate::audit::{FORMATS, Format, INCOMPLETE, MANAGED_BY, NAME, POLICIES};
use crate::client::ClusterError;

const REPORTS_IN_A_PAGE: u32 = 50;
const MAX_WORKLOADS_OF_A_POLICY: usize = 200;

#[derive(Default)]
pub struct Reported {
    pub reports: usize,
    /// When a report was last written, and so when the audit is last known to have run.
    pub written: Option<Timestamp>,
    /// Whether the audit could not list some kind, or could not load some policy.
    pub is_incomplete: bool,
    pub policies: BTreeMap<String, Judged>,
}

/// The stored objects that one policy has judged.
#[derive(Default)]
pub struct Judged {
    /// The revisions that judged them. It holds None while some are being judged again.
    pub revisions: BTreeSet<Option<String>>,
    /// Known only from a result that is not a pass.
    pub mode: Option<Mode>,
    pub pass: u64,
    pub fail: u64,
    pub error: u64,
    pub skip: u64,
    /// Some of the workloads whose objects fail or fault.
    pub workloads: BTreeMap<Workload, Existing>,
}

pub struct Existing {
    pub objects: u64,
    pub since: Option<Timestamp>,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Totals {
    revision: Option<String>,
    pass: u64,
    fail: u64,
    error: u64,
    skip: u64,
}

impl Reported {
    pub(super) async fn read(client: &Client, only: Option<&str>) -> Result<Self, ClusterError> {
        let mut refusal = None;
        for Format { group, version, kind, .. } in &FORMATS {
            let [namespaced, cluster_scoped] = [kind.to_string(), format!("Cluster{kind}")]
                .map(|kind| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind)));
            let apis = match only {
                Some(namespace) => {
                    vec![Api::namespaced_with(client.clone(), namespace, &namespaced)]
                }
                None => vec![
                    Api::all_with(client.clone(), &namespaced),
                    Api::all_with(client.clone(), &cluster_scoped),
                ],
            };
            match Self::list(&apis).await {
                Ok(reported) if reported.reports > 0 => return Ok(reported),
                Ok(_) => {}
                Err(error) if error.is_missing() => {}
                Err(error) if error.is_absence() => refusal = Some(error),
                Err(error) => return Err(error),
            }
        }
        refusal.map_or(Ok(Self::default()), Err)
    }

    async fn list(apis: &[Api<DynamicObject>]) -> Result<Self, ClusterError> {
        let mut reported = Self::default();
        for api in apis {
            let params = ListParams::default()
                .labels(&format!("{MANAGED_BY}={NAME}"))
                .limit(REPORTS_IN_A_PAGE);
            for_each_page(api, params, |page| page.iter().for_each(|it| reported.add(it))).await?;
        }
        Ok(reported)
    }

    fn add(&mut self, report: &DynamicObject) {
        let annotations = report.annotations();
        let totals = annotations.get(POLICIES);
        let totals: Option<BTreeMap<String, Totals>> =
            totals.and_then(|text| serde_json::from_str(text).ok());
        self.reports += 1;
        let writes =
            report.managed_fields().iter().filter(|it| it.manager.as_deref() == Some(NAME));
        self.written = self.written.max(writes.filter_map(|it| Some(it.time.as_ref()?.0)).max());
        // The report of an earlier release has no totals.
        self.is_incomplete |= totals.is_none() || annotations.contains_key(INCOMPLETE);
        for (policy, totals) in totals.unwrap_or_default() {
            let judged = self.policies.entry(policy).or_default();
            judged.revisions.insert(totals.revision);
            judged.pass = judged.pass.saturating_add(totals.pass);
            judged.fail = judged.fail.saturating_add(totals.fail);
            judged.error = judged.error.saturating_add(totals.error);
            judged.skip = judged.skip.saturating_add(totals.skip);
        }
        for result in report.data["results"].as_array().into_iter().flatten() {
            let policy = result["properties"]["policy"].as_str().unwrap_or_default();
            if let Some(judged) = self.policies.get_mut(policy) {
                judged.add(result, report.metadata.namespace.as_deref().unwrap_or_default());
            }
        }
    }
}

impl Judged {
    fn add(&mut self, result: &Value, namespace: &str) {
        self.mode = json::typed(&result["properties"]["mode"]).ok().or(self.mode);
        if result["result"] == "skip" {
            return;
        }
        let object = &result["resources"][0];
        let owner = result["properties"]["owner"].as_str().and_then(|owner| owner.split_once('/'));
        let itself = object["kind"].as_str().zip(object["name"].as_str());
        let Some((kind, name)) = owner.or(itself) else { return };
        let workload =
            Workload { namespace: namespace.into(), kind: kind.into(), name: name.into() };
        if self.workloads.len() >= MAX_WORKLOADS_OF_A_POLICY
            && !self.workloads.contains_key(&workload)
        {
            return;
        }
        let existing = self.workloads.entry(workload).or_insert_with(|| Existing {
            objects: 0,
            since: None,
            message: result["message"].as_str().unwrap_or_default().into(),
        });
        let seconds = result["timestamp"]["seconds"].as_i64();
        let seen = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        existing.objects += 1;
        existing.since = existing.since.into_iter().chain(seen).min();
    }
}
