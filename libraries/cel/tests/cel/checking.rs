//! The type checker, against a small model and against the evaluator.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_cel::{Checker, Type, Wanted, fuzz};
use tollgate_kubernetes::{Finding, Kind, Kinds, Schema};

use crate::{compile, evaluate};

/// A few fields of a Pod and a Deployment. It notes which schemas are asked for.
#[derive(Default)]
struct Model(RefCell<Vec<String>>);

impl Kinds for Model {
    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        self.0.borrow_mut().push(name.into());
        let of = |kind: &str| json!({"type": kind});
        let named = |name: &str| json!({"ref": name});
        let map = |value| json!({"type": "object", "additionalProperties": value});
        let properties = match name {
            "Pod" | "PodTemplateSpec" => {
                json!({"kind": of("string"), "metadata": named("ObjectMeta"), "spec": named("PodSpec")})
            }
            "Deployment" => {
                json!({"metadata": named("ObjectMeta"), "spec": named("DeploymentSpec")})
            }
            "DeploymentSpec" => {
                json!({"replicas": of("integer"), "template": named("PodTemplateSpec")})
            }
            "ObjectMeta" => json!({
                "name": of("string"),
                "namespace": of("string"),
                "labels": map(of("string")),
                "creationTimestamp": {"type": "string", "format": "date-time"},
            }),
            "PodSpec" => json!({
                "containers": {"type": "array", "items": named("Container")},
                "hostNetwork": of("boolean"),
                "port": {"intOrString": true},
                "open": named("Open"),
                "missing": named("Missing"),
            }),
            "Container" => json!({
                "name": of("string"),
                "image": of("string"),
                "limits": map(json!({"type": "string", "format": "quantity"})),
                "securityContext": named("SecurityContext"),
            }),
            "SecurityContext" => json!({"privileged": of("boolean")}),
            "Open" => json!({"known": of("number")}),
            _ => return None,
        };
        let schema = json!({"type": "object", "properties": properties, "preservesUnknownFields": name == "Open"});
        Some(Arc::new(serde_json::from_value(schema).unwrap()))
    }

    fn matched(&self, _: &Value) -> Option<Vec<Kind>> {
        None
    }

    fn kind(&self, _: &str, _: &str) -> Option<Kind> {
        None
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        Ok(object.to_vec())
    }

    fn minor_version(&self) -> Option<u32> {
        None
    }
}

fn object() -> Type {
    Type::either(&[Type::schema(Some("Pod")), Type::schema(Some("Deployment"))])
}

fn checker(model: &Model) -> Checker<'_> {
    let mut checker = Checker::new(model);
    checker.declare("object", object());
    checker.declare("pod", Type::schema(Some("Pod")));
    checker.declare("deployment", Type::schema(Some("Deployment")));
    checker
}

fn check(line: &str) -> Vec<Finding> {
    let model = Model::default();
    let object = object();
    let (wanted, source) = match line.split_once(": ") {
        Some(("apply", source)) => (Wanted::Configuration(&object), source),
        Some(("patch", source)) => (Wanted::Patch(&object), source),
        Some(("message", source)) => (Wanted::String, source),
        _ => (Wanted::Bool, line),
    };
    // The checker would pass over what does not parse.
    assert!(!compile(source).is_err_and(|why| why.contains("syntax error")), "{line}");
    let mut checker = checker(&model);
    checker.variable("variable".into(), "all", "pod.spec.containers");
    checker.expression("expression".into(), source, wanted);
    checker.finish()
}

