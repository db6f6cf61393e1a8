//! The entry points for a request: find the parameters, and then validate or mutate with each.

use std::cell::Cell;

use tollgate_cel::{Arena, POLICY_BUDGET};

use crate::conditions::{self, Match};
use crate::error::Fault;
use crate::host::{Extensions, Host, Request};
use crate::inputs::Inputs;
use crate::plan::{Plan, Section, Text};
use crate::review::{Document, Review, with_scratch};
use crate::verdict::{Reason, Verdict};
use crate::{mutate, params, validate};

/// A policy that [`crate::prepare`] gave these bytes for, with what it may draw on.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    /// They are read in place.
    pub prepared: &'a [u8],
    /// The cluster.
    pub host: &'a dyn Host,
    /// Set where another engine runs the policy.
    pub extensions: Option<&'a dyn Extensions>,
}

impl<'a> Policy<'a> {
    /// Its verdict, which does not depend on the policies that judged the review before it.
    pub fn judge(self, review: Review) -> Result<Verdict, Fault> {
        with_scratch(|arena| judge(self.inputs(review, arena)?))
    }

    /// Evaluates only the `matchConditions`. Neither `failurePolicy` nor `paramRef` is applied.
    pub fn matches(self, review: Review) -> Result<Match, Fault> {
        with_scratch(|arena| conditions::check(self.inputs(review, arena)?))
    }

    /// The JSON of what the settings' `auxiliaries` has at this place, or why that erred.
    pub fn auxiliary(self, review: Review, index: usize) -> Result<Result<String, String>, Fault> {
        with_scratch(|arena| {
            let inputs = self.inputs(review, arena)?;
            let value = inputs.session(POLICY_BUDGET).evaluate(inputs.plan.auxiliary(index));
            match value.and_then(|value| value.to_json()) {
                Ok(json) => Ok(Ok(json)),
                Err(error) => Ok(Err(Fault::unless_ordinary(error)?.to_string())),
            }
        })
    }

    fn inputs(self, review: Review<'a>, arena: &'a Arena) -> Result<Inputs<'a>, Fault> {
        let plan = Plan::new(self.prepared)?;
        let params = Some(plan.text(Text::Params)?.as_bytes()).filter(|json| !json.is_empty());
        Ok(Inputs {
            plan,
            arena,
            host: self.host,
            extensions: self.extensions,
            review,
            params: Document::new(params, arena),
            has_authorizer: true,
            used_authorizer: arena.alloc(Cell::new(false)),
            namespace: arena.alloc(Cell::new(None)),
        })
    }
}

/// [`Policy::judge`], for a request that only this policy reads.
pub fn evaluate(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Verdict, Fault> {
    Policy { prepared, host, extensions: None }.judge(Review::new(request, &Arena::new()))
}

/// [`Policy::matches`], for a request that only this policy reads.
pub fn matches(prepared: &[u8], request: Request, host: &dyn Host) -> Result<Match, Fault> {
    Policy { prepared, host, extensions: None }.matches(Review::new(request, &Arena::new()))
}

fn judge(inputs: Inputs) -> Result<Verdict, Fault> {
    let Inputs { plan, arena, .. } = inputs;
    let run = |runs: &mut dyn Iterator<Item = _>| match plan.has(Section::Mutations) {
        true => mutate::mutate(plan, inputs.review.object.json(), runs),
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
