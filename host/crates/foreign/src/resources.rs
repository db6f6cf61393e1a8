//! Kyverno and Gatekeeper name kinds, and a webhook's rules name resources. This module asks the API
//! model which is which, and decides what stands for a kind that the model does not know.

use std::collections::BTreeSet;

use tollgate_kinds::{Model, Served, nearest};

pub struct Resources {
    pub model: Model,
    served: Vec<Served>,
    /// Whether the translation will not be redone when a CRD arrives.
    is_final: bool,
}

impl Resources {
    pub fn new(model: Model, is_final: bool) -> Self {
        Self { served: model.resources().cloned().collect(), model, is_final }
    }

    /// Every version of every resource and subresource.
    pub fn all(&self) -> &[Served] {
        &self.served
    }

    /// The resources that store a kind, in one group or in `*`.
    pub fn storing(&self, group: &str, kind: &str) -> Vec<&Served> {
        self.stored_in(group).filter(|served| served.kind == kind).collect()
    }

    /// The plurals of the same. There are none if the kind is not known.
    pub fn plurals(&self, group: &str, kind: &str) -> BTreeSet<String> {
        self.storing(group, kind).into_iter().map(|served| served.resource.clone()).collect()
    }

    /// What a rule names for a kind that is not known. None stands for every resource of the group,
    /// and the caller must then tell the kinds apart.
    ///
    /// Under `*` that would be every resource there is. So the usual plural stands in until the CRD
    /// arrives, which also covers its first objects, unless no later translation could correct it.
    pub fn stand_in(&self, group: &str, kind: &str) -> Option<String> {
        let is_open = match group {
            "*" => self.is_final && self.meant(group, kind).is_none(),
            _ if self.is_final => Model::is_custom(group),
            _ => !self.model.knows_group(group),
        };
        (!is_open).then(|| self.guess(kind))
    }

    pub fn guess(&self, kind: &str) -> String {
        // No built-in kind is in this group, so the answer is the guess.
        self.model.resource("unknown.invalid/v1", kind).plural
    }

    /// Why none of these groups will ever have a kind that they lack. None if a CRD may yet bring it.
    pub fn fault(&self, groups: &[&str], kind: &str) -> Option<String> {
        let meant = groups.iter().find_map(|group| self.meant(group, kind));
        let is_closed = groups.iter().all(|group| *group != "*" && self.model.knows_group(group));
        let place = match groups {
            ["*"] => String::new(),
            _ => format!(" in the API group {}", quoted(groups.iter().copied())),
        };
        let lack = format!("there is no kind {kind}{place}");
        let elsewhere = quoted(self.storing("*", kind).iter().map(|served| &*served.group));
        let carrier = self.served.iter().find(|it| it.kind == kind && !it.sub_resource.is_empty());
        if let Some(meant) = meant {
            Some(format!("{lack}; did you mean {meant}?"))
        } else if !is_closed {
            None
        } else if !elsewhere.is_empty() {
            Some(format!("{lack}; it is in {elsewhere}"))
        } else if let Some(carrier) = carrier {
            Some(format!("{lack}; it is only sent to a subresource, such as {}", carrier.name()))
        } else {
            let kinds = groups.iter().flat_map(|group| self.stored_in(group));
            Some(match nearest(kind, kinds.map(|served| &*served.kind)) {
                Some(near) => format!("{lack}; did you mean {near}?"),
                None => format!("{lack}; `kubectl api-resources` lists them"),
            })
        }
    }

    /// The known kind of which this is a slip of the hand. The test is strict, since many custom
    /// kinds are a letter or two from a built-in one: Route and Rule from Role, Pool from Pod.
    fn meant(&self, group: &str, kind: &str) -> Option<&str> {
        let letters = |word: &str| {
            let mut letters = Vec::from(word);
            letters.sort_unstable();
            letters
        };
        let is_meant = |served: &&Served| {
            let is_one_slip = || strsim::osa_distance(kind, &served.kind) == 1;
            kind.eq_ignore_ascii_case(&served.kind)
                || kind.eq_ignore_ascii_case(&served.resource)
                || (served.kind.len() > 5 || letters(kind) == letters(&served.kind))
                    && is_one_slip()
        };
        self.stored_in(group).find(is_meant).map(|served| &*served.kind)
    }

    fn stored_in<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Served> {
        let is_in_group = move |served: &&Served| group == "*" || served.group == group;
        self.served.iter().filter(|served| served.sub_resource.is_empty()).filter(is_in_group)
    }
}

/// How status names a kind that waits for its CRD.
pub fn awaited(group: &str, kind: &str) -> String {
    if group == "*" { kind.to_owned() } else { format!("{kind}.{group}") }
}

fn quoted<'a>(groups: impl Iterator<Item = &'a str>) -> String {
    let distinct: BTreeSet<_> = groups.map(|group| format!("{group:?}")).collect();
    Vec::from_iter(distinct).join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_a_fault_and_a_custom_kind_is_not() {
        let resources = Resources::new(Model::default(), false);
        for (kind, meant) in [("Deploymnet", "Deployment"), ("Pods", "Pod"), ("Pdo", "Pod")] {
            let fault = resources.fault(&["*"], kind).unwrap();
            assert!(fault.ends_with(&format!("did you mean {meant}?")), "{fault}");
        }
        for kind in ["Route", "Rule", "Pool", "Certificate", "Server", "Cluster", "Task"] {
            assert_eq!(resources.fault(&["*"], kind), None);
        }
        assert!(resources.fault(&["apps"], "Pod").unwrap().ends_with(r#"it is in """#));
        assert_eq!(resources.fault(&["apps", "argoproj.io"], "Rollout"), None);
    }
}