#[test]
fn each_mistake_is_one_finding_and_nothing_else_is_any() {
    let mut wrong = String::new();
    let lines = include_str!("checking.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (source, expected) = line.split_once(" => ").unwrap_or((line, ""));
        match &check(source)[..] {
            [] if expected.is_empty() => {}
            [only] if !expected.is_empty() && only.message.contains(expected) => {}
            found => wrong += &format!("{line}\n  gave {found:?}\n"),
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_finding_points_at_the_place_where_the_mistake_is_written() {
    let model = Model::default();
    let mut checker = checker(&model);
    checker.variable("variables[0]".into(), "spec", "true ?\nObject.spec{replicsa: 1} : null");
    let source = "Object{spec: variables.spec}";
    checker.expression("mutations[0]".into(), source, Wanted::Configuration(&object()));
    let expected = "variables[0]: line 2, column 13: none of PodSpec, DeploymentSpec has a field \
                    `replicsa`; did you mean `replicas`?\n | Object.spec{replicsa: 1} : null\n |             ^";
    assert_eq!(checker.finish().iter().map(Finding::to_string).collect::<Vec<_>>(), [expected]);
}

#[test]
fn an_unknown_name_gets_the_nearest_known_one() {
    for (source, expected) in [
        ("objcet.spec", "`object`"),
        ("[1].all(item, itme > 0)", "`item`"),
        ("'a'.startswith('a')", "`startsWith`"),
        ("[1].exist(a, true)", "`exists`"),
    ] {
        let error = compile(source).unwrap_err();
        assert!(error.contains(&format!("did you mean {expected}?")), "{error}");
    }
}

#[test]
fn only_the_schemas_on_a_path_are_fetched_and_each_once() {
    let model = Model::default();
    let source = "pod.metadata.name != pod.metadata.namespace";
    checker(&model).expression(String::new(), source, Wanted::Bool);
    assert_eq!(*model.0.borrow(), ["Pod", "ObjectMeta"]);
}

#[test]
fn a_narrowed_policy_may_speak_of_other_kinds_behind_a_test() {
    let count = |is_narrowed: bool, source: &str| {
        let model = Model::default();
        let mut checker = checker(&model);
        checker.declare("object", Type::schema(Some("Pod")));
        if is_narrowed {
            checker.narrow_to(vec!["Pod".into()]);
        }
        checker.expression(String::new(), source, Wanted::Bool);
        checker.finish().len()
    };
    let guarded = "object.kind != 'Deployment' || object.spec.replicas > 1";
    assert_eq!(count(true, guarded), 0);
    assert_eq!(
        count(true, "['Job'].all(kind, object.kind != kind) || object.spec.replicas > 1"),
        0
    );
    assert_eq!(count(true, "object.kind == 'Pod' ? object.sepc : object.spec.replicas > 1"), 1);
    assert_eq!(count(false, guarded), 1);
    assert_eq!(count(true, &guarded.replace("Deployment", "Pod")), 1);
    assert_eq!(count(true, &format!("({guarded}) && (object.kind != 'Pod' || object.sepc)")), 1);
}

#[test]
fn types_that_double_at_each_step_are_cut_short_and_prove_nothing() {
    let model = Model::default();
    let mut checker = checker(&model);
    checker.variable(String::new(), "v0", "[1]");
    for index in 1..2000 {
        let last = format!("variables.v{}", index - 1);
        let source = format!("[{{'a': {last}, 'b': {last}}}, {{'c': {last}}}, [{last}]]");
        checker.variable(String::new(), &format!("v{index}"), &source);
        let source = format!(
            "variables.v{index} == variables.v{index} + [{last}] || Object{{a: {last}}} == null"
        );
        checker.expression(String::new(), &source, Wanted::Bool);
    }
    assert_eq!(checker.finish(), []);
    assert_eq!(check(&format!("{}1{} != null", "[".repeat(240), "]".repeat(240))), []);
}

/// The evaluator is the oracle for the table of overloads, on every choice of these arguments.
#[test]
fn overloads_are_those_that_the_evaluator_accepts() {
    let values = "true 1 1u 1.5 '1' b'1' [1] {'a':1} optional.of(1) duration('1s') timestamp(1) \
                  quantity('1') ip('::') cidr('::/0') url('/') semver('1.0.0') format.uri()";
    let values: Vec<_> = values.split_whitespace().collect();
    let mut wrong = String::new();
    for (name, arity) in fuzz::functions() {
        // These need a host, or compare values of any types without an error.
        let is_apart = name.starts_with("lookup.")
            || name.starts_with('@')
            || ["==", "!=", "in", ".includes", ".indexOf", ".lastIndexOf"].contains(&name);
        for count in arity.filter(|_| !is_apart) {
            let values = if count > 2 { &["1", "'1'", "[1]"][..] } else { &values };
            for choice in 0..values.len().pow(count as u32) {
                let pick = |place| values[choice / values.len().pow(place as u32) % values.len()];
                let source = call(name, &(0..count).map(pick).collect::<Vec<_>>());
                let result = evaluate(&format!("type({source}) == type({source})"));
                let is_refused = result.as_ref().is_err_and(|why| {
                    why.contains("no such overload") || why.contains("join: invalid input")
                });
                let is_found = !check(&format!("dyn({source})")).is_empty();
                // Any other error is about a value, and may come before the types are looked at.
                if (is_refused && !is_found) || (is_found && result.is_ok()) {
                    wrong += &format!("{source} gave {result:?}\n");
                }
                for other in values.iter().filter(|_| result.is_ok() && name != "dyn") {
                    let is_same = evaluate(&format!("type({source}) == type({other})"));
                    let is_scalar = !other.contains(['[', '{']) && !other.starts_with("optional");
                    if is_scalar
                        && is_same.as_deref() == Ok("true")
                        && !check(&format!("{source} == {other}")).is_empty()
                    {
                        wrong += &format!("{source} has the type of {other}\n");
                    }
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn call(name: &str, arguments: &[&str]) -> String {
    match arguments {
        [receiver, rest @ ..] if name.starts_with('.') => {
            format!("({receiver}){name}({})", rest.join(","))
        }
        [a, b] if name.len() <= 2 => format!("({a} {name} {b})"),
        _ => format!("{name}({})", arguments.join(",")),
    }
}
