//! This module writes OPA's form of a GraphQL document as text again. A bad tree gives bad text.

use serde_json::Value;

type Writer = fn(&Value) -> String;

pub fn of(tree: &Value) -> String {
    let sections: [(_, _, Writer); 7] = [
        ("Operations", "", operation),
        ("Fragments", "fragment ", |it| {
            format!("{} on {}{}", name(it), word(&it["TypeCondition"]), body(it))
        }),
        ("Directives", "directive @", directive),
        ("Schema", "", roots),
        ("SchemaExtension", "extend ", roots),
        ("Definitions", "", definition),
        ("Extensions", "extend ", definition),
    ];
    sections
        .map(|(section, start, write)| {
            joined(&tree[section], ["", "\n", "\n"], |it| {
                format!("{}{start}{}", about(it), write(it))
            })
        })
        .concat()
}

/// The items between a start and an end, or nothing if there are none.
fn joined(
    items: &Value,
    [start, between, end]: [&str; 3],
    write: impl Fn(&Value) -> String,
) -> String {
    match items.as_array().filter(|all| !all.is_empty()) {
        Some(all) => {
            format!("{start}{}{end}", all.iter().map(write).collect::<Vec<_>>().join(between))
        }
        None => String::new(),
    }
}

/// Text that is no name or number must not become syntax.
fn word(text: &Value) -> String {
    let is_word =
        |text: &&str| text.chars().all(|it| it.is_ascii_alphanumeric() || "_+-.".contains(it));
    text.as_str().filter(is_word).unwrap_or("?").into()
}

fn name(of: &Value) -> String {
    word(&of["Name"])
}

fn about(of: &Value) -> String {
    of["Description"]
        .as_str()
        .filter(|it| !it.is_empty())
        .map_or(String::new(), |it| format!("{} ", Value::from(it)))
}

fn operation(it: &Value) -> String {
    let variables = joined(&it["VariableDefinitions"], ["(", ",", ")"], |it| {
        format!("${}{}", word(&it["Variable"]), typed(it))
    });
    format!("{} {}{variables}{}", word(&it["Operation"]), name(it), body(it))
}

/// As in OPA, every selection is read back as a field.
fn body(of: &Value) -> String {
    let field =
        |it: &Value| format!("{}:{}{}{}", word(&it["Alias"]), name(it), arguments(it), body(it));
    directives(of) + &joined(&of["SelectionSet"], ["{", ",", "}"], field)
}

fn directive(it: &Value) -> String {
    let repeatable = if it["IsRepeatable"] == true { " repeatable" } else { "" };
    format!(
        "{}{}{repeatable}{}",
        name(it),
        inputs(it),
        joined(&it["Locations"], [" on ", "|", ""], word)
    )
}

fn roots(it: &Value) -> String {
    let root = |it: &Value| format!("{}:{}", word(&it["Operation"]), word(&it["Type"]));
    format!("schema{}{}", directives(it), joined(&it["OperationTypes"], ["{", ",", "}"], root))
}

fn definition(it: &Value) -> String {
    let keyword =
        word(&it["Kind"]).to_lowercase().replace("input_object", "input").replace("object", "type");
    [
        format!("{keyword} {}", name(it)),
        joined(&it["Interfaces"], [" implements ", "&", ""], word),
        directives(it),
        joined(&it["Types"], ["=", "|", ""], word),
        joined(&it["Fields"], ["{", ",", "}"], |it| {
            about(it) + &name(it) + &inputs(it) + &typed(it)
        }),
        joined(&it["EnumValues"], ["{", ",", "}"], |it| about(it) + &name(it) + &directives(it)),
    ]
    .concat()
}

fn inputs(of: &Value) -> String {
    joined(&of["Arguments"], ["(", ",", ")"], |it| about(it) + &name(it) + &typed(it))
}

fn typed(it: &Value) -> String {
    let default = it.get("DefaultValue").map(|it| format!("={}", value(it)));
    format!(":{}{}{}", kind(&it["Type"]), default.unwrap_or_default(), directives(it))
}

fn kind(it: &Value) -> String {
    let bare =
        it.get("Elem").map_or_else(|| word(&it["NamedType"]), |item| format!("[{}]", kind(item)));
    bare + if it["NonNull"] == true { "!" } else { "" }
}

fn directives(of: &Value) -> String {
    joined(&of["Directives"], ["@", "@", ""], |it| name(it) + &arguments(it))
}

fn member(it: &Value) -> String {
    format!("{}:{}", name(it), value(&it["Value"]))
}

fn arguments(of: &Value) -> String {
    joined(&of["Arguments"], ["(", ",", ")"], member)
}

fn value(it: &Value) -> String {
    match it["Kind"].as_u64() {
        Some(0) => format!("${}", word(&it["Raw"])),
        Some(3 | 4) => Value::from(it["Raw"].as_str()).to_string(),
        Some(8) => {
            format!("[{}]", joined(&it["Children"], ["", ",", ""], |it| value(&it["Value"])))
        }
        Some(9) => format!("{{{}}}", joined(&it["Children"], ["", ",", ""], member)),
        _ => word(&it["Raw"]),
    }
}
