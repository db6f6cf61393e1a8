//! This module finds what would be refused if everything in a cluster were rolled out again.
//!
//! A workload stands for all that its controller has made. It goes through mutators and validators,
//! then so does the object that its controller would make of the result, and so on down to a pod.

mod breakage;
mod built_in;
mod policy_set;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::review::{Decision, Outcome};
use tollgate_api::workload::{self, Owner, WorkloadKind};
use tollgate_api::{json, kinds};
use tollgate_engine::chain::Terms;
use tollgate_engine::harness::{self, Circumstances, Subject, SubjectError};
use tollgate_engine::routes::Routes;
use tollgate_plan::Conflict;

pub use self::breakage::Breakage;
use self::built_in::BuiltIn;
use self::policy_set::PolicySet;
use super::targets::{self, Listable};
use super::{Auditor, Pages, Target, document};
use crate::ClusterError;
use crate::raw::Raw;

/// A CronJob makes a Job, which makes a pod.
const MOST_STEPS: usize = 3;

pub struct Rollouts {
    auditor: Auditor,
    built_in: BuiltIn,
    policies: PolicySet,
    /// The policies before the change, if only what is new is wanted.
    baseline: Option<PolicySet>,
    /// Each policy that has a shadow, with the policies as they would be once that is promoted.
    shadows: Vec<(Arc<str>, PolicySet)>,
    /// The uids of the workloads so far.
    workloads: HashSet<String>,
    broken: BTreeMap<[String; 4], Broken>,
    /// How many objects have been judged. Those that a workload stands for are not.
    pub objects: u64,
    /// How many breakages were left out, since the baseline has them too.
    pub known: u64,
}

/// An owner whose next rollout would break. An object with no owner is its own.
pub struct Broken {
    pub namespace: String,
    pub owner: Owner,
    pub breakages: Vec<Breakage>,
}

#[derive(Debug, thiserror::Error)]
pub enum RolloutError {
    #[error("cannot reach the cluster: {0}")]
    Cluster(ClusterError),
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

impl From<ClusterError> for RolloutError {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

impl Rollouts {
    /// Also returns the kinds to list, in the order in which they must be judged.
    pub async fn new(
        mut policies: Routes,
        mut baseline: Option<Routes>,
        namespace: Option<&str>,
        problems: &mut Vec<String>,
    ) -> Result<(Self, Vec<Target>), RolloutError> {
        let mut auditor = Auditor::connect().await?;
        let mut sets = Vec::from_iter([&mut policies].into_iter().chain(&mut baseline));
        auditor.learn_namespaces_for(&mut sets, problems).await;
        let policies = PolicySet::new(policies)?;
        let baseline = baseline.map(PolicySet::new).transpose()?;
        let listable = targets::discover(&auditor.client, &policies.all, problems).await?;
        let groups = BTreeSet::from(["", "apps", "batch"].map(String::from));
        auditor.cluster.kinds = crate::discovery::model(&groups).await?;

        let is_in_a_rollout =
            |target: &Target| in_a_rollout().any(|kind| kind.resource == target.resource);
        let mut targets = targets::targets(&listable, &policies.audited);
        targets.retain(|target| !is_in_a_rollout(target));
        let mut built_in = BuiltIn::default();
        if targets::targets(&listable, &policies.all).iter().any(is_in_a_rollout) {
            let target = |Listable { resource, namespaced }| Target {
                resource,
                namespaced,
                routes: policies.audited.clone(),
            };
            targets.splice(..0, in_a_rollout().map(target));
            match BuiltIn::read(&auditor.client, namespace).await {
                Ok(read) => built_in = read,
                Err(error) => {
                    tracing::warn!("pods are judged without LimitRanges' defaults: {error}")
                }
            }
        }
        let rollouts = Self {
            shadows: shadows(&policies, baseline.as_ref(), problems),
            auditor,
            built_in,
            policies,
            baseline,
            workloads: HashSet::new(),
            broken: BTreeMap::new(),
            objects: 0,
            known: 0,
        };
        Ok((rollouts, targets))
    }

    pub fn pages(&self, target: &Target, namespace: Option<&str>) -> Pages {
        self.auditor.pages(target, namespace)
    }

    /// In order of namespace, kind and name.
    pub fn broken(&self) -> impl Iterator<Item = &Broken> {
        self.broken.values()
    }

