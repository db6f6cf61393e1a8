//! Kyverno policies of our own, for tests and benchmarks.

use serde_json::{Value, json};

const LISTS: [&str; 3] = ["containers", "=(initContainers)", "=(ephemeralContainers)"];
const CONTAINERS: &str = "request.object.spec.[containers, initContainers, ephemeralContainers][]";

/// An enforced ClusterPolicy with one rule for Pods, named `r`, that has these fields too.
pub fn policy(name: &str, fields: Value) -> Value {
    let mut rule = json!({"name": "r", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}});
    rule.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let spec = json!({"validationFailureAction": "Enforce", "background": false, "rules": [rule]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": spec})
}

/// A policy of one of the CEL kinds, for the creation of a core resource, that has these fields too.
pub fn cel_policy(kind: &str, name: &str, resource: &str, mut spec: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    spec["matchConstraints"]["resourceRules"] = json!([rule]);
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn pattern(spec: Value) -> Value {
    json!({"validate": {"message": "it is not allowed", "pattern": {"spec": spec}}})
}

pub fn deny(key: impl Into<Value>, operator: &str, value: impl Into<Value>) -> Value {
    json!({"deny": {"conditions": {"all": [{"key": key.into(), "operator": operator, "value": value.into()}]}}})
}

fn each(container: Value) -> Value {
    LISTS.iter().map(|list| (*list, json!([container]))).collect()
}

/// A pattern for the security context of the pod and of each container.
fn anywhere(context: Value) -> Value {
    let mut spec = each(json!({"=(securityContext)": context}));
    spec["=(securityContext)"] = context;
    spec
}

/// The context is needed on the pod, or else on every container.
fn somewhere(context: Value, optional: Value) -> Value {
    let [mut on_pod, mut on_each] =
        [each(json!({"=(securityContext)": optional})), each(json!({"securityContext": context}))];
    (on_pod["securityContext"], on_each["=(securityContext)"]) = (context, optional);
    json!({"validate": {"anyPattern": [{"spec": on_pod}, {"spec": on_each}]}})
}

pub fn no_privileged(name: &str) -> Value {
    policy(name, pattern(each(json!({"=(securityContext)": {"=(privileged)": "false"}}))))
}

/// Seventeen policies that together cover the restricted Pod Security Standard.
pub fn restricted() -> Vec<Value> {
    let added = format!("{{{{ {CONTAINERS}.securityContext.capabilities.add[] }}}}");
    let mut dropping =
        deny("ALL", "AnyNotIn", "{{ element.securityContext.capabilities.drop || `[]` }}");
    dropping["list"] = CONTAINERS.into();
    let sources = [
        "name",
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "persistentVolumeClaim",
        "projected",
        "secret",
        "",
    ];
    let confined = "RuntimeDefault | Localhost";
    let profile = "=(container.apparmor.security.beta.kubernetes.io/*)";
    let all = [
        (
            "host-process",
            pattern(anywhere(json!({"=(windowsOptions)": {"=(hostProcess)": "false"}}))),
        ),
        (
            "host-namespaces",
            pattern(
                json!({"=(hostPID)": "false", "=(hostIPC)": "false", "=(hostNetwork)": "false"}),
            ),
        ),
        ("host-path", pattern(json!({"=(volumes)": [{"X(hostPath)": "null"}]}))),
        ("host-ports", pattern(each(json!({"=(ports)": [{"=(hostPort)": 0}]})))),
        ("proc-mount", pattern(each(json!({"=(securityContext)": {"=(procMount)": "Default"}})))),
        (
            "se-linux",
            pattern(anywhere(
                json!({"=(seLinuxOptions)": {"=(type)": "container_*t", "X(user)": "null", "X(role)": "null"}}),
            )),
        ),
        (
            "app-armor",
            json!({"validate": {"pattern": {"=(metadata)": {"=(annotations)": {profile: "runtime/default | localhost/*"}}}}}),
        ),
        ("seccomp", pattern(anywhere(json!({"=(seccompProfile)": {"=(type)": confined}})))),
        (
            "sysctls",
            pattern(
                json!({"=(securityContext)": {"=(sysctls)": [{"=(name)": "kernel.shm_rmid_forced | net.ipv4.tcp_syncookies"}]}}),
            ),
        ),
        (
            "added-capabilities",
            json!({"validate": deny(added, "AnyNotIn", json!(["NET_BIND_SERVICE"]))}),
        ),
        ("dropped-capabilities", json!({"validate": {"foreach": [dropping]}})),
        (
            "volume-types",
            json!({"validate": deny("{{ request.object.spec.volumes[].keys(@)[] || '' }}", "AnyNotIn", json!(sources))}),
        ),
        (
            "escalation",
            pattern(each(json!({"securityContext": {"allowPrivilegeEscalation": "false"}}))),
        ),
        ("user", pattern(anywhere(json!({"=(runAsUser)": ">0"})))),
        (
            "non-root",
            somewhere(json!({"runAsNonRoot": "true"}), json!({"=(runAsNonRoot)": "true"})),
        ),
        (
            "some-seccomp",
            somewhere(
                json!({"seccompProfile": {"type": confined}}),
                json!({"=(seccompProfile)": {"=(type)": confined}}),
            ),
        ),
    ];
    all.into_iter()
        .map(|(name, fields)| policy(name, fields))
        .chain([no_privileged("privileged")])
        .collect()
}

pub fn stream(documents: &[Value]) -> String {
    documents.iter().map(|document| format!("---\n{document}\n")).collect()
}

/// Pods that stray from the restricted standard, of which every third is within a Deployment or a CronJob.
pub fn workloads(count: usize) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(21);
    let each = |number: usize| {
        let mut pod = crate::pods::generate(&mut rng);
        let metadata = json!({"name": format!("w{number}"), "namespace": "default"});
        json_patch::merge(&mut pod, &json!({"metadata": metadata}));
        let spec = json!({"template": {"metadata": pod["metadata"], "spec": pod["spec"]}});
        match number % 6 {
            2 => {
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
            }
            5 => {
                json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata, "spec": {"jobTemplate": {"spec": spec}}})
            }
            _ => pod,
        }
    };
    (0..count).map(each).collect()
}
