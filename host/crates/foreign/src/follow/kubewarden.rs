//! Kubewarden's resources. Each policy says all that there is to say of its own webhook.

use super::{Followable, Role};

pub struct Kubewarden;

impl Followable for Kubewarden {
    fn name(&self) -> &'static str {
        "kubewarden"
    }

    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match (group, kind) {
            ("policies.kubewarden.io", "PolicyServer") => Some(Role::Configuration),
            ("policies.kubewarden.io", _) => Some(Role::Policy),
            _ => None,
        }
    }
}
