//! Sets one field as Gatekeeper's Assign, AssignMetadata, AssignImage and ModifySet do.

use tollgate_mutators::{Mutator, Origin};
use tollgate_sdk::prelude::*;
use tollgate_sdk::{Envelope, Operation};

#[policy(mutate, check = check, settings_schema = "settings.schema.json")]
fn assign(request: &mut Request, mutator: &Mutator) -> Result<Verdict> {
    let Envelope { kind, operation, namespace, .. } = request.envelope()?;
    if mutator.applies_to(&kind.group, &kind.version, &kind.kind, operation == Operation::Create)
        && let Some(object) = request.object_mut()?
    {
        mutator.plan()?.apply(object, Origin { namespace: &namespace, username: "" })?;
    }
    Ok(allow())
}

fn check(mutator: &Mutator) -> Result<()> {
    match mutator.plan()?.provider {
        Some(_) => Err("externalData needs the module std:assign-external".into()),
        None => Ok(()),
    }
}
