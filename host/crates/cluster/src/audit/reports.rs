//! This module brings the cluster's reports in line with a ledger: one for each namespace, in each
//! of the two APIs that is installed. It reads before it writes, and so remembers nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tollgate_api::json;

use super::Ledger;
use super::report::{self, MANAGED_BY, NAME};
use crate::ClusterError;
use crate::follow::within;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// An API for reports.
#[derive(PartialEq)]
pub(crate) struct Format {
    pub group: &'static str,
    pub version: &'static str,
    /// The namespaced kind. The cluster-scoped one has `Cluster` before it.
    pub kind: &'static str,
    /// Whether a report has a `source` of its own, beside those of its results.
    has_source: bool,
}

/// Where both are written, their content is equal.
pub(crate) static FORMATS: [Format; 2] = [
    Format {
        group: "wgpolicyk8s.io",
        version: "v1alpha2",
        kind: "PolicyReport",
        has_source: false,
    },
    Format { group: "openreports.io", version: "v1alpha1", kind: "Report", has_source: true },
];

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("cannot list PolicyReports of wgpolicyk8s.io, nor Reports of openreports.io: {0}")]
    Nowhere(ClusterError),
    #[error("{report}: {cause}")]
    Call { report: String, cause: ClusterError },
    #[error("{0} lacks the label {MANAGED_BY}={NAME}, so it is another tool's, and is left alone")]
    Foreign(String),
}

pub(super) struct Reports {
    client: Client,
    /// Those that the last survey could list.
    formats: Vec<&'static Format>,
}

/// What a survey found.
#[derive(Default)]
pub(super) struct Survey {
    /// The namespaces that have results, and lack a report.
    pub missing: BTreeSet<Arc<str>>,
    /// The namespaces that have a report, and no results.
    pub stale: BTreeSet<Arc<str>>,
}

/// Whether this is one of the reports that an audit writes.
pub(super) fn is_a_report(resource: &ApiResource, name: &str) -> bool {
    name == NAME && FORMATS.iter().any(|format| format.group == resource.group)
}

/// Writes the reports of an audit that has ended, and deletes those that have no results now. `only`
/// names the one namespace that was audited. An audit that is incomplete deletes none.
pub async fn write_reports(
    ledger: &Ledger,
    only: Option<&str>,
    is_complete: bool,
) -> Result<(), ReportError> {
    let mut reports = Reports::new(crate::client::client().await.map_err(ReportError::Nowhere)?);
    let survey = reports.survey(ledger, only).await?;
    let current = ledger.namespaces().filter(|namespace| ledger.section(namespace).is_some());
    let mut first_error = None;
    for namespace in current.chain(survey.stale.iter().filter(|_| is_complete)) {
        let written = reports.write(ledger, namespace, is_complete).await;
        first_error = first_error.or(written.err());
    }
    first_error.map_or(Ok(()), Err)
}

impl Reports {
    pub fn new(client: Client) -> Self {
        Self { client, formats: Vec::new() }
    }

    /// Learns which APIs can be used, and where reports are missing or stale.
    pub async fn survey(
        &mut self,
        ledger: &Ledger,
        only: Option<&str>,
    ) -> Result<Survey, ReportError> {
        let mut survey = Survey::default();
        let mut formats = Vec::new();
        let mut absence = None;
        for format in &FORMATS {
            let mut existing = match self.existing(format.resource(true), only).await {
                // RBAC refuses before the API server looks for a CRD, so the two look alike.
                Err(cause) if cause.is_absence() => {
                    absence.get_or_insert(cause);
                    continue;
                }
                listed => listed.map_err(|cause| format.failed(None, cause))?,
            };
            if only.is_none() {
                let listed = self.existing(format.resource(false), None).await;
                existing.extend(listed.map_err(|cause| format.failed(Some(""), cause))?);
            }
            let wanted = ledger.namespaces().filter(|it| ledger.section(it).is_some());
            survey.missing.extend(wanted.filter(|it| !existing.contains(*it)).cloned());
            survey.stale.extend(existing.into_iter().filter(|it| ledger.section(it).is_none()));
            formats.push(format);
        }
        self.formats = formats;
        match absence {
            Some(cause) if self.formats.is_empty() => Err(ReportError::Nowhere(cause)),
            _ => Ok(survey),
        }
    }

