//! A rule's `match` and `exclude`, and an exception's `match`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use tollgate_kubernetes::Operation;

use super::reader::{Refusal, check_each};
use super::values::{Inert, LabelSelector};

/// A block, or one of the filters in its `any` or `all`. A block with neither is itself a filter.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    pub any: Vec<Match>,
    pub all: Vec<Match>,
    pub resources: Resources,
    pub subjects: Vec<Subject>,
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Resources {
    pub kinds: Vec<KindSelector>,
    pub operations: Vec<Operation>,
    pub name: String,
    pub names: Vec<String>,
    pub namespaces: Vec<String>,
    pub annotations: Option<BTreeMap<String, String>>,
    pub selector: Option<LabelSelector>,
    pub namespace_selector: Option<LabelSelector>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subject {
    pub kind: SubjectKind,
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub api_group: Inert<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

/// One of `kinds`, written out as `GROUP/VERSION/KIND/SUBRESOURCE`. Each part may have wildcards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct KindSelector(String);

impl Match {
    /// The filters that count: those of `any`, else those of `all`, else the block itself.
    pub fn filters(&self) -> &[Self] {
        match (&self.any[..], &self.all[..]) {
            ([], []) => std::slice::from_ref(self),
            ([], all) => all,
            (any, _) => any,
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &KindSelector> {
        self.filters().iter().flat_map(|filter| &filter.resources.kinds)
    }

    /// Whether a request may fit that is of none of its [`Self::kinds`].
    pub fn takes_any_kind(&self) -> bool {
        self.kinds().next().is_none() || self.any.iter().any(|it| it.resources.kinds.is_empty())
    }

    /// Whether this filter asks nothing. Such a filter fits nothing.
    pub fn is_blank(&self) -> bool {
        self.resources.is_blank() && !self.asks_for_user()
    }

    pub fn asks_for_user(&self) -> bool {
        !(self.subjects.is_empty() && self.roles.is_empty() && self.cluster_roles.is_empty())
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let is_flat = |filter: &Self| match (&filter.any[..], &filter.all[..]) {
            ([], []) => Ok(()),
            ([], _) => Err(Refusal::new("all", "cannot stand within another filter")),
            _ => Err(Refusal::new("any", "cannot stand within another filter")),
        };
        check_each("any", &self.any, is_flat)?;
        check_each("all", &self.all, is_flat)
    }

    /// Refuses what [`Self::filters`] would pass over.
    pub(super) fn check_document(&self) -> Result<(), Refusal> {
        let forms = [!self.any.is_empty(), !self.all.is_empty(), !self.is_blank()];
        if forms.into_iter().filter(|is_used| *is_used).count() > 1 {
            let why = "may have only one of: any, all, and a filter of its own such as resources";
            return Err(Refusal::new("", why));
        }
        Ok(())
    }
}

impl Resources {
    pub fn is_blank(&self) -> bool {
        self.kinds.is_empty()
            && self.operations.is_empty()
            && self.namespaces.is_empty()
            && self.namespace_selector.is_none()
            && !self.picks_objects()
    }

    /// Whether it picks objects by their own names, annotations or labels.
    pub fn picks_objects(&self) -> bool {
        !self.name.is_empty()
            || !self.names.is_empty()
            || self.annotations.is_some()
            || self.selector.is_some()
    }
}

impl KindSelector {
    /// Takes any of Kyverno's short forms, such as `Pod`, `v1/Pod`, `Pod/exec` or `Pod.exec`.
    pub fn parse(written: &str) -> Option<Self> {
        let mut parts: Vec<_> = written.split('/').collect();
        let last = parts.pop()?;
        parts.extend(last.split('.'));
        let is_lower = |part: &str| !part.contains(char::is_uppercase);
        let full = match parts[..] {
            [kind] => ["*", "*", kind, ""],
            ["*", sub_resource] if is_lower(sub_resource) => ["*", "*", "*", sub_resource],
            [version, kind] if is_version(version) => ["*", version, kind, ""],
            [kind, sub_resource] => ["*", "*", kind, sub_resource],
            [version, kind, sub_resource] if is_version(version) && is_lower(sub_resource) => {
                ["*", version, kind, sub_resource]
            }
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, sub_resource] => [group, version, kind, sub_resource],
            _ => return None,
        };
        Some(Self::new(full))
    }

    /// From the group, the version, the kind and the subresource.
    pub fn new(parts: [&str; 4]) -> Self {
        Self(parts.join("/"))
    }

    /// The group, the version, the kind and the subresource.
    pub fn parts(&self) -> [&str; 4] {
        let mut parts = self.0.split('/');
        [(); 4].map(|()| parts.next().unwrap_or_default())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_pod(&self) -> bool {
        matches!(self.parts(), [_, _, "Pod", ""])
    }
}

/// Such as `v1`, `v2beta1` or `*`.
fn is_version(part: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let Some(rest) = part.strip_prefix('v') else { return part == "*" };
    match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(rest),
    }
}

impl<'a> Deserialize<'a> for KindSelector {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return String::deserialize(input).map(Self);
        }
        let written = <&str>::deserialize(input)?;
        Self::parse(written).ok_or_else(|| de::Error::custom(format!("{written:?} is no kind")))
    }
}

#[cfg(test)]
mod tests {
    use super::KindSelector;

    #[test]
    fn each_short_form_is_written_out_and_then_stays_as_it_is() {
        for (written, full) in [
            ("Pod", "*/*/Pod/"),
            ("v1/Pod", "*/v1/Pod/"),
            ("v2beta1/Thing", "*/v2beta1/Thing/"),
            ("Pod/exec", "*/*/Pod/exec"),
            ("Pod.exec", "*/*/Pod/exec"),
            ("*/status", "*/*/*/status"),
            ("*/Pod", "*/*/Pod/"),
            ("v1/Pod/exec", "*/v1/Pod/exec"),
            ("apps/v1/Deployment", "apps/v1/Deployment/"),
            ("apps/v1/Deployment/scale", "apps/v1/Deployment/scale"),
            ("vault/Thing", "*/*/vault/Thing"),
        ] {
            assert_eq!(KindSelector::parse(written).unwrap().as_str(), full);
            assert_eq!(KindSelector::parse(full).unwrap().as_str(), full);
        }
        assert_eq!(KindSelector::parse("a/b/c/d/e"), None);
    }
}
