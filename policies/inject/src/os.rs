//! The API server refuses a container whose security settings are for another operating system
//! than the one that its pod names.

use tollgate_sdk::prelude::*;

const LINUX_ONLY: [&str; 10] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxOptions",
    "seccompProfile",
];
const WINDOWS_ONLY: [&str; 1] = ["windowsOptions"];

/// Why this container cannot join the pod, if it cannot.
pub fn misfit(container: &Value, spec: &Value) -> Option<String> {
    let (os, refused) = match spec["os"]["name"].as_str()? {
        "windows" => ("Windows", &LINUX_ONLY[..]),
        "linux" => ("Linux", &WINDOWS_ONLY[..]),
        _ => return None,
    };
    let field = refused.iter().find(|field| !container["securityContext"][field].is_null())?;
    let name = &container["name"];
    Some(format!("the container {name} sets securityContext.{field}, and this pod runs on {os}"))
}
