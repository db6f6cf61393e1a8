//! The configuration of the scccmd webhook, in its spelling.

use tollgate_sdk::Quantity;
use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub policy: Injection,
    pub annotation_prefix: String,
    pub container_image: String,
    pub default: Defaults,
    resources: Resources,
    #[serde(rename = "securityContext")]
    pub security_context: Value,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Injection {
    Enabled,
    Disabled,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Defaults {
    pub container_name: String,
    pub volume_name: String,
    pub volume_mount: String,
    pub label: String,
    pub profile: String,
    pub source: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Resources {
    requests: Amounts,
    limits: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Amounts {
    cpu: Option<Quantity>,
    memory: Option<Quantity>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Injection::Enabled,
            annotation_prefix: "config.scccmd.github.com/".into(),
            container_image: "wanderadock/scccmd".into(),
            default: Defaults::default(),
            resources: Resources::default(),
            security_context: Value::Null,
        }
    }
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            container_name: "config-init".into(),
            volume_name: "config-volume".into(),
            volume_mount: "/config".into(),
            label: "master".into(),
            profile: "default".into(),
            source: "http://config-service.default.svc:8080".into(),
        }
    }
}

impl Settings {
    /// The init container's `resources`. A request above its limit is an error.
    pub fn resources(&self) -> Result<Value> {
        let Resources { requests, limits } = &self.resources;
        let or =
            |set: &Option<Quantity>, default: &str| set.clone().map_or_else(|| default.parse(), Ok);
        let mut resources = json!({});
        for (name, request, limit) in [
            ("cpu", or(&requests.cpu, "100m")?, or(&limits.cpu, "100m")?),
            ("memory", or(&requests.memory, "10M")?, or(&limits.memory, "50M")?),
        ] {
            if request.is_negative() || request > limit {
                return Err(format!(
                    "resources.requests.{name} must lie between 0 and its limit, {limit}"
                )
                .into());
            }
            resources["requests"][name] = request.to_string().into();
            resources["limits"][name] = limit.to_string().into();
        }
        Ok(resources)
    }
}

pub fn check(settings: &Settings) -> Result<()> {
    let default = &settings.default;
    for (name, value) in [
        ("container-image", &settings.container_image),
        ("default.container-name", &default.container_name),
        ("default.volume-name", &default.volume_name),
        ("default.volume-mount", &default.volume_mount),
    ] {
        if value.is_empty() {
            return Err(format!("{name} is empty").into());
        }
    }
    if !matches!(settings.security_context, Value::Null | Value::Object(_)) {
        return Err("securityContext must be a container's security context".into());
    }
    settings.resources().map(drop)
}
