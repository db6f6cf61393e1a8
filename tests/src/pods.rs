//! Seeded pods that are valid, and that stray from the restricted standard in a few ways each.

use fastrand::Rng;
use serde_json::{Value, json};

/// A place in the pod, or in a container, and values that it may take. Null removes it.
type Deviation = (&'static str, Value);

fn of_context() -> Vec<Deviation> {
    let profiles = json!([
        null, {"type": "Unconfined"}, {"type": "RuntimeDefault"},
        {"type": "Localhost", "localhostProfile": "own"},
    ]);
    let se_linux = json!([
        {"type": "container_t"}, {"type": "container_engine_t"}, {"type": "spc_t"},
        {"user": "root"}, {"role": "admin"}, {"level": "s0"},
    ]);
    vec![
        ("runAsNonRoot", json!([null, true, false])),
        ("runAsUser", json!([0, 1000])),
        ("seccompProfile", profiles.clone()),
        ("appArmorProfile", profiles),
        ("seLinuxOptions", se_linux),
        ("windowsOptions", json!([{"hostProcess": false}])),
    ]
}

fn of_container() -> Vec<Deviation> {
    let handlers = json!([
        {"httpGet": {"port": 80}}, {"httpGet": {"port": 80, "host": "other"}},
        {"tcpSocket": {"port": 80, "host": "other"}},
    ]);
    let capabilities = json!([
        null, {"drop": ["NET_RAW"]}, {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
        {"drop": ["ALL"], "add": ["CHOWN"]}, {"drop": ["ALL"], "add": ["SYS_TIME"]},
    ]);
    let privileged = json!({"privileged": true, "allowPrivilegeEscalation": true});
    vec![
        ("securityContext", json!([null, privileged])),
        ("securityContext/allowPrivilegeEscalation", json!([null, true])),
        ("securityContext/capabilities", capabilities),
        ("securityContext/procMount", json!(["Default", "Unmasked"])),
        ("ports", json!([[{"containerPort": 80}], [{"containerPort": 80, "hostPort": 80}]])),
        ("livenessProbe", handlers.clone()),
        ("readinessProbe", handlers.clone()),
        ("startupProbe", handlers.clone()),
        ("lifecycle/postStart", handlers.clone()),
        ("lifecycle/preStop", handlers),
        ("image", json!(["nginx", "registry.example.com/app:latest", "other.example.com/app:1"])),
        (
            "resources",
            json!([null, {"limits": {"memory": "3Gi"}}, {"requests": {"memory": "1Ki"}}]),
        ),
    ]
}

fn of_pod() -> Vec<Deviation> {
    let volumes = [
        json!({"emptyDir": {}}),
        json!({"secret": {"secretName": "a"}}),
        json!({"hostPath": {"path": "/"}}),
        json!({"nfs": {"server": "nfs.example.com", "path": "/"}}),
    ];
    let named = |mut volume: Value| {
        volume["name"] = "data".into();
        json!([volume])
    };
    let sysctls = [
        "kernel.shm_rmid_forced",
        "kernel.msgmax",
        "net.ipv4.ip_local_reserved_ports",
        "net.ipv4.tcp_fin_timeout",
        "net.ipv4.tcp_rmem",
    ];
    let app_armor = "container.apparmor.security.beta.kubernetes.io/app";
    let seccomp = "seccomp.security.alpha.kubernetes.io/pod";
    let annotations = json!([
        {app_armor: "unconfined"}, {app_armor: "localhost/own"},
        {seccomp: "unconfined"}, {seccomp: "runtime/default"},
    ]);
    vec![
        ("spec/hostNetwork", json!([true, false])),
        ("spec/hostPID", json!([true])),
        ("spec/hostIPC", json!([true])),
        ("spec/volumes", volumes.into_iter().map(named).collect()),
        (
            "spec/securityContext/sysctls",
            sysctls.map(|it| json!([{"name": it, "value": "1"}])).into(),
        ),
        ("metadata/annotations", annotations),
        ("metadata/labels", json!([null, {"team": "7"}, {"other": "shop"}])),
    ]
}

fn stray(rng: &mut Rng, mut target: &mut Value, deviations: Vec<Deviation>) {
    let (path, values) = rng.choice(deviations).unwrap();
    for key in path.split('/') {
        target = &mut target[key];
    }
    *target = rng.choice(values.as_array().unwrap()).unwrap().clone();
}

pub fn generate(rng: &mut Rng) -> Value {
    let container = |name| {
        json!({
            "name": name, "image": "registry.example.com/app:1",
            "resources": {"limits": {"memory": "1Gi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "generated", "labels": {"team": "shop"}},
        "spec": {
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container("app")],
            "initContainers": [container("sidecar")],
        },
    });
    // Only an init container that restarts may have probes and hooks.
    pod["spec"]["initContainers"][0]["restartPolicy"] = "Always".into();
    if rng.u8(..20) == 0 {
        return on_windows(rng, pod);
    }
    for _ in 0..rng.u8(1..=2) {
        let list = if rng.bool() { "containers" } else { "initContainers" };
        match rng.u8(..7) {
            0 | 1 => stray(rng, &mut pod, of_pod()),
            2 => stray(rng, &mut pod["spec"]["securityContext"], of_context()),
            3 => stray(rng, &mut pod["spec"][list][0]["securityContext"], of_context()),
            _ => stray(rng, &mut pod["spec"][list][0], of_container()),
        }
    }
    // What the API server demands beside these.
    if pod.to_string().contains("Unmasked") {
        pod["spec"]["hostUsers"] = false.into();
    }
    if pod["metadata"]["annotations"].to_string().contains("seccomp") {
        pod["spec"]["securityContext"]["seccompProfile"] = Value::Null;
    }
    pod
}

fn on_windows(rng: &mut Rng, mut pod: Value) -> Value {
    let host_process = rng.bool();
    pod["spec"] = json!({
        "os": {"name": "windows"},
        "hostNetwork": host_process,
        "securityContext": {"runAsNonRoot": true, "windowsOptions": {"hostProcess": host_process}},
        "containers": [{"name": "app", "image": "registry.example.com/app:1"}],
    });
    pod
}
