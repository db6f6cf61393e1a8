//! This module prepares an object for storage, as the API server does after the mutators and before
//! the validators.
//!
//! A uid and a generated name get stand-ins, since policies may count on there being one. Addresses
//! and ports that the cluster would choose stay absent.

use serde_json::{Value, json};
use tollgate_api::digest::Digest;
use tollgate_api::kinds::split;
use tollgate_api::review::Labels;

use super::conversion::{CURRENT_METRICS, TEMPLATE_GENERATION, drop_annotations};
use super::decode::{Decoder, Route};
use super::error::SentError;
use super::fields::{
    copy, default, entries, is_zero, items, items_mut, push, reach, remove, set, text, type_of,
};
use super::{defaults, pod_creation};
use crate::model::Model;

/// The metadata that only the API server sets.
const SYSTEM_FIELDS: [&str; 5] =
    ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"];
/// In place of the five random characters of a generated name.
const NAME_SUFFIX: &str = "xxxxx";
const MAX_NAME_PREFIX: usize = 58;

/// When and by whom an object is created.
pub struct Creation<'a> {
    /// None if that is not known.
    pub time: Option<jiff::Timestamp>,
    pub user_info: &'a Value,
}

impl Model {
    /// Removes what only the API server may set from a new object, as it does before any mutator.
    pub fn clear_system_fields(object: &mut Value) {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !SYSTEM_FIELDS.contains(&key.as_str()));
        }
    }

    /// What validators are sent on CREATE. `object` is as [`Self::as_sent`] gives it.
    pub fn as_created(&self, mut object: Value, creation: &Creation) -> Value {
        if !is_stored(&object) {
            return object;
        }
        let now = json!(creation.time.map(|time| format!("{time:.0}")));
        Self::clear_system_fields(&mut object);
        identify(&mut object);
        if !now.is_null() {
            set(reach(&mut object, &["metadata"]), "creationTimestamp", now.clone());
        }
        if counts_generations(&object) {
            set(reach(&mut object, &["metadata"]), "generation", 1);
        }
        self.reset_status(&mut object, &now);
        complete_new(&mut object);
        complete(&mut object);
        match built_in_kind(&object) {
            "CertificateSigningRequest" => {
                for key in ["username", "uid", "groups", "extra"] {
                    copy(reach(&mut object, &["spec"]), key, creation.user_info);
                }
            }
            "HorizontalPodAutoscaler" => drop_annotations(&mut object, &[CURRENT_METRICS]),
            "Node" => {
                remove(&mut object, "/spec", "configSource");
                remove(&mut object, "/status", "config");
            }
            "DaemonSet" if template_generation(&object) < 1 => {
                set_template_generation(&mut object, 1)
            }
            _ => {}
        }
        object
    }

    /// What mutators are sent on UPDATE. kubectl merges a manifest into the stored object, which so
    /// keeps what the API server gave it. `object` is as [`Self::as_sent`] gives it.
    pub fn as_applied(&self, mut object: Value, old: &Value) -> Value {
        if !is_stored(&object) {
            return object;
        }
        let is_manifest = object["metadata"]["uid"].is_null();
        let metadata = reach(&mut object, &["metadata"]);
        for key in SYSTEM_FIELDS.into_iter().chain(["resourceVersion"]) {
            if let Some(value) = old["metadata"].get(key) {
                default(metadata, key, value.clone());
            }
        }
        copy(metadata, "generation", &old["metadata"]);
        if self.has_status(&object) {
            copy(&mut object, "status", old);
        }
        if is_manifest {
            complete_new(&mut object);
        }
        keep_from_old(&mut object, old);
        complete(&mut object);
        object
    }

    /// What validators are sent on UPDATE. `object` is what the mutators left.
    pub fn as_updated(&self, object: Value, old: &Value) -> Value {
        let mut object = self.as_applied(object, old);
        if built_in_kind(&object) == "DaemonSet"
            && object["spec"]["template"] != old["spec"]["template"]
        {
            set_template_generation(&mut object, template_generation(old).saturating_add(1));
        }
        if is_stored(&object) && is_new_generation(&object, old) {
            let generation = old["metadata"]["generation"].as_i64().unwrap_or_default();
            set(reach(&mut object, &["metadata"]), "generation", generation.saturating_add(1));
        }
        object
    }

    /// An object that is in the cluster, as a read would give it. Unlike a new object, it keeps the
    /// status and the metadata that it states. One with a uid is taken to come from a cluster.
    pub fn as_stored(&self, manifest: Value) -> Result<Value, SentError> {
        let status = manifest.get("status").filter(|status| !is_zero(status)).cloned();
        let sent = self.as_sent(manifest)?;
        if !sent["metadata"]["uid"].is_null() || !is_stored(&sent) {
            return Ok(sent);
        }
        let metadata = sent["metadata"].clone();
        let requester = sent["spec"].get("username").map(|_| sent["spec"].clone());
        let creation = Creation { time: None, user_info: &requester.unwrap_or_default() };
        let mut stored = self.as_created(sent, &creation);
        for key in SYSTEM_FIELDS.into_iter().chain(["generation"]) {
            if let Some(value) = metadata.get(key) {
                set(reach(&mut stored, &["metadata"]), key, value.clone());
            }
        }
        if let Some(status) = status {
            set(&mut stored, "status", status);
        }
        Decoder { model: self, route: Route::Stored }.object(&mut stored)?;
        Ok(stored)
    }

    /// Whether the status is written through a subresource, and so not with the object.
    fn has_status(&self, object: &Value) -> bool {
        let (api_version, kind) = type_of(object);
        let (group, version) = split(api_version);
        let served = self.equivalents(group, &self.resource(api_version, kind).plural);
        served.iter().any(|it| it.sub_resource == "status" && it.version == version)
    }

    fn reset_status(&self, object: &mut Value, now: &Value) {
        let status = match built_in_kind(object) {
            "Pod" => pod_creation::status(&object["spec"], now),
            "Namespace" => json!({"phase": "Active"}),
            "PersistentVolume" => json!({"phase": "Pending", "lastPhaseTransitionTime": now}),
            "PersistentVolumeClaim" => json!({}),
            "APIService" if object["spec"]["service"].is_null() => json!({"conditions": [{
                "type": "Available",
                "status": "True",
                "lastTransitionTime": now,
                "reason": "Local",
                "message": "Local APIServices are always available",
            }]}),
            "Node" | "ServiceCIDR" => return,
            _ if !self.has_status(object) => return,
            _ => match self.empty_status(object) {
                Some(status) => status,
                None => return drop(remove(object, "", "status")),
            },
        };
        set(object, "status", status);
    }

    /// None for a custom kind, which then has no status at all.
    fn empty_status(&self, object: &Value) -> Option<Value> {
        let (api_version, kind) = type_of(object);
        let name = self
            .schema_name(api_version, kind)
            .filter(|name| tollgate_kubernetes::is_go_type(name))?;
        let schema = self.schema(name)?;
        let name = schema.properties.get("status")?.reference.as_ref()?;
        let mut status = json!({});
        Decoder { model: self, route: Route::Decoded }.named(&mut status, name).ok()?;
        Some(status)
    }
}

