//! The entry points for a request: find the parameters, and then validate or mutate with each.

use tollgate_cel::Arena;

use crate::conditions::{self, Match};
use crate::error::Fault;
use crate::host::{Host, Request};
use crate::inputs::{Document, Inputs};
use crate::plan::{Plan, Section, Text};
use crate::verdict::{Reason, Verdict};
use crate::{mutate, params, validate};

/// Room for the values of a typical object, so that the arena asks for memory once.
const ARENA_BYTES: usize = 4000;

/// Judges a request by the policy that [`crate::prepare`] gave these bytes for.
pub fn evaluate(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict, Fault> {
    let plan = Plan::new(prepared)?;
    let arena = &Arena::with_capacity(ARENA_BYTES);
    let inputs = with_fixed_params(Inputs::new(plan, request, host, arena))?;
    let run = |runs: &mut dyn Iterator<Item = _>| match plan.has(Section::Mutations) {
        true => mutate::mutate(plan, request.object, runs),
        false => validate::validate(plan, runs),
    };
    let source = plan.text(Text::ParamSource)?;
    if source.is_empty() {
        return run(&mut [inputs].into_iter());
    }
    match params::find(inputs, source)? {
        Ok(found) => run(&mut found.iter().map(|json| Inputs {
            params: Document::new(Some(arena.alloc_slice_copy(json)), arena),
            ..inputs
        })),
        Err(_) if plan.ignores_errors => Ok(Verdict::default()),
        Err(why) => {
            let text = format!("failed to configure binding: {why}");
            let denial = match plan.has(Section::Mutations) {
                true => mutate::denial(plan, &text, Reason::Forbidden),
                false => validate::denial(plan, &text, Reason::Invalid),
            };
            Ok(Verdict { denial: Some(denial?), ..Verdict::default() })
        }
    }
}

/// Evaluates only the `matchConditions`. Neither `failurePolicy` nor `paramRef` is applied.
pub fn matches(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Match, Fault> {
    let plan = Plan::new(prepared)?;
    let arena = &Arena::with_capacity(ARENA_BYTES);
    conditions::check(with_fixed_params(Inputs::new(plan, request, host, arena))?)
}

fn with_fixed_params(inputs: Inputs) -> Result<Inputs, Fault> {
    let json = Some(inputs.plan.text(Text::Params)?.as_bytes()).filter(|json| !json.is_empty());
    Ok(Inputs { params: Document::new(json, inputs.arena), ..inputs })
}
