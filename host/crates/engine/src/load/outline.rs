//! An outline is a load error as the health port gives it, with the file, line and field at fault.
//!
//! Anyone who can reach a pod can read that port, and a setting may hold a password. So no text of a
//! guest or a parser goes into an outline, and an error of a kind that is not listed here gives none.

use serde_json::Value;
use tollgate_api::config::ConfigError;
use tollgate_api::review::Fault;
use tollgate_foreign::Reason;
use tollgate_kinds::Finding;

use crate::policy::PolicyError;
use crate::source::{SourceError, line_and_policy};

/// Ends each outline that leaves something out.
pub(super) const WHY: &str = "the log or the resource's status says why";
const MAX_KEY_BYTES: usize = 40;

pub(super) fn of_source(error: &SourceError) -> String {
    match error {
        SourceError::Document(error) if quotes_nothing(&error.cause) => error.to_string(),
        SourceError::Document(error) => format!("line {}: it does not parse; {WHY}", error.line),
        SourceError::Config { line, policy, cause } => {
            format!("{}: {}", line_and_policy(*line, policy.as_deref()), of_config(cause))
        }
        SourceError::Resource(cause) => of_config(cause),
        SourceError::Untranslated { cause: Reason::Missing(_), .. } => error.to_string(),
        SourceError::Untranslated { line, title, cause } => {
            let cause = cause.to_string();
            let path = leading_path(&cause);
            let is_field = path.first().is_some_and(|first| ["spec", "metadata"].contains(first));
            format!("line {line}: {title}: {}", refused(if is_field { &path } else { &[] }))
        }
        SourceError::HeldUp { error, outage } => format!("{}: {outage}", of_source(error)),
        SourceError::InFile { file, cause } => format!("{}: {}", file.display(), of_source(cause)),
        SourceError::Read(_)
        | SourceError::NoPolicy
        | SourceError::Standard(_)
        | SourceError::Registry(_)
        | SourceError::IsBundle
        | SourceError::IsModule
        | SourceError::NoMember(_)
        | SourceError::Indirect(_) => error.to_string(),
        _ => format!("it does not load; {WHY}"),
    }
}

/// `refused_setting` is the path of the setting that the module's refusal is about.
pub(super) fn of_policy(error: &PolicyError, refused_setting: &[String]) -> String {
    match error {
        PolicyError::Config(error) => of_config(error),
        PolicyError::Phase { .. } | PolicyError::Lookup(_) | PolicyError::Capability(_) => {
            error.to_string()
        }
        PolicyError::Conditions(_) => refused(&["spec", "matchConditions"]),
        PolicyError::Findings(findings) => {
            findings.iter().map(of_finding).collect::<Vec<_>>().join("\n")
        }
        PolicyError::Fault(Fault::Settings(_)) => {
            let below = refused_setting.iter().map(String::as_str);
            refused(&["spec", "settings"].into_iter().chain(below).collect::<Vec<_>>())
        }
        PolicyError::Fault(fault) => {
            format!("its module has a fault of the kind {} as it loads; {WHY}", fault.cause())
        }
    }
}

pub fn of_finding(finding: &Finding) -> String {
    format!("{} has a finding; {WHY}", field(&steps(&finding.field)))
}

/// The path within `settings` that a module's refusal begins with. Only keys that are really there
/// count, since the refusal may as well begin with a value.
pub(super) fn setting_named_in(refusal: &str, settings: &Value) -> Vec<String> {
    let mut path = Vec::new();
    let mut value = settings;
    for step in leading_path(refusal) {
        let item = step.parse().ok().and_then(|index: usize| value.get(index));
        let Some(next) = item.or(value.get(step)) else { break };
        path.push(step.to_owned());
        value = next;
    }
    let unknown = refusal.split_once("unknown field `").and_then(|(_, rest)| rest.split_once('`'));
    path.extend(unknown.map(|(key, _)| key.to_owned()).filter(|key| value.get(key).is_some()));
    path
}

fn of_config(error: &ConfigError) -> String {
    match error {
        ConfigError::Field { field, cause }
            if quotes_nothing(cause) && !field.contains("settings") =>
        {
            error.to_string()
        }
        _ => refused(&error.path().iter().map(String::as_str).collect::<Vec<_>>()),
    }
}

/// The host's own messages put a user's text in quotes.
fn quotes_nothing(message: &str) -> bool {
    !message.contains(['"', '`']) && !message.contains(" '")
}

fn refused(path: &[&str]) -> String {
    format!("{} is refused; {WHY}", field(path))
}

fn leading_path(message: &str) -> Vec<&str> {
    steps(message.split([':', ' ']).next().unwrap_or_default())
}

fn steps(field: &str) -> Vec<&str> {
    field.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect()
}

/// The path, as far as its keys look like names. A slip such as `{password:hunter2}` makes a key of
/// a value.
fn field(path: &[&str]) -> String {
    let is_name = |key: &&&str| {
        key.len() <= MAX_KEY_BYTES
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let mut field = String::new();
    for step in path.iter().take_while(is_name) {
        field += &match step.parse::<usize>() {
            Ok(index) => format!("[{index}]"),
            Err(_) if field.is_empty() => step.to_string(),
            Err(_) => format!(".{step}"),
        };
    }
    if field.is_empty() { "the document".into() } else { field }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_of_settings_gives_its_field_and_no_value() {
        let settings = json!({"rules": [{"from": "hunter2", "typo": 1}], "key:hunter2": null});
        for (refusal, field) in [
            ("rules[0].from: hunter2 is no host", "spec.settings.rules[0].from"),
            ("rules[0]: unknown field `typo`, expected `from`", "spec.settings.rules[0].typo"),
            ("rules.hunter2 will not do", "spec.settings.rules"),
            ("hunter2: no such host", "spec.settings"),
            ("unknown field `hunter2`", "spec.settings"),
            ("unknown field `key:hunter2`", "spec.settings"),
            ("", "spec.settings"),
        ] {
            let error = PolicyError::Fault(Fault::Settings(refusal.into()));
            let outline = of_policy(&error, &setting_named_in(refusal, &settings));
            assert_eq!(outline, format!("{field} is refused; {WHY}"), "{refusal}");
        }
    }
}
