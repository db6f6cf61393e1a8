//! Match conditions. One that is false skips the policy, even if another erred.

use tollgate_cel::{ErrorKind, MATCH_CONDITIONS_BUDGET, Value};

use crate::error::Fault;
use crate::inputs::Inputs;
use crate::plan::Section;

/// Whether a request meets a policy's `matchConditions`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Match {
    /// All are true.
    Yes,
    /// The name of the first that is false.
    No(String),
    /// None is false, and some erred. This is for a failure policy to decide.
    Error(String),
}

pub fn check(inputs: Inputs) -> Result<Match, Fault> {
    if !inputs.plan.has(Section::Conditions) {
        return Ok(Match::Yes);
    }
    let mut session = inputs.session(MATCH_CONDITIONS_BUDGET);
    let mut first_false = None;
    let mut errors = Vec::new();
    for rule in inputs.plan.rules(Section::Conditions) {
        // Those after a false one still run, because running out of budget outweighs it.
        let why = match rule.evaluate(&mut session) {
            Ok(Value::Bool(holds)) => {
                first_false = first_false.or((!holds).then_some(rule));
                continue;
            }
            Ok(other) => format!("got {}, expected bool", other.type_name()),
            Err(error) if error.kind() == ErrorKind::Budget => {
                return Ok(Match::Error(error.to_string()));
            }
            Err(error) => Fault::unless_ordinary(error)?.to_string(),
        };
        let message = rule.failure(&why)?;
        if !errors.contains(&message) {
            errors.push(message);
        }
    }
    Ok(match (first_false, &errors[..]) {
        (Some(rule), _) => Match::No(rule.label()?.into()),
        (None, []) => Match::Yes,
        (None, [only]) => Match::Error(only.clone()),
        (None, _) => Match::Error(format!("[{}]", errors.join(", "))),
    })
}
