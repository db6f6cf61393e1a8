//! Default rules: `rule(...)` and `workloads`.

use serde_json::{Value, json};
use syn::meta::ParseNestedMeta;
use syn::parse::Parse;
use syn::{Error, Ident, LitStr, Result, Token, bracketed};

/// Parses `= [a, b]`.
pub fn list<T: Parse>(option: &ParseNestedMeta) -> Result<Vec<T>> {
    let items;
    let value = option.value()?;
    bracketed!(items in value);
    Ok(items.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

/// Fills an option that may be given only once.
pub fn set<T>(slot: &mut Option<T>, option: &ParseNestedMeta, value: T) -> Result<()> {
    match slot.replace(value) {
        Some(_) => Err(option.error("this option is given twice")),
        None => Ok(()),
    }
}

/// `reads` is None if the policy is sent the whole object.
pub fn workloads(reads: Option<&[String]>) -> [Value; 3] {
    let rule = |group: &str, resources: &[&str]| {
        json!({
            "apiGroups": [group],
            "apiVersions": ["v1"],
            "resources": resources,
            "operations": ["CREATE", "UPDATE"],
        })
    };
    let mut core = vec!["pods", "pods/ephemeralcontainers", "replicationcontrollers"];
    if reads.is_none_or(|pointers| pointers.iter().any(|pointer| sees_a_resize(pointer))) {
        core.insert(2, "pods/resize");
    }
    [
        rule("", &core),
        rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
        rule("batch", &["cronjobs", "jobs"]),
    ]
}

/// Whether an in-place resize of a Pod can change what is at this pointer.
fn sees_a_resize(pointer: &str) -> bool {
    let keys: Vec<_> = pointer.split('/').skip(1).collect();
    matches!(
        keys[..],
        ["spec"]
            | ["spec", "resources", ..]
            | ["spec", "containers" | "initContainers"]
            | ["spec", "containers" | "initContainers", "resources" | "resizePolicy", ..]
    )
}

pub fn parse(rule: &ParseNestedMeta) -> Result<Value> {
    let mut groups = None;
    let mut versions = None;
    let mut resources = None;
    let mut operations = None;
    let mut scope = None;
    rule.parse_nested_meta(|field| {
        let strings =
            || Ok::<_, Error>(list::<LitStr>(&field)?.iter().map(LitStr::value).collect());
        match field.path.require_ident()?.to_string().as_str() {
            "groups" => set(&mut groups, &field, strings()?),
            "versions" => set(&mut versions, &field, strings()?),
            "resources" => set(&mut resources, &field, strings()?),
            "operations" => {
                let known = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
                let names =
                    list(&field)?.iter().map(|name| one_of(name, &known)).collect::<Result<_>>()?;
                set(&mut operations, &field, names)
            }
            "scope" => {
                let name = one_of(&field.value()?.parse()?, &["Namespaced", "Cluster"])?;
                set(&mut scope, &field, name)
            }
            _ => Err(field.error("expected groups, versions, resources, operations or scope")),
        }
    })?;
    let required = |list: Option<Vec<String>>, name: &str| {
        list.filter(|list| !list.is_empty()).ok_or_else(|| {
            Error::new_spanned(&rule.path, format!("this rule needs `{name} = [...]`, not empty"))
        })
    };
    let mut json = json!({
        "apiGroups": required(groups, "groups")?,
        "apiVersions": required(versions, "versions")?,
        "resources": required(resources, "resources")?,
        "operations": required(operations, "operations")?,
    });
    if let Some(scope) = scope {
        json["scope"] = scope.into();
    }
    Ok(json)
}

fn one_of(name: &Ident, known: &[&str]) -> Result<String> {
    if known.iter().any(|known| name == known) {
        Ok(name.to_string())
    } else {
        Err(Error::new(name.span(), format!("expected one of {}", known.join(", "))))
    }
}