/// Empty for a custom kind, which may have the name of a built-in one.
fn built_in_kind(object: &Value) -> &str {
    let (api_version, kind) = type_of(object);
    if Model::is_built_in(split(api_version).0) { kind } else { "" }
}

/// A review and the like are answered, and not stored.
fn is_stored(object: &Value) -> bool {
    let kind = built_in_kind(object);
    !(kind.ends_with("Review")
        || kind.ends_with("Options")
        || matches!(kind, "Binding" | "Eviction" | "Scale" | "TokenRequest"))
}

/// Gives the object a name if it has none, and a uid that is the same whenever its name is.
fn identify(object: &mut Value) {
    let kind = text(&object["kind"]).to_owned();
    let metadata = reach(object, &["metadata"]);
    if let Some(prefix) = metadata["generateName"].as_str() {
        let name =
            format!("{}{NAME_SUFFIX}", &prefix[..prefix.floor_char_boundary(MAX_NAME_PREFIX)]);
        default(metadata, "name", name);
    }
    let hex = Digest::of(format!("{kind}/{}/{}", metadata["namespace"], metadata["name"])).hex();
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &hex[range]);
    set(metadata, "uid", groups.join("-"));
    let name = metadata["name"].clone();
    if built_in_kind(object) == "Namespace" && !name.is_null() {
        set(reach(object, &["metadata", "labels"]), Labels::NAMESPACE_NAME, name);
    }
}

fn counts_generations(object: &Value) -> bool {
    match split(type_of(object).0).0 {
        "" => matches!(built_in_kind(object), "Pod" | "PodTemplate" | "ReplicationController"),
        "apps" => object["kind"] != "ControllerRevision",
        "networking.k8s.io" => !matches!(built_in_kind(object), "IPAddress" | "ServiceCIDR"),
        "resource.k8s.io" => !built_in_kind(object).starts_with("ResourceClaim"),
        "admissionregistration.k8s.io"
        | "apiextensions.k8s.io"
        | "batch"
        | "discovery.k8s.io"
        | "flowcontrol.apiserver.k8s.io"
        | "policy"
        | "scheduling.k8s.io" => true,
        _ => built_in_kind(object).is_empty(),
    }
}

fn is_new_generation(object: &Value, old: &Value) -> bool {
    let mut keys = entries(object).chain(entries(old)).map(|(key, _)| key);
    let has_changed = keys.any(|key| key != "metadata" && object[key] != old[key]);
    let differs_in = |key: &str| object["metadata"][key] != old["metadata"][key];
    match built_in_kind(object) {
        "Deployment" => has_changed || differs_in("annotations"),
        "EndpointSlice" => has_changed || differs_in("labels"),
        "CSIDriver" => has_changed,
        "PriorityClass" => false,
        _ => has_changed && counts_generations(object),
    }
}

