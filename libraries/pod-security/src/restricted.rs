//! The checks that the restricted level adds.

use crate::review::Review;

const VOLUME_SOURCES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub fn check(pod: &Review) {
    pod.check_volumes(
        |source| VOLUME_SOURCES.contains(&source),
        "must give way to configMap, csi, downwardAPI, emptyDir, ephemeral, image, \
         persistentVolumeClaim, projected or secret",
    );
    if !pod.trusts_user_namespace() {
        non_root(pod);
    }

    // The rest are Linux's own fields, which a Windows pod may not set.
    if pod.since(25) && pod.spec.os.as_ref().is_some_and(|os| os.name == "windows") {
        return;
    }
    if pod.has_control_from(8) {
        privilege_escalation(pod);
    }
    if pod.has_control_from(19) {
        seccomp(pod);
    }
    if pod.has_control_from(22) {
        capabilities(pod);
    }
}

fn non_root(pod: &Review) {
    let pod_decides = pod.spec.security_context.run_as_non_root == Some(true);
    for (subject, context) in pod.contexts() {
        let field = "securityContext.runAsNonRoot";
        match context.run_as_non_root {
            Some(false) => pod.report(subject, field, &"must be true"),
            None if subject.is_some() && !pod_decides => {
                pod.report(subject, field, &"must be true, here or on the pod")
            }
            _ => {}
        }
        if pod.has_control_from(23) && context.run_as_user == Some(0) {
            pod.report(subject, "securityContext.runAsUser", &"must be above 0 or unset");
        }
    }
}

fn privilege_escalation(pod: &Review) {
    for container in &pod.containers {
        if container.security_context.allow_privilege_escalation != Some(false) {
            pod.report(
                Some(container),
                "securityContext.allowPrivilegeEscalation",
                &"must be false",
            );
        }
    }
}

fn seccomp(pod: &Review) {
    pod.check_profiles("seccompProfile", |context| &context.seccomp_profile);
    if pod.spec.security_context.seccomp_profile.is_some() {
        return;
    }
    for container in pod.containers.iter().filter(|c| c.security_context.seccomp_profile.is_none())
    {
        let requirement = "must be RuntimeDefault or Localhost, here or on the pod";
        pod.report(Some(container), "securityContext.seccompProfile.type", &requirement);
    }
}

fn capabilities(pod: &Review) {
    pod.check_added_capabilities(&["NET_BIND_SERVICE"]);
    for container in &pod.containers {
        if !container.security_context.capabilities.drop.iter().flatten().any(|name| name == "ALL")
        {
            pod.report(Some(container), "securityContext.capabilities.drop", &"must hold ALL");
        }
    }
}
