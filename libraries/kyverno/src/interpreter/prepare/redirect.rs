//! This module points one of autogen's copies into its workload's template.
//!
//! It redirects the spellings that Kyverno does: `object.spec` and `object.metadata`, their
//! `oldObject` forms, and in JMESPath the same after `request.`. Kyverno replaces them as text.
//! Here they are found in the parsed expression, so a string or a variable of that name stays.

use serde_json::{Value as Tree, json};
use tollgate_cel::{Mention, mentions};

use super::sites::{self, Site};
use crate::document::{Cel, CelMutation, Json, MutateEach, Rule};
use crate::interpreter::jmespath::lexemes;
use crate::interpreter::template::{masked, variables};

const OBJECTS: [&str; 2] = ["object", "oldObject"];
const FIELDS: [&str; 2] = ["spec", "metadata"];

/// Of the metadata, a MutatingPolicy's copy reads only the template's labels and annotations.
const KEPT_BY_MUTATIONS: [&str; 9] = [
    "creationTimestamp",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "name",
    "namespace",
    "ownerReferences",
    "uid",
];

/// CEL for the operation `it` of a JSON Patch, with `PREFIX` before its paths.
const PREFIXED_OPERATION: &str = "has(it.value) \
    ? JSONPatch{op: it.op, path: PREFIX + it.path, value: it.value} : has(it.from) \
    ? JSONPatch{op: it.op, path: PREFIX + it.path, from: PREFIX + it.from} \
    : JSONPatch{op: it.op, path: PREFIX + it.path}";

/// `template` is the keys that lead to the pod. The rule's `validate.cel` must have been moved to
/// `cel` by now.
pub fn rule(rule: &mut Rule, template: &[&str], is_a_cel_kind: bool) {
    let mut kept: &[&str] = if is_a_cel_kind { &["namespace"] } else { &[] };
    if rule.cel.as_ref().is_some_and(|cel| !cel.mutations.is_empty()) {
        kept = &KEPT_BY_MUTATIONS;
    }
    let template = Template { keys: template, dotted: template.join("."), kept };
    for site in sites::of_rule(rule) {
        match site {
            Site::Query(query) => *query = template.in_query(query),
            Site::Text(text) | Site::Message(text) => *text = template.in_text(text),
            Site::Value(value) | Site::Pattern(value) => {
                *value = Json::new(&template.in_value(value.tree()));
            }
        }
    }
    if let Some(validation) = &mut rule.validate {
        let any = validation.any_pattern.iter_mut().flatten();
        validation.pattern.iter_mut().chain(any).for_each(|pattern| template.nest(pattern));
    }
    if let Some(mutation) = &mut rule.mutate {
        template.nest_patches(&mut mutation.patch_strategic_merge, &mut mutation.foreach);
    }
    if let Some(cel) = &mut rule.cel {
        template.in_cel(cel);
    }
}

struct Template<'t> {
    keys: &'t [&'t str],
    dotted: String,
    /// The fields of `object.metadata` that CEL still reads from the workload itself.
    kept: &'t [&'t str],
}

