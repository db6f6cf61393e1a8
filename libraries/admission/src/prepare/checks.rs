//! What the settings must satisfy beyond their shape and their expressions.
//!
//! These follow the API server's own checks where breaking one would change a verdict or lose a
//! message. A field that would have no effect is refused too.

use std::collections::BTreeSet;

use tollgate_kubernetes::selector::Operator;

use crate::error::SettingsError;
use crate::settings::{Action, Settings};

const MAX_CONDITIONS: usize = 64;

type Checked = Result<(), SettingsError>;

fn refuse(condition: bool, field: &str, why: &str) -> Checked {
    if condition { Err(SettingsError::invalid(field, why)) } else { Ok(()) }
}

pub fn check(settings: &Settings, is_extended: bool) -> Checked {
    let Settings { match_conditions, variables, validations, audit_annotations, mutations, .. } =
        settings;
    let validates = !validations.is_empty() || !audit_annotations.is_empty();
    let idle = !validates && mutations.is_empty() && match_conditions.is_empty();
    refuse(idle, "", "needs `validations`, `auditAnnotations` or `mutations`")?;
    refuse(!is_extended && settings.use_server_side_apply, "useServerSideApply", "is Kyverno's")?;
    refuse(!is_extended && !settings.auxiliaries.is_empty(), "auxiliaries", "is not a setting")?;
    // Kyverno's mutating policies may have audit annotations.
    let judges = if is_extended { !validations.is_empty() } else { validates };
    let mixed = !mutations.is_empty() && (judges || settings.validation_actions.is_some());
    refuse(
        mixed,
        "mutations",
        "cannot go with `validations`, `auditAnnotations` or `validationActions`",
    )?;
    refuse(match_conditions.len() > MAX_CONDITIONS, "matchConditions", "may hold at most 64")?;
    let half_named = settings.policy_name.is_empty() != settings.binding_name.is_empty();
    refuse(half_named, "", "`policyName` and `bindingName` go together")?;

    names("matchConditions", "name", match_conditions.iter().map(|it| &it.name), |name| {
        name.is_empty().then_some("must not be empty")
    })?;
    names("variables", "name", variables.iter().map(|it| &it.name), |name| {
        let valid =
            name.starts_with(|first: char| !first.is_ascii_digit()) && is_made_of(name, "_");
        (!valid).then_some("must be a CEL identifier")
    })?;
    names("auditAnnotations", "key", audit_annotations.iter().map(|it| &it.key), |key| {
        let valid = (1..=63).contains(&key.len())
            && is_made_of(key, "-_.")
            && key.trim_matches(['-', '_', '.']) == key;
        (!valid).then_some("must be 1 to 63 letters and digits, with `-`, `_` or `.` between them")
    })?;
    for (index, validation) in validations.iter().enumerate() {
        let field = format!("validations[{index}].message");
        refuse(validation.message.trim().contains('\n'), &field, "must be one line")?;
    }
    if let Some(actions) = &settings.validation_actions {
        let repeats = (0..actions.len()).any(|index| actions[..index].contains(&actions[index]));
        refuse(
            actions.is_empty() || repeats,
            "validationActions",
            "needs at least one, and none twice",
        )?;
        let both = actions.contains(&Action::Deny) && actions.contains(&Action::Warn);
        refuse(both, "validationActions", "cannot hold both `Deny` and `Warn`")?;
    }
    params(settings)
}

fn is_made_of(name: &str, also: &str) -> bool {
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || also.contains(letter))
}

fn names<'s>(
    list: &str,
    field: &str,
    names: impl Iterator<Item = &'s String>,
    fault: fn(&str) -> Option<&'static str>,
) -> Checked {
    let mut seen = BTreeSet::new();
    for (index, name) in names.enumerate() {
        if let Some(why) = fault(name).or((!seen.insert(name)).then_some("is used twice")) {
            return refuse(true, &format!("{list}[{index}].{field}"), why);
        }
    }
    Ok(())
}

fn params(settings: &Settings) -> Checked {
    let is_unused = settings.param_objects.is_some() && settings.param_ref.is_none();
    refuse(is_unused, "paramObjects", "needs `paramRef`")?;
    let Some(reference) = &settings.param_ref else { return Ok(()) };
    refuse(settings.param_kind.is_none(), "paramRef", "needs `paramKind`")?;
    refuse(settings.params.is_some(), "paramRef", "cannot go with `params`")?;
    let ambiguous = reference.name.is_empty() == reference.selector.is_none();
    refuse(ambiguous, "paramRef", "needs either `name` or `selector`")?;
    for (index, it) in reference.selector.iter().flat_map(|it| &it.match_expressions).enumerate() {
        refuse(
            matches!(it.operator, Operator::In | Operator::NotIn) == it.values.is_empty(),
            &format!("paramRef.selector.matchExpressions[{index}].values"),
            "must be given for `In` and `NotIn`, and for no other operator",
        )?;
    }
    Ok(())
}
