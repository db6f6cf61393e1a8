//! One pod under review, and what the checks have found.

use std::cell::RefCell;
use std::fmt::Display;

use tollgate_sdk::{Located, Location};

use crate::pod::{Container, Metadata, Pod, Profile, SecurityContext, Spec, Volume};
use crate::settings::{Level, Settings};

pub struct Review {
    pub metadata: Metadata,
    pub spec: Spec,
    /// Without the exempt ones.
    pub containers: Vec<Located<Container>>,
    pub findings: RefCell<Vec<Finding>>,
    location: Location,
    level: Level,
    minor: u32,
    has_newer_controls: bool,
}

/// One field that breaks the standard.
pub struct Finding {
    /// Its path from the object, such as `spec.containers[0].securityContext.privileged`.
    pub field: String,
    /// If the field is a list, the items that are not allowed.
    pub refused: Vec<String>,
    /// The whole finding, for a person.
    pub text: String,
}

/// The container that a finding is about, or `None` for the pod.
pub type Subject<'a> = Option<&'a Located<Container>>;

impl Review {
    pub fn new(pod: Located<Pod>, settings: &Settings) -> Self {
        let Pod { metadata, mut spec } = pod.value;
        let location = pod.location;
        let mut containers = location.containers(
            spec.containers.take(),
            spec.init_containers.take(),
            spec.ephemeral_containers.take(),
        );
        containers
            .retain(|container| !settings.exempts(container.image.as_deref().unwrap_or_default()));
        Self {
            metadata,
            spec,
            containers,
            findings: RefCell::default(),
            location,
            level: settings.level,
            minor: settings.version.minor(tollgate_sdk::cluster::minor_version()),
            has_newer_controls: settings.has_newer_controls,
        }
    }

    /// The standard that applies, such as `baseline:v1.34`.
    pub fn standard(&self) -> String {
        let level = if self.level == Level::Baseline { "baseline" } else { "restricted" };
        format!("{level}:v1.{}", self.minor)
    }

    /// Whether the pod has a user namespace, in which root is not the node's root, and the
    /// standards take that into account.
    pub fn trusts_user_namespace(&self) -> bool {
        self.since(35) && self.spec.host_users == Some(false)
    }

    /// Whether the standards are those of `v1.minor` or later.
    pub fn since(&self, minor: u32) -> bool {
        self.minor >= minor
    }

    /// Whether a restricted check that arrived in `v1.minor` is in force. It then stands in for the
    /// baseline check of the same field, even for a Windows pod, which it lets through.
    pub fn restricted_since(&self, minor: u32) -> bool {
        self.level == Level::Restricted && self.has_control_from(minor)
    }

    /// Whether the control applies that this version added.
    pub fn has_control_from(&self, minor: u32) -> bool {
        self.has_newer_controls || self.since(minor)
    }

    /// The pod's security context, then each container's.
    pub fn contexts(&self) -> impl Iterator<Item = (Subject<'_>, &SecurityContext)> {
        let containers = self.containers.iter().map(|c| (Some(c), &c.security_context));
        [(None, &self.spec.security_context)].into_iter().chain(containers)
    }

    /// Reports a field of a container, or of the pod's spec.
    pub fn report(&self, subject: Subject, field: &str, requirement: &dyn Display) {
        let (owner, field) = match subject {
            Some(c) => (format!("container {:?}: ", c.name), c.location.field(field)),
            None => (String::new(), self.location.field(&format!("spec.{field}"))),
        };
        self.add(&owner, field, requirement);
    }

    /// Reports the items of a list that are not `allowed`.
    pub fn report_items<'a>(
        &self,
        subject: Subject,
        field: &str,
        items: impl Iterator<Item = &'a String>,
        allowed: &[&str],
    ) {
        let refused: Vec<_> =
            items.filter(|name| !allowed.contains(&name.as_str())).cloned().collect();
        if !refused.is_empty() {
            self.report(
                subject,
                field,
                &format_args!("must not hold {}, only {}", quoted(&refused), allowed.join(", ")),
            );
            if let Some(finding) = self.findings.borrow_mut().last_mut() {
                finding.refused = refused;
            }
        }
    }

    pub fn report_annotation(&self, key: &str, accepted: &str) {
        self.add(
            "",
            self.location.field(&format!("metadata.annotations[{key:?}]")),
            &format_args!("must be {accepted}"),
        );
    }

    fn add(&self, owner: &str, field: String, requirement: &dyn Display) {
        let text = format!("{owner}{field} {requirement}");
        self.findings.borrow_mut().push(Finding { field, refused: Vec::new(), text });
    }

    /// Reports each volume source that is not `allowed`.
    pub fn check_volumes(&self, allowed: impl Fn(&str) -> bool, requirement: &str) {
        for (index, Volume { name, sources }) in self.spec.volumes.iter().flatten().enumerate() {
            for source in sources.iter().filter(|source| !allowed(source)) {
                let field = self.location.field(&format!("spec.volumes[{index}].{source}"));
                self.add(&format!("volume {name:?}: "), field, &requirement);
            }
        }
    }

    /// Reports each added capability that is not `allowed`.
    pub fn check_added_capabilities(&self, allowed: &[&str]) {
        for container in &self.containers {
            let added = container.security_context.capabilities.add.iter().flatten();
            self.report_items(Some(container), "securityContext.capabilities.add", added, allowed);
        }
    }

    /// Reports each profile in `field` that does not confine.
    pub fn check_profiles(&self, field: &str, profile: fn(&SecurityContext) -> &Option<Profile>) {
        for (subject, context) in self.contexts() {
            if let Some(profile) = profile(context)
                && !matches!(profile.r#type.as_deref(), Some("RuntimeDefault" | "Localhost"))
            {
                self.report(
                    subject,
                    &format!("securityContext.{field}.type"),
                    &"must be RuntimeDefault or Localhost",
                );
            }
        }
    }
}

/// Such as `"NET_ADMIN", "SYS_TIME"`.
fn quoted(names: &[impl AsRef<str>]) -> String {
    names.iter().map(|name| format!("{:?}", name.as_ref())).collect::<Vec<_>>().join(", ")
}