impl Template<'_> {
    fn nest(&self, value: &mut Json) {
        *value =
            Json::new(&self.keys.iter().rfold(value.tree(), |inner, key| json!({*key: inner})));
    }

    fn nest_patches(&self, patch: &mut Option<Json>, loops: &mut Option<Vec<MutateEach>>) {
        patch.iter_mut().for_each(|patch| self.nest(patch));
        for each in loops.iter_mut().flatten() {
            self.nest_patches(&mut each.patch_strategic_merge, &mut each.foreach);
        }
    }

    fn in_value(&self, value: Tree) -> Tree {
        match value {
            Tree::String(text) => self.in_text(&text).into(),
            Tree::Array(items) => items.into_iter().map(|item| self.in_value(item)).collect(),
            Tree::Object(members) => {
                let mut redirected = serde_json::Map::new();
                for (key, member) in members {
                    redirected.insert(self.in_text(&key), self.in_value(member));
                }
                redirected.into()
            }
            scalar => scalar,
        }
    }

    fn in_text(&self, text: &str) -> String {
        let mut places = Vec::new();
        places_in_text(text, 0, &mut places);
        inserted(text, places, &format!("{}.", self.dotted))
    }

    fn in_query(&self, query: &str) -> String {
        let mut places = Vec::new();
        places_in_query(query, 0, &mut places);
        inserted(query, places, &format!("{}.", self.dotted))
    }

    fn in_cel(&self, cel: &mut Cel) {
        for expression in cel.expressions() {
            let mut places = Vec::new();
            for mention in mentions(expression) {
                if let Mention::Path { names, field_at } = mention
                    && self.is_of_pod(&names)
                {
                    places.push(field_at);
                }
            }
            *expression = inserted(expression, places, &format!("{}.", self.dotted));
        }
        cel.mutations.iter_mut().for_each(|mutation| self.in_mutation(mutation));
    }

    fn is_of_pod(&self, names: &[String]) -> bool {
        let [object, field, rest @ ..] = names else { return false };
        let is_kept = rest.first().is_some_and(|it| self.kept.contains(&it.as_str()));
        OBJECTS.contains(&object.as_str())
            && FIELDS.contains(&field.as_str())
            && !(field == "metadata" && is_kept)
    }

    /// Each expression is followed by a line break, which ends any comment in it.
    fn in_mutation(&self, mutation: &mut CelMutation) {
        // Kyverno leaves a JSON Patch's paths as they are, which on a workload miss the pod.
        if let Some(patch) = &mut mutation.json_patch {
            let prefix = format!("'/{}'", self.keys.join("/"));
            let operation = PREFIXED_OPERATION.replace("PREFIX", &prefix);
            patch.expression = format!("({}\n).map(it, {operation})", patch.expression);
        }
        if let Some(patch) = &mut mutation.apply_configuration {
            let mut places = Vec::new();
            for mention in mentions(&patch.expression) {
                if let Mention::Type { name, at } = mention
                    && name.split('.').next() == Some("Object")
                    && let Some(offset) = patch.expression[at..].find("Object")
                {
                    places.push(at + offset + "Object".len());
                }
            }
            let mut nested = inserted(&patch.expression, places, &format!(".{}", self.dotted));
            for (depth, field) in self.keys.iter().enumerate().rev() {
                let outer = [&["Object"], &self.keys[..depth]].concat().join(".");
                nested = format!("{outer}{{{field}: {nested}\n}}");
            }
            patch.expression = nested;
        }
    }
}

/// Adds the offset of each field to redirect. `start` is that of the text within the whole.
fn places_in_text(text: &str, start: usize, places: &mut Vec<usize>) {
    for variable in variables(text) {
        places_in_query(variable.expression, start + variable.expression_at, places);
    }
}

/// An expression that cannot be split into tokens stays as it is, and is refused with its original.
fn places_in_query(query: &str, start: usize, places: &mut Vec<usize>) {
    places_in_text(query, start, places);
    let masked = masked(query);
    for run in lexemes(&masked).unwrap_or_default().windows(5) {
        if let ["request", ".", object, ".", field] = [0, 1, 2, 3, 4].map(|at| run[at].text)
            && OBJECTS.contains(&object)
            && FIELDS.contains(&field)
        {
            places.push(start + run[4].at);
        }
    }
}

fn inserted(text: &str, mut places: Vec<usize>, addition: &str) -> String {
    let mut text = text.to_owned();
    places.sort_unstable();
    places.into_iter().rev().for_each(|at| text.insert_str(at, addition));
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::read;

    const KEYS: [&str; 2] = ["spec", "template"];

    fn template() -> Template<'static> {
        Template { keys: &KEYS, dotted: KEYS.join("."), kept: &["namespace"] }
    }

    /// `^` marks where the template's path must come.
    fn sides(marked: &str) -> (String, String) {
        (marked.replace('^', ""), marked.replace('^', "spec.template."))
    }

    #[test]
    fn jmespath_is_redirected_only_where_it_reads_the_pod() {
        for marked in [
            "{{ request.object.^spec.os }} and {{request.oldObject.^metadata.name}}",
            "set request.object.spec.os, not \\{{ request.object.spec }}",
            "{{ contains(request.object.^spec.a, 'request.object.spec') }}",
            "{{ request.\"object\".metadata.name || request.object.status }}",
            "{{ request.object.^spec.a[{{ elementIndex }}].\"{{ request.object.^spec.b }}\" }}",
            "é {{- length('é{{ request.object.^spec.b }}') }}",
        ] {
            let (written, wanted) = sides(marked);
            assert_eq!(template().in_text(&written), wanted);
        }
    }

    #[test]
    fn cel_is_redirected_only_where_it_reads_the_pod() {
        for marked in [
            "has(object.^spec.os) && oldObject.^metadata.labels.a == 'object.spec'",
            "object.^spec.containers.all(object, object.spec == 1) // object.spec",
            "cel.bind(object, object.^spec, object.metadata) || variables.object.spec",
            "object.metadata.namespace + object\n  .^metadata.name + string(object.?spec)",
        ] {
            let (written, wanted) = sides(marked);
            let mut cel: Cel = read(&json!({"validations": [{"expression": written}]})).unwrap();
            template().in_cel(&mut cel);
            assert_eq!(cel.validations[0].expression, wanted);
        }
    }
}
