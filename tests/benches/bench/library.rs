//! Policies from clones of the public libraries.
//!
//! `KYVERNO_POLICIES` names a clone of kyverno/policies, and `GATEKEEPER_LIBRARY` one of
//! open-policy-agent/gatekeeper-library.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};

/// Where a Kyverno policy has one of these keys, it needs more than the request.
const BEYOND_THE_REQUEST: [&str; 8] = [
    "apiCall",
    "clusterRoles",
    "configMap",
    "globalReference",
    "imageRegistry",
    "namespaceSelector",
    "roles",
    "targets",
];

pub struct Clones {
    pub gatekeeper: PathBuf,
    pub kyverno: PathBuf,
}

/// A ConstraintTemplate, and a Constraint of its kind with the same name.
pub struct Constrained {
    pub template: Value,
    pub constraint: Value,
}

impl Clones {
    /// None, with a line that says so, if the variables are not set.
    pub fn named() -> Option<Self> {
        let named = || {
            let gatekeeper = env::var_os("GATEKEEPER_LIBRARY")?.into();
            let kyverno = env::var_os("KYVERNO_POLICIES")?.into();
            Some(Self { gatekeeper, kyverno })
        };
        named().or_else(|| {
            println!(
                "Left out: set KYVERNO_POLICIES and GATEKEEPER_LIBRARY to the absolute paths of \
                 clones of kyverno/policies and open-policy-agent/gatekeeper-library."
            );
            None
        })
    }

    /// The templates that judge pods with no inventory. Each has its first sample Constraint, set
    /// to refuse and to match every pod.
    pub fn constraints(&self) -> Vec<Constrained> {
        let constrained = |folder: PathBuf| {
            let template = first_document(&folder.join("template.yaml"))?;
            let sample = folders(&folder.join("samples")).into_iter().next()?;
            let mut constraint = first_document(&sample.join("constraint.yaml"))?;
            let is_for_pods = constraint["spec"]["match"]["kinds"].to_string().contains("\"Pod\"");
            if !is_for_pods || template.to_string().contains("data.inventory") {
                return None;
            }
            constraint["metadata"] = json!({"name": template["metadata"]["name"]});
            constraint["spec"]["enforcementAction"] = "deny".into();
            constraint["spec"]["match"] = json!({"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]});
            Some(Constrained { template, constraint })
        };
        let groups = folders(&self.gatekeeper.join("library"));
        groups.iter().flat_map(|group| folders(group)).filter_map(constrained).collect()
    }

    /// The ClusterPolicies that only validate, and judge pods from the request alone, set to refuse.
    pub fn validators(&self) -> Vec<Value> {
        let mut policies = self.cluster_policies("validate");
        for policy in &mut policies {
            policy["spec"]["validationFailureAction"] = "Enforce".into();
            for rule in policy["spec"]["rules"].as_array_mut().unwrap() {
                rule["validate"].as_object_mut().unwrap().remove("failureAction");
            }
        }
        policies
    }

    /// The first ten ClusterPolicies that only mutate, and change pods from the request alone.
    pub fn mutators(&self) -> Vec<Value> {
        let mut policies = self.cluster_policies("mutate");
        policies.retain(|policy| rules(policy).iter().all(|rule| matches(rule, "Pod")));
        policies.truncate(10);
        policies
    }

    fn cluster_policies(&self, action: &str) -> Vec<Value> {
        let is_wanted = |policy: &Value| {
            let spec = policy["spec"].to_string();
            policy["kind"] == "ClusterPolicy"
                && rules(policy).iter().all(|rule| rule.get(action).is_some())
                && rules(policy).iter().any(|rule| matches(rule, "Pod") || matches(rule, "*"))
                && !BEYOND_THE_REQUEST.iter().any(|key| spec.contains(&format!("\"{key}\":")))
        };
        let groups = ["pod-security", "best-practices", "other"];
        let files = groups.iter().flat_map(|group| policy_files(&self.kyverno.join(group)));
        files.filter_map(|file| first_document(&file)).filter(is_wanted).collect()
    }
}

fn rules(policy: &Value) -> &[Value] {
    policy["spec"]["rules"].as_array().map_or(&[], Vec::as_slice)
}

/// Whether a Kyverno rule names this kind.
fn matches(rule: &Value, kind: &str) -> bool {
    let matching = &rule["match"];
    let listed = ["any", "all"].into_iter().filter_map(|key| matching[key].as_array()).flatten();
    let mut kinds = listed
        .chain([matching])
        .filter_map(|filter| filter["resources"]["kinds"].as_array())
        .flatten();
    kinds.any(|named| named == kind)
}

/// The files below a folder of kyverno/policies that are named for their own folder, in order.
pub fn policy_files(folder: &Path) -> Vec<PathBuf> {
    let name = folder.file_name().unwrap_or_default().display();
    let own = Some(folder.join(format!("{name}.yaml"))).filter(|file| file.is_file());
    own.into_iter().chain(folders(folder).iter().flat_map(|below| policy_files(below))).collect()
}

pub fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).unwrap_or_else(|it| panic!("{}: {it}", parent.display()));
    let mut folders: Vec<_> =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}

fn first_document(file: &Path) -> Option<Value> {
    let text = fs::read_to_string(file).ok()?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
        .unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    documents.into_iter().next()
}
