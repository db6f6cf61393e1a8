//! A validation by `pattern`, `anyPattern`, `deny`, `foreach` or `podSecurity`.

use tollgate_cel::Value;

use super::error::{Result, fault, forgiven, invalid};
use super::json::{self, Json};
use super::pattern::{self, Miss};
use super::scope::Scope;
use super::status::Status;
use super::variables::{fill_beside, fill_text};
use super::{conditions, context, pod_security};
use crate::document::{self, Check, Exclusion, ValidateEach, Validation};

/// `excepted` are the exclusions of the exceptions that cover the request.
pub fn run<'a>(
    scope: Scope<'a>,
    validation: &'a Validation,
    excepted: &[&'a Exclusion],
) -> Result<Status> {
    let validator = Validator { message: &validation.message, excepted, nesting: 0 };
    validator.check(scope, validation.body()?, scope.object)
}

#[derive(Clone, Copy)]
struct Validator<'a, 'e> {
    message: &'a str,
    excepted: &'e [&'a Exclusion],
    /// How many loops it is within.
    nesting: usize,
}

impl<'a> Validator<'a, '_> {
    /// `subject` is what patterns are for: the object, or the item of a loop.
    fn check(self, scope: Scope<'a>, check: Check<'a>, subject: Value<'a>) -> Result<Status> {
        match check {
            Check::Deny(conditions) => Ok(match conditions::check(scope, conditions)? {
                Some(more) => Status::Fail(self.message(scope, &more, "the request is denied")),
                None => Status::Pass,
            }),
            Check::Each(loops) => self.each(scope, loops, subject),
            Check::Patterns(_) | Check::PodSecurity(_) if subject.is_null() => Ok(Status::Silent),
            Check::Patterns(patterns) => self.patterns(scope, patterns, subject),
            Check::PodSecurity(check) => pod_security::run(scope, check, self.excepted),
            Check::Cel => Err(fault("its CEL was not prepared")),
        }
    }

    fn patterns(
        self,
        scope: Scope<'a>,
        patterns: &'a [document::Json],
        subject: Value<'a>,
    ) -> Result<Status> {
        // A variable that fails is an error even if an earlier pattern fits.
        let mut filled = Vec::new();
        for pattern in patterns {
            filled.push(fill_beside(scope, json::open(Some(pattern), scope.arena())?, subject)?);
        }
        let mut paths = Vec::new();
        for pattern in filled {
            match pattern::check(subject, pattern) {
                Ok(()) => return Ok(Status::Pass),
                Err(Miss::Fail(path)) => paths.push(format!("/{path}")),
                Err(Miss::Skip { .. }) => {}
            }
        }
        if paths.is_empty() {
            return Ok(Status::Skip);
        }
        let message = self.message(scope, &[], "it does not fit the pattern");
        Ok(Status::Fail(format!("{message} (at {})", paths.join(" or "))))
    }

    /// As in Kyverno, a list that cannot be evaluated is passed over, and so is an error before the
    /// last item.
    fn each(
        self,
        scope: Scope<'a>,
        loops: &'a [ValidateEach],
        subject: Value<'a>,
    ) -> Result<Status> {
        let mut status = Status::Silent;
        for each in loops {
            let elements = forgiven(scope.elements(&each.list))?.unwrap_or_default();
            for (index, &element) in elements.iter().enumerate().filter(|(_, it)| !it.is_null()) {
                let subject = match (each.element_scope, element) {
                    (Some(false), _) => subject,
                    (_, Value::Map(_)) => element,
                    (Some(true), _) => {
                        return Err(invalid("elementScope needs items that are maps"));
                    }
                    (None, _) => subject,
                };
                let outcome =
                    self.turn(scope.at_element(element, index, self.nesting), each, subject);
                let is_last = index + 1 == elements.len();
                match if is_last { Some(outcome?) } else { forgiven(outcome)? } {
                    Some(failure @ Status::Fail(_)) => return Ok(failure),
                    Some(Status::Pass) => status = Status::Pass,
                    _ => {}
                }
            }
        }
        Ok(status)
    }

    fn turn(self, scope: Scope<'a>, each: &'a ValidateEach, subject: Value<'a>) -> Result<Status> {
        let scope = context::enter(scope, &each.context);
        if !conditions::hold(scope, &each.preconditions)? {
            return Ok(Status::Skip);
        }
        Self { nesting: self.nesting + 1, ..self }.check(scope, each.body()?, subject)
    }

    /// A variable that has no value leaves the message as it was written, and the denial as it is.
    fn message(self, scope: Scope<'a>, more: &[&'a str], otherwise: &str) -> String {
        let parts = [self.message].into_iter().chain(more.iter().copied());
        let filled = |part| fill_text(scope, part).unwrap_or(part).trim();
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).map(filled).collect();
        let message = parts.join("; ");
        if message.is_empty() { otherwise.into() } else { message }
    }
}
