//! Enforces the Pod Security Standards on workloads.

use tollgate_pod_security::{Pod, Settings};
use tollgate_sdk::prelude::*;

#[policy(
    validate,
    workloads,
    settings_schema = "settings.schema.json",
    reads_pod = [
        "/metadata/annotations",
        "/spec/hostIPC",
        "/spec/hostNetwork",
        "/spec/hostPID",
        "/spec/hostUsers",
        "/spec/os/name",
        "/spec/securityContext/appArmorProfile",
        "/spec/securityContext/runAsNonRoot",
        "/spec/securityContext/runAsUser",
        "/spec/securityContext/seLinuxOptions",
        "/spec/securityContext/seccompProfile",
        "/spec/securityContext/sysctls",
        "/spec/securityContext/windowsOptions/hostProcess",
        "/spec/volumes",
    ],
    reads_containers = [
        "/name",
        "/image",
        "/ports/hostPort",
        "/securityContext/allowPrivilegeEscalation",
        "/securityContext/appArmorProfile",
        "/securityContext/capabilities",
        "/securityContext/privileged",
        "/securityContext/procMount",
        "/securityContext/runAsNonRoot",
        "/securityContext/runAsUser",
        "/securityContext/seLinuxOptions",
        "/securityContext/seccompProfile",
        "/securityContext/windowsOptions/hostProcess",
        "/lifecycle/postStart/httpGet/host",
        "/lifecycle/postStart/tcpSocket/host",
        "/lifecycle/preStop/httpGet/host",
        "/lifecycle/preStop/tcpSocket/host",
        "/livenessProbe/httpGet/host",
        "/livenessProbe/tcpSocket/host",
        "/readinessProbe/httpGet/host",
        "/readinessProbe/tcpSocket/host",
        "/startupProbe/httpGet/host",
        "/startupProbe/tcpSocket/host",
    ],
)]
fn pod_security(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(pod) = request.pod::<Pod>()? else { return Ok(allow()) };
    let review = tollgate_pod_security::review(pod, settings);
    let violations: Vec<_> = review.findings.take().into_iter().map(|it| it.text).collect();
    if violations.is_empty() {
        return Ok(allow());
    }

    let message = format!("violates Pod Security {}: {}", review.standard(), violations.join("; "));
    match request.old_pod::<Pod>()? {
        Some(old) if old.metadata.profiles().eq(review.metadata.profiles()) => {
            request.judge_pod([message])
        }
        _ => Ok(deny(message)),
    }
}

#[cfg(test)]
mod tests;
