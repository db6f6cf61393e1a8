//! The checks of the baseline level, which the restricted level includes.

use crate::pod::{APPARMOR_ANNOTATION, POD_SECCOMP_ANNOTATION, SECCOMP_ANNOTATION};
use crate::review::Review;

const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Each with the minor version that first allowed it.
const SYSCTLS: [(&str, u32); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];
const SELINUX_TYPES: [(&str, u32); 4] = [
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];

const NOT_TRUE: &str = "must be false or unset";
const UNSET: &str = "must be unset";

pub fn check(pod: &Review) {
    host_access(pod);
    containers(pod);
    app_armor(pod);
    se_linux(pod);
    sysctls(pod);
    if pod.has_control_from(34) {
        handler_hosts(pod);
    }
    if !pod.restricted_since(0) {
        pod.check_volumes(|source| source != "hostPath", UNSET);
    }
    if !pod.restricted_since(22) {
        pod.check_added_capabilities(&CAPABILITIES);
    }
    if !pod.since(19) {
        seccomp_annotations(pod);
    } else if !pod.restricted_since(19) {
        pod.check_profiles("seccompProfile", |context| &context.seccomp_profile);
    }
}

fn host_access(pod: &Review) {
    let spec = &pod.spec;
    for (field, value) in
        [("hostNetwork", spec.host_network), ("hostPID", spec.host_pid), ("hostIPC", spec.host_ipc)]
    {
        if value == Some(true) {
            pod.report(None, field, &NOT_TRUE);
        }
    }
    for (subject, context) in pod.contexts() {
        if context
            .windows_options
            .as_ref()
            .is_some_and(|options| options.host_process == Some(true))
        {
            pod.report(subject, "securityContext.windowsOptions.hostProcess", &NOT_TRUE);
        }
    }
}

fn containers(pod: &Review) {
    let may_unmask = pod.trusts_user_namespace() && !pod.restricted_since(0);
    for container in &pod.containers {
        let context = &container.security_context;
        if context.privileged == Some(true) {
            pod.report(Some(container), "securityContext.privileged", &NOT_TRUE);
        }
        if !may_unmask && context.proc_mount.as_ref().is_some_and(|mount| mount != "Default") {
            pod.report(Some(container), "securityContext.procMount", &"must be Default or unset");
        }
        for port in container
            .ports
            .iter()
            .flatten()
            .filter_map(|port| port.host_port)
            .filter(|port| *port != 0)
        {
            pod.report(
                Some(container),
                "ports[*].hostPort",
                &format_args!("is {port} and must be 0 or unset"),
            );
        }
    }
}

fn app_armor(pod: &Review) {
    pod.check_profiles("appArmorProfile", |context| &context.app_armor_profile);
    for (key, profile) in pod.metadata.profiles() {
        let confined =
            matches!(profile, "" | "runtime/default") || profile.starts_with("localhost/");
        if key.starts_with(APPARMOR_ANNOTATION) && !confined {
            pod.report_annotation(key, "runtime/default, localhost/NAME or unset");
        }
    }
}

fn seccomp_annotations(pod: &Review) {
    for (key, profile) in pod.metadata.profiles() {
        let container = key.strip_prefix(SECCOMP_ANNOTATION);
        let applies = key == POD_SECCOMP_ANNOTATION
            || pod.containers.iter().any(|c| Some(c.name.as_str()) == container);
        let confined = matches!(profile, "runtime/default" | "docker/default")
            || profile.starts_with("localhost/");
        if applies && !confined {
            pod.report_annotation(key, "runtime/default, docker/default, localhost/NAME or unset");
        }
    }
}

fn se_linux(pod: &Review) {
    for (subject, context) in pod.contexts() {
        let Some(options) = &context.se_linux_options else { continue };
        let types = allowed(pod, &SELINUX_TYPES);
        if text(&options.r#type).is_some_and(|name| !types.contains(&name)) {
            let requirement = format!("must be unset or one of {}", types.join(", "));
            pod.report(subject, "securityContext.seLinuxOptions.type", &requirement);
        }
        if text(&options.user).is_some() {
            pod.report(subject, "securityContext.seLinuxOptions.user", &UNSET);
        }
        if text(&options.role).is_some() {
            pod.report(subject, "securityContext.seLinuxOptions.role", &UNSET);
        }
    }
}

fn sysctls(pod: &Review) {
    let Some(sysctls) = &pod.spec.security_context.sysctls else { return };
    let names = sysctls.iter().map(|it| &it.name);
    pod.report_items(None, "securityContext.sysctls", names, &allowed(pod, &SYSCTLS));
}

fn handler_hosts(pod: &Review) {
    for container in &pod.containers {
        for (field, handler) in [
            ("livenessProbe", &container.liveness_probe),
            ("readinessProbe", &container.readiness_probe),
            ("startupProbe", &container.startup_probe),
            ("lifecycle.postStart", &container.lifecycle.post_start),
            ("lifecycle.preStop", &container.lifecycle.pre_stop),
        ] {
            let Some(handler) = handler else { continue };
            for (action, target) in
                [("httpGet", &handler.http_get), ("tcpSocket", &handler.tcp_socket)]
            {
                if target.as_ref().is_some_and(|target| text(&target.host).is_some()) {
                    pod.report(Some(container), &format!("{field}.{action}.host"), &UNSET);
                }
            }
        }
    }
}

fn allowed(pod: &Review, table: &[(&'static str, u32)]) -> Vec<&'static str> {
    table.iter().filter(|(_, minor)| pod.since(*minor)).map(|(name, _)| *name).collect()
}

/// Empty text counts as unset.
fn text(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
