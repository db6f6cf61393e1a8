//! One setting for each default. Without its setting, a default is off.

use tollgate_sdk::prelude::*;

use crate::resources::Resources;

const DNS_POLICIES: [&str; 4] = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub seccomp_profile: Option<String>,
    pub automount_service_account_token: Option<bool>,
    pub resources: Option<Resources>,
    pub dns_policy: Option<String>,
    pub dns_config: Value,
    pub safe_to_evict_scratch: bool,
    pub probe_defaults: bool,
}

pub fn check(settings: &Settings) -> Result<()> {
    if settings.seccomp_profile.as_ref().is_some_and(|profile| profile != "RuntimeDefault") {
        return Err("seccompProfile must be RuntimeDefault".into());
    }
    if let Some(Err(error)) = settings.resources.as_ref().map(Resources::check) {
        return Err(format!("resources: {error}").into());
    }
    let known = |(key, list): (&String, &Value)| {
        matches!(key.as_str(), "nameservers" | "searches" | "options") && list.is_array()
    };
    let config = &settings.dns_config;
    if !config.is_null() && !config.as_object().is_some_and(|members| members.iter().all(known)) {
        return Err("dnsConfig may hold only the lists nameservers, searches and options".into());
    }
    match settings.dns_policy.as_deref() {
        Some("None") if config["nameservers"][0].is_null() => {
            Err("dnsPolicy None needs dnsConfig.nameservers".into())
        }
        Some(policy) if !DNS_POLICIES.contains(&policy) => {
            Err(format!("dnsPolicy must be one of {}", DNS_POLICIES.join(", ")).into())
        }
        _ => Ok(()),
    }
}
