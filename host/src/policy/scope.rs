//! Whether a policy is for a request. The namespace selector is left to the API server.

use wildmatch::WildMatch;

use crate::config::{Labels, PolicySpec, Rule, Selector};
use crate::review::Request;

pub struct Scope {
    pub rules: Vec<Rule>,
    namespaces: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
    object_selector: Selector,
}

impl Scope {
    pub fn new(spec: &PolicySpec, default_rules: &[Rule]) -> Self {
        Self {
            rules: if spec.rules.is_empty() { default_rules } else { &spec.rules }.to_vec(),
            namespaces: globs(&spec.namespaces),
            excluded: globs(&spec.exclude_namespaces),
            object_selector: spec.object_selector.clone(),
        }
    }

    pub fn contains(&self, request: &Request) -> bool {
        let attributes = &request.attributes;
        (self.rules.is_empty() || self.rules.iter().any(|rule| rule.matches(attributes)))
            && self.contains_namespace(&attributes.namespace)
            && self.selects(request)
    }

    /// As with a namespace selector, what is in no namespace is never left out.
    fn contains_namespace(&self, namespace: &str) -> bool {
        let any = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(namespace));
        namespace.is_empty()
            || ((self.namespaces.is_empty() || any(&self.namespaces)) && !any(&self.excluded))
    }

    fn selects(&self, request: &Request) -> bool {
        let objects = [&request.object, &request.old_object].into_iter().flatten();
        let mut labels = objects.filter_map(|object| Labels::of(object));
        self.object_selector.is_empty()
            || labels.any(|labels| self.object_selector.matches(&labels))
    }
}

pub fn globs(patterns: &[String]) -> Vec<WildMatch> {
    patterns.iter().map(|each| WildMatch::new(each)).collect()
}