/// What only a new object gains.
fn complete_new(object: &mut Value) {
    match built_in_kind(object) {
        "Pod" => pod_creation::complete_spec(object),
        "Job" if object["spec"]["manualSelector"] != true => select_own_pods(object),
        "Namespace" if !items(&object["spec"]["finalizers"]).contains(&"kubernetes".into()) => {
            push(reach(object, &["spec"]), "finalizers", "kubernetes");
        }
        "CustomResourceDefinition" => defaults::custom_resource_definition(object),
        "EndpointSlice" => {
            for endpoint in items_mut(object, "endpoints") {
                remove(endpoint, "", "deprecatedTopology");
            }
        }
        _ => {}
    }
}

/// What an object gains or loses at each write.
fn complete(object: &mut Value) {
    match built_in_kind(object) {
        "PersistentVolumeClaim" => match_data_sources(reach(object, &["spec"])),
        "Service" if object["spec"]["type"] != "ExternalName" => {
            let spec = reach(object, &["spec"]);
            if let Some(address) = spec.get("clusterIP").cloned() {
                default(spec, "clusterIPs", [address]);
            }
            let has_no_family = spec["clusterIP"] == "None" && is_zero(&spec["selector"]);
            default(
                spec,
                "ipFamilyPolicy",
                if has_no_family { "RequireDualStack" } else { "SingleStack" },
            );
        }
        "ServiceAccount" => {
            for secret in items_mut(object, "secrets").filter_map(Value::as_object_mut) {
                secret.retain(|key, _| key == "name");
            }
        }
        _ => {}
    }
}

/// What an update cannot change, or keeps if it does not say.
fn keep_from_old(object: &mut Value, old: &Value) {
    match built_in_kind(object) {
        "CertificateSigningRequest" => copy(object, "spec", old),
        // The stored one took its labels from those that its template was given.
        "Job" => defaults::job(object),
        "Namespace" => copy(reach(object, &["spec"]), "finalizers", &old["spec"]),
        "DaemonSet" => set_template_generation(object, template_generation(old)),
        "Service" if object["spec"]["type"] != "ExternalName" => {
            keep_allocations(reach(object, &["spec"]), &old["spec"]);
        }
        _ => {}
    }
}

fn keep_allocations(spec: &mut Value, old: &Value) {
    let has_node_ports = spec["type"] != "ClusterIP";
    let has_health_port =
        spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local";
    let health_port = has_health_port.then_some("healthCheckNodePort");
    for key in
        ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"].into_iter().chain(health_port)
    {
        if let Some(value) = old.get(key) {
            default(spec, key, value.clone());
        }
    }
    for port in items_mut(spec, "ports").filter(|_| has_node_ports) {
        let earlier = items(&old["ports"]).iter().find(|earlier| earlier["name"] == port["name"]);
        if let Some(number) = earlier.and_then(|earlier| earlier.get("nodePort")) {
            default(port, "nodePort", number.clone());
        }
    }
}

fn select_own_pods(job: &mut Value) {
    const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";
    let name = text(&job["metadata"]["name"]).to_owned();
    let uid = text(&job["metadata"]["uid"]).to_owned();
    let labels = reach(job, &["spec", "template", "metadata", "labels"]);
    default(labels, "job-name", &*name);
    default(labels, "batch.kubernetes.io/job-name", name);
    default(labels, "controller-uid", &*uid);
    default(labels, UID_LABEL, &*uid);
    labels.sort_all_objects();
    default(reach(job, &["spec", "selector", "matchLabels"]), UID_LABEL, uid);
}

/// `dataSource` is the older form of `dataSourceRef`, and takes only claims and snapshots.
fn match_data_sources(spec: &mut Value) {
    let source = spec["dataSource"].clone();
    let mut reference = spec["dataSourceRef"].clone();
    if !reference.is_null() {
        if remove(&mut reference, "", "namespace").is_none_or(|namespace| is_zero(&namespace)) {
            default(spec, "dataSource", reference);
        }
        return;
    }
    match (text(&source["apiGroup"]), text(&source["kind"])) {
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot") => {
            set(spec, "dataSourceRef", source);
        }
        _ => drop(remove(spec, "", "dataSource")),
    }
}

fn template_generation(daemon_set: &Value) -> i64 {
    text(&daemon_set["metadata"]["annotations"][TEMPLATE_GENERATION]).parse().unwrap_or_default()
}

fn set_template_generation(daemon_set: &mut Value, generation: i64) {
    set(
        reach(daemon_set, &["metadata", "annotations"]),
        TEMPLATE_GENERATION,
        generation.to_string(),
    );
}
