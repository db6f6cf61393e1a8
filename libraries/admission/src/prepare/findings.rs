//! Gives the type checker a policy's expressions, and the types of the names that they see.

use tollgate_cel::{Checker, Type, Wanted};
use tollgate_kubernetes::{Finding, Kind, Kinds};

use super::Prepared;
use crate::host::Dialect;
use crate::settings::Settings;

impl Prepared {
    /// What in the settings cannot work. `kinds` are those that `object` may have, or `None` if it
    /// may be anything.
    pub fn findings(&self, model: &dyn Kinds, kinds: Option<&[Kind]>) -> Vec<Finding> {
        let settings = super::read(&self.settings);
        settings.map(|it| check(&it, self.dialect, model, kinds)).unwrap_or_default()
    }
}

fn check(
    settings: &Settings,
    dialect: Option<Dialect>,
    model: &dyn Kinds,
    kinds: Option<&[Kind]>,
) -> Vec<Finding> {
    let schema_of = |kind: &Kind| Type::schema(kind.schema.as_deref());
    let of_kind = |api_version: &str, kind: &str| {
        model.kind(api_version, kind).as_ref().map_or_else(Type::any, schema_of)
    };
    let object = kinds.map_or_else(Type::any, |kinds| {
        Type::either(&kinds.iter().map(schema_of).collect::<Vec<_>>())
    });
    let mut checker = Checker::new(model);
    let is_extended = dialect.is_some();
    for (function, _) in dialect.iter().flat_map(|it| it.functions) {
        checker.extend(function);
    }
    checker.declare("object", object.clone());
    checker.declare("oldObject", object.clone());
    checker.declare("request", request());
    // A template has no field that a Pod lacks.
    checker.declare("pod", of_kind("v1", "Pod"));
    checker.declare("authorizer", Type::named("Authorizer"));
    checker.declare("authorizer.requestResource", Type::named("ResourceCheck"));
    // A literal `params` stays `dyn`, since expressions may test for what it leaves out.
    if let (Some(kind), None) = (&settings.param_kind, &settings.params) {
        checker.declare("params", of_kind(&kind.api_version, &kind.kind));
    }
    // Other engines let a binding or a Constraint choose among the kinds that a policy knows.
    let is_translated = !settings.policy_name.is_empty() || settings.every_failure || is_extended;
    if let Some(kinds) = kinds.filter(|_| is_translated) {
        checker.narrow_to(kinds.iter().map(|it| it.kind.clone()).collect());
    }

    let namespace = of_kind("v1", "Namespace");
    checker.declare("namespaceObject", namespace.clone());
    for (index, it) in settings.variables.iter().enumerate() {
        checker.variable(format!("variables[{index}].expression"), &it.name, &it.expression);
    }
    if !is_extended {
        checker.declare("namespaceObject", Type::named("null"));
    }
    for (index, it) in settings.match_conditions.iter().enumerate() {
        let field = format!("matchConditions[{index}].expression");
        checker.expression(field, &it.expression, Wanted::Bool);
    }
    checker.declare("namespaceObject", namespace);
    for (index, it) in settings.validations.iter().enumerate() {
        let field = format!("validations[{index}].expression");
        checker.expression(field, &it.expression, Wanted::Bool);
        let field = format!("validations[{index}].messageExpression");
        checker.expression(field, &it.message_expression, Wanted::String);
    }
    for (index, it) in settings.audit_annotations.iter().enumerate() {
        let field = format!("auditAnnotations[{index}].valueExpression");
        checker.expression(field, &it.value_expression, Wanted::StringOrNull);
    }
    for (index, it) in settings.mutations.iter().enumerate() {
        let Some((_, name, source)) = super::patch(it) else { continue };
        let wanted = match it.json_patch {
            Some(_) => Wanted::Patch(&object),
            None => Wanted::Configuration(&object),
        };
        checker.expression(format!("mutations[{index}].{name}.expression"), source, wanted);
    }
    checker.finish()
}

/// An AdmissionRequest without its `uid` and its objects. No schema of the API server describes it.
fn request() -> Type {
    let string = || Type::named("string");
    let of_group = |name, last| {
        Type::record(name, &[("group", string()), ("version", string()), (last, string())])
    };
    let kind = of_group("GroupVersionKind", "kind");
    let resource = of_group("GroupVersionResource", "resource");
    let user = [
        ("username", string()),
        ("uid", string()),
        ("groups", Type::named("list(string)")),
        ("extra", Type::named("map(list(string))")),
    ];
    let fields = [
        ("kind", kind.clone()),
        ("resource", resource.clone()),
        ("subResource", string()),
        ("requestKind", kind),
        ("requestResource", resource),
        ("requestSubResource", string()),
        ("name", string()),
        ("namespace", string()),
        ("operation", string()),
        ("userInfo", Type::record("UserInfo", &user)),
        ("dryRun", Type::named("bool")),
        ("options", Type::any()),
        // The host adds the verdicts of a group's members.
        ("members", Type::named("map(dyn)")),
    ];
    Type::record("AdmissionRequest", &fields)
}
