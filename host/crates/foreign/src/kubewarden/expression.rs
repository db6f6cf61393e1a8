//! This module rewrites a policy group's expression, such as `a() && !b()`, into CEL over the
//! members' verdicts. The operators are the same in both, so only the calls change.

use regex::Regex;
use serde_json::{Value, json};

use super::spec::Spec;
use crate::{Reason, unsupported};

/// The settings of the `std:cel` policy that decides for the group.
pub fn settings(group: &Spec, members: &[&str]) -> Result<Value, Reason> {
    let token = Regex::new(r"\A(?:(\w+)\s*\(\s*\)|true\b|false\b|&&|\|\||[!=]=|[!()]|\s+)")
        .expect("the pattern is valid");
    let mut rest = group.expression.as_deref().unwrap_or_default();
    let mut cel = String::new();
    while !rest.is_empty() {
        let Some(found) = token.captures(rest) else {
            return unsupported(format!(
                "its expression may hold only calls of members, !, &&, || and parentheses, and has {rest:.20}"
            ));
        };
        match found.get(1).map(|name| name.as_str()) {
            Some(name) if members.contains(&name) => {
                cel += &format!("request.members['{name}'].allowed")
            }
            Some(name) => {
                return unsupported(format!("its expression calls {name}, which is no member"));
            }
            None => cel += &found[0],
        }
        rest = &rest[found[0].len()..];
    }
    let message = group
        .message
        .as_deref()
        .unwrap_or("the policy group refuses it")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let causes = format!(
        "{}.filter(it, it in request.members && !request.members[it].allowed)",
        json!(members)
    );
    let explained = format!(
        "{} + {causes}.map(it, '; ' + it + ': ' + request.members[it].message).join('')",
        json!(message)
    );
    Ok(
        json!({"validations": [{"expression": cel.trim(), "message": message, "messageExpression": explained, "reason": "Forbidden"}]}),
    )
}
