//! Sets one field as Gatekeeper's Assign and AssignMetadata do with `externalData`.
//!
//! It is apart from `std:assign` because a module that can call the host starts more slowly. It has
//! nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

use tollgate_mutators::{Mutator, Origin};
use tollgate_sdk::prelude::*;
use tollgate_sdk::{Envelope, Operation};

use self::bindings::tollgate::policy::external_data;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:assign; world assign { import tollgate:policy/external-data@1.0.0; }",
        world: "tollgate:assign/assign",
        generate_all,
    });
}

#[policy(mutate, check = check, settings_schema = "settings.schema.json")]
fn assign(request: &mut Request, mutator: &Mutator) -> Result<Verdict> {
    let Envelope { kind, operation, namespace, user_info, .. } = request.envelope()?;
    if !mutator.applies_to(&kind.group, &kind.version, &kind.kind, operation == Operation::Create) {
        return Ok(allow());
    }
    let Some(object) = request.object_mut()? else { return Ok(allow()) };
    let plan = mutator.plan()?;
    let origin = Origin { namespace: &namespace, username: &user_info.username };
    let keys = plan.keys(object, origin)?;
    if let Some(provider) = plan.provider.as_ref().filter(|_| !keys.is_empty()) {
        let provider = external_data::Provider {
            url: provider.url.clone(),
            ca_bundle: provider.ca_bundle.clone(),
            timeout_ms: provider.timeout_ms(),
        };
        // Gatekeeper keeps no answer for its mutators.
        plan.resolve(object, origin, &external_data::ask(&provider, &keys, false))?;
    }
    Ok(allow())
}

fn check(mutator: &Mutator) -> Result<()> {
    match mutator.plan()?.provider {
        Some(_) => Ok(()),
        None => Err("it has no externalData; use the module std:assign".into()),
    }
}