    pub async fn judge(&mut self, object: &Raw, target: &Target) -> Result<(), SubjectError> {
        let document = document(object, &target.resource);
        if !self.would_roll_out(object, &document) {
            return Ok(());
        }
        self.objects += 1;
        let current = self.roll_out(&self.policies, &document).await?;
        let mut found = current.clone();
        if let Some(baseline) = &self.baseline
            && !found.is_empty()
        {
            let before = self.roll_out(baseline, &document).await?;
            found.retain(|each| each.is_new(&before, |name| self.policies.get(name).is_none()));
            self.known += (current.len() - found.len()) as u64;
        }
        for (policy, promoted) in &self.shadows {
            for mut each in self.roll_out(promoted, &document).await? {
                if each.is_new(&current, |_| false) {
                    // A mutator's shadow may break another policy's rule.
                    each.verdict.policy = policy.clone();
                    each.verdict.denies = false;
                    found.push(Breakage { is_shadow: true, ..each });
                }
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        let owner = Owner::topmost(&document.json).unwrap_or_else(|| Owner {
            api_version: document.api_version,
            kind: document.kind,
            name: object.name().to_owned(),
            uid: object.metadata.uid.clone().unwrap_or_default(),
        });
        let namespace = object.namespace().to_owned();
        let key = [&namespace, &owner.kind, &owner.name, &owner.api_version].map(String::clone);
        let broken =
            self.broken.entry(key).or_insert(Broken { namespace, owner, breakages: Vec::new() });
        found.into_iter().for_each(|each| each.add_to(&mut broken.breakages));
        Ok(())
    }

    /// False for what an earlier workload stands for, and for what will never make a pod again.
    fn would_roll_out(&mut self, object: &Raw, document: &Document) -> bool {
        let part = |name| -> Value {
            json::member(&document.json, name)
                .and_then(|it| json::tree(it).ok())
                .unwrap_or_default()
        };
        let is_workload = WorkloadKind::find(&document.api_version, &document.kind).is_some();
        if is_workload {
            self.workloads.extend(object.metadata.uid.clone());
        }
        let metadata = part("metadata");
        if metadata["deletionTimestamp"].is_string() {
            return false;
        }
        if !is_workload && (&*document.api_version, &*document.kind) != ("v1", "Pod") {
            return true;
        }
        let owner = Owner::of(&metadata);
        if owner.as_ref().is_some_and(|owner| self.workloads.contains(&owner.uid)) {
            return false;
        }
        let has_ended = |condition: &Value| {
            condition["status"] == "True"
                && (condition["type"] == "Complete" || condition["type"] == "Failed")
        };
        match &*document.kind {
            "Pod" => !matches!(part("status")["phase"].as_str(), Some("Succeeded" | "Failed")),
            "Job" => !part("status")["conditions"].as_array().into_iter().flatten().any(has_ended),
            // An operator keeps its earlier revisions as a Deployment does.
            "ReplicaSet" => owner.is_none() || part("spec")["replicas"] != 0,
            _ => true,
        }
    }

    /// Goes on past a refusal, so that one run shows all that must be mended.
    async fn roll_out(
        &self,
        policies: &PolicySet,
        stored: &Document,
    ) -> Result<Vec<Breakage>, SubjectError> {
        let Auditor { cluster, circumstances, .. } = &self.auditor;
        let mut subject = Subject::new(stored, circumstances, cluster)?;
        let object = format!("{}/{}", stored.kind, subject.name);
        let mut breakages = Vec::new();
        for step in 0..MOST_STEPS {
            let is_expanded = step > 0;
            let routes = if is_expanded { &policies.all } else { &policies.audited };
            let terms = Terms { is_audit: true, is_expanded, ..Terms::default() };
            let decision = harness::dispatch(routes, cluster, &subject, terms).await;
            let is_adverse =
                |it: &Outcome| matches!(it, Outcome::Denied { .. } | Outcome::Fault(_));
            for each in decision.outcomes.iter().filter(|each| is_adverse(&each.outcome)) {
                let mut verdict = each.clone();
                verdict.outcome = each.outcome.redacted(&subject.request.secrets_after(&decision));
                let breakage = Breakage {
                    verdict,
                    is_shadow: false,
                    object: object.clone(),
                    kinds: vec![subject.request.attributes.kind.kind.clone()],
                };
                breakage.add_to(&mut breakages);
            }
            match self.made_from(&subject, &decision) {
                Some(next) => subject = next?,
                None => break,
            }
        }
        Ok(breakages)
    }

    /// The request that a workload's controller would send. None for any other object.
    fn made_from(
        &self,
        subject: &Subject,
        decision: &Decision,
    ) -> Option<Result<Subject, SubjectError>> {
        let attributes = &subject.request.attributes;
        workload::KINDS.iter().find(|each| each.kind == attributes.kind.kind)?;
        let (mut child, kind) = workload::expand(&json::tree(&subject.stored(decision)?).ok()?)?;
        if child["kind"] == "Pod" {
            self.built_in.admit(&attributes.namespace, &mut child);
        }
        let document = Document {
            json: json::bytes(&child).into(),
            line: 1,
            api_version: child["apiVersion"].as_str()?.into(),
            kind: child["kind"].as_str()?.into(),
        };
        let user_info = json!({
            "username": format!("system:serviceaccount:kube-system:{}", kind.account),
            "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        });
        let circumstances = Circumstances { user_info, ..Circumstances::default() };
        Some(Subject::new(&document, &circumstances, &self.auditor.cluster))
    }
}

/// The workloads and then pods, each after the kinds that make it.
fn in_a_rollout() -> impl Iterator<Item = Listable> {
    let workloads = workload::KINDS.iter().map(|it| (it.api_version, it.kind, it.plural));
    workloads.chain([("v1", "Pod", "pods")]).map(|(api_version, kind, plural)| {
        let (group, version) = kinds::split(api_version);
        let kind = GroupVersionKind::gvk(group, version, kind);
        Listable { resource: ApiResource::from_gvk_with_plural(&kind, plural), namespaced: true }
    })
}

/// A shadow that the baseline has too is no part of the change.
fn shadows(
    policies: &PolicySet,
    baseline: Option<&PolicySet>,
    problems: &mut Vec<String>,
) -> Vec<(Arc<str>, PolicySet)> {
    let mut shadows = Vec::new();
    for policy in policies.all.policies() {
        let Some(shadow) = policy.shadow() else { continue };
        let before = baseline.and_then(|baseline| baseline.get(&policy.name)?.shadow());
        if before.is_some_and(|before| before.revision == shadow.revision) {
            continue;
        }
        match policies.promoting(shadow) {
            Ok(promoted) => shadows.push((policy.name.clone(), promoted)),
            Err(conflict) => problems.push(format!("the shadow of {}: {conflict}", policy.name)),
        }
    }
    shadows
}