    /// The namespaces that have one of our reports.
    async fn existing(
        &self,
        resource: ApiResource,
        only: Option<&str>,
    ) -> Result<BTreeSet<Arc<str>>, ClusterError> {
        let api = self.api(&resource, only.unwrap_or_default());
        let params = named(NAME).labels(&format!("{MANAGED_BY}={NAME}"));
        let listed = within(CALL_TIMEOUT, api.list_metadata(&params)).await?;
        Ok(listed.iter().map(|it| it.metadata.namespace.as_deref().unwrap_or("").into()).collect())
    }

    /// Writes or deletes a namespace's reports, unless they are current. Returns the bytes written.
    pub async fn write(
        &self,
        ledger: &Ledger,
        namespace: &str,
        is_complete: bool,
    ) -> Result<usize, ReportError> {
        let section = ledger.section(namespace);
        let content =
            report::content(namespace, section, is_complete, Timestamp::now().as_second());
        let mut bytes = 0;
        let mut first_error = None;
        for format in &self.formats {
            let wanted = match section {
                Some(_) => Wanted::Report,
                None if is_complete => Wanted::Nothing,
                None => Wanted::NoResults,
            };
            match self.write_one(format, namespace, content.clone(), wanted).await {
                Ok(written) => bytes += written,
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error.map_or(Ok(bytes), Err)
    }

    async fn write_one(
        &self,
        format: &Format,
        namespace: &str,
        mut content: Value,
        wanted: Wanted,
    ) -> Result<usize, ReportError> {
        let failed = |cause| format.failed(Some(namespace), cause);
        let resource = format.resource(!namespace.is_empty());
        let api = self.api(&resource, namespace);
        match (stored(&api, NAME).await.map_err(failed)?, wanted) {
            (None, Wanted::Report) => {}
            (None, _) => return Ok(0),
            (Some(stored), _) if stored.labels().get(MANAGED_BY).is_none_or(|it| it != NAME) => {
                return match wanted {
                    Wanted::Report => Err(ReportError::Foreign(format.name(Some(namespace)))),
                    _ => Ok(0),
                };
            }
            (Some(_), Wanted::Nothing) => {
                let deleted =
                    within(CALL_TIMEOUT, api.delete(NAME, &DeleteParams::default())).await;
                return match deleted {
                    Err(cause) if !cause.is_missing() => Err(failed(cause)),
                    _ => Ok(0),
                };
            }
            (Some(stored), _) => {
                let stored = json!(stored);
                report::keep_times(&mut content, &stored);
                if report::is_current(&stored, &content) {
                    return Ok(0);
                }
            }
        }
        content["apiVersion"] = resource.api_version.into();
        content["kind"] = resource.kind.into();
        if format.has_source {
            content["source"] = NAME.into();
        }
        let params = PatchParams::apply(NAME).force();
        match within(CALL_TIMEOUT, api.patch_metadata(NAME, &params, &Patch::Apply(&content))).await
        {
            Err(cause) if is_about_a_vanishing_namespace(&cause) => Ok(0),
            written => written.map(|_| json::bytes(&content).len()).map_err(failed),
        }
    }

    fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }
}

#[derive(Clone, Copy)]
enum Wanted {
    Report,
    /// A report that exists is emptied, and says that the audit is incomplete.
    NoResults,
    Nothing,
}

impl Format {
    fn resource(&self, namespaced: bool) -> ApiResource {
        let kind = format!("{}{}", if namespaced { "" } else { "Cluster" }, self.kind);
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, self.version, &kind))
    }

    /// For a message. None stands for all namespaces.
    fn name(&self, namespace: Option<&str>) -> String {
        match namespace {
            None => format!("the {}s of {}", self.kind, self.group),
            Some("") => format!("the Cluster{} {NAME} of {}", self.kind, self.group),
            Some(namespace) => format!("the {} {namespace}/{NAME} of {}", self.kind, self.group),
        }
    }

    fn failed(&self, namespace: Option<&str>, cause: ClusterError) -> ReportError {
        ReportError::Call { report: self.name(namespace), cause }
    }
}

/// Reads one object by a list, so that the audit needs no right to `get`.
pub(super) async fn stored(
    api: &Api<DynamicObject>,
    name: &str,
) -> Result<Option<DynamicObject>, ClusterError> {
    Ok(within(CALL_TIMEOUT, api.list(&named(name))).await?.items.pop())
}

fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

fn is_about_a_vanishing_namespace(error: &ClusterError) -> bool {
    let ClusterError::Api(kube::Error::Api(status)) = error else { return false };
    status.message.contains("because it is being terminated")
        || (status.code == 404 && status.message.starts_with("namespaces "))
}
