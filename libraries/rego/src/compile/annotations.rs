//! Gathers the METADATA comments that `rego.metadata.rule` and `rego.metadata.chain` tell of.
//!
//! They are YAML, which only the rare builtins can read. So they become a hidden argument of the
//! call, with `yaml.unmarshal` around each.

use super::tree::Node;
use crate::syntax::{Collection, Kind, Module, Rule, Term};
use crate::value::Value;

/// An array with `[scope, default scope, path, annotations]` for each scope from the rule outwards.
pub fn links(all: &[Module], node: &Node, module: &Module, rule: &Rule) -> Term {
    let term = |kind| Term { at: rule.at, kind };
    let array = |items| term(Kind::Collection(Collection::Array, items));
    let scalar = |value: Value<'static>| term(Kind::Scalar(value));
    let text = |text: &String| scalar(text.clone().into());
    // A comprehension makes an empty array of a comment that is no YAML, and is never undefined.
    let parsed = |comment: &String| {
        let value = term(Kind::Operator("yaml.unmarshal", vec![text(comment)]));
        term(Kind::Comprehension(Collection::Array, vec![value], Vec::new()))
    };
    let link = |scopes: [&'static str; 2], path: Vec<Term>, comments: Vec<&String>| {
        let [scope, default] = scopes.map(|scope| scalar(scope.into()));
        array(vec![scope, default, array(path), array(comments.into_iter().map(parsed).collect())])
    };
    let of_package = |scope, package: &[String]| {
        let comments = all.iter().filter(|it| it.package == package).flat_map(|it| &it.annotations);
        link([scope, "package"], package.iter().map(text).collect(), comments.collect())
    };

    let path = || node.path.iter().cloned().map(scalar).collect();
    let of_document = node.rules.iter().flat_map(|(_, rule)| &rule.annotations);
    let mut links = vec![
        link(["rule", "rule"], path(), rule.annotations.iter().collect()),
        link(["document", "rule"], path(), of_document.collect()),
        of_package("package", &module.package),
    ];
    let lengths = (1..=module.package.len()).rev();
    links.extend(lengths.map(|length| of_package("subpackages", &module.package[..length])));
    array(links)
}
