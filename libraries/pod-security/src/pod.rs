//! The fields of a pod that the standards speak of.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub const APPARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
pub const SECCOMP_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";
pub const POD_SECCOMP_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";

#[derive(Deserialize)]
pub struct Pod {
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
pub struct Metadata {
    annotations: Option<BTreeMap<String, Option<String>>>,
}

impl Metadata {
    /// The annotations that select an AppArmor or seccomp profile.
    pub fn profiles(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.annotations.iter().flatten();
        all.map(|(key, value)| (key.as_str(), value.as_deref().unwrap_or_default())).filter(
            |(key, _)| {
                key.starts_with(APPARMOR_ANNOTATION)
                    || key.starts_with(SECCOMP_ANNOTATION)
                    || *key == POD_SECCOMP_ANNOTATION
            },
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub containers: Option<Vec<Container>>,
    pub init_containers: Option<Vec<Container>>,
    pub ephemeral_containers: Option<Vec<Container>>,
    pub host_network: Option<bool>,
    #[serde(rename = "hostPID")]
    pub host_pid: Option<bool>,
    #[serde(rename = "hostIPC")]
    pub host_ipc: Option<bool>,
    pub host_users: Option<bool>,
    pub os: Option<Named>,
    #[serde(default, deserialize_with = "or_default")]
    pub security_context: SecurityContext,
    pub volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    #[serde(default)]
    pub name: String,
    pub image: Option<String>,
    pub ports: Option<Vec<Port>>,
    #[serde(default, deserialize_with = "or_default")]
    pub security_context: SecurityContext,
    pub liveness_probe: Option<Handler>,
    pub readiness_probe: Option<Handler>,
    pub startup_probe: Option<Handler>,
    #[serde(default, deserialize_with = "or_default")]
    pub lifecycle: Lifecycle,
}

/// The fields of a pod's context and of a container's together.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityContext {
    pub allow_privilege_escalation: Option<bool>,
    pub app_armor_profile: Option<Profile>,
    #[serde(default, deserialize_with = "or_default")]
    pub capabilities: Capabilities,
    pub privileged: Option<bool>,
    pub proc_mount: Option<String>,
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<i64>,
    pub se_linux_options: Option<SeLinux>,
    pub seccomp_profile: Option<Profile>,
    pub sysctls: Option<Vec<Named>>,
    pub windows_options: Option<WindowsOptions>,
}

#[derive(Deserialize)]
pub struct Named {
    #[serde(default)]
    pub name: String,
}

#[derive(Deserialize)]
pub struct Profile {
    pub r#type: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Capabilities {
    pub add: Option<Vec<String>>,
    pub drop: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct SeLinux {
    pub r#type: Option<String>,
    pub user: Option<String>,
    pub role: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowsOptions {
    pub host_process: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    pub host_port: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<Handler>,
    pub pre_stop: Option<Handler>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handler {
    pub http_get: Option<Target>,
    pub tcp_socket: Option<Target>,
}

#[derive(Deserialize)]
pub struct Target {
    pub host: Option<String>,
}

#[derive(Default)]
pub struct Volume {
    pub name: String,
    /// Its other keys, such as `hostPath`. With none, the API server makes it an emptyDir.
    pub sources: Vec<String>,
}

impl<'de> Deserialize<'de> for Volume {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Volume {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a volume")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some(key) = members.next_key::<String>()? {
            if key == "name" {
                self.name = members.next_value()?;
            } else if members.next_value::<Option<IgnoredAny>>()?.is_some() {
                self.sources.push(key);
            }
        }
        Ok(self)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}
