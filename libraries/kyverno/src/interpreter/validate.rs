//! A validation by `pattern`, `anyPattern`, `deny`, `foreach`, `podSecurity` or `manifests`.

use tollgate_cel::{Arena, Value};

use super::code::{Node, Op, Writer, corrupt};
use super::error::{Error, Result, forgiven, invalid};
use super::json::{self, Json};
use super::pattern::{self, Checker, Outcome};
use super::scope::{Scope, write_query};
use super::status::Status;
use super::{conditions, context, manifests, pod_security, variables};
use crate::document::{self, Check, Exclusion, Refusal, ValidateEach, Validation};

pub fn write(writer: &mut Writer, validation: &Validation, arena: &Arena) {
    writer.node(Op::Validate, |writer| {
        // As in Kyverno, an object that was never signed cannot be updated.
        let is_of_manifests = validation.manifests.is_some();
        writer.flag(is_of_manifests.then_some(false).or(validation.allow_existing_violations));
        write_check(writer, validation.body(), arena);
        variables::write_message(writer, &validation.message, arena);
    });
}

fn write_check(writer: &mut Writer, check: Result<Check, Refusal>, arena: &Arena) {
    match writer.unless_failed(check) {
        Some(Check::Deny(denied)) => {
            writer.node(Op::Deny, |it| conditions::write(it, denied, arena))
        }
        Some(Check::Each(loops)) => {
            writer.node(Op::Each, |it| loops.iter().for_each(|each| write_loop(it, each, arena)))
        }
        Some(Check::Patterns(all)) => {
            writer.node(Op::Patterns, |it| all.iter().for_each(|one| write_pattern(it, one, arena)))
        }
        Some(Check::PodSecurity(_)) => writer.mark(Op::PodSecurity),
        Some(Check::Manifests(written)) => writer.node(Op::Manifests, |it| it.text(written.text())),
        // A rule's CEL has been taken out by now, and compiled apart.
        Some(Check::Cel) | None => writer.mark(Op::Corrupt),
    }
}

fn write_pattern(writer: &mut Writer, written: &document::Json, arena: &Arena) {
    let Some(written) = writer.unless_failed(json::open(Some(written), arena)) else { return };
    if variables::has_any(written) {
        writer.node(Op::PatternTemplate, |writer| variables::write(writer, written, arena));
    } else {
        pattern::write(writer, written, arena);
    }
}

fn write_loop(writer: &mut Writer, each: &ValidateEach, arena: &Arena) {
    writer.node(Op::Group, |writer| {
        write_query(writer, &each.list, arena);
        writer.flag(each.element_scope);
        context::write(writer, &each.context, arena);
        conditions::write(writer, &each.preconditions, arena);
        write_check(writer, each.body(), arena);
    });
}

/// Whether an update may go on failing a validation that the old object failed.
pub fn allows_existing_violations(validation: Node) -> bool {
    validation.children().take_one().op != Op::False
}

/// `excepted` are the exclusions of the exceptions that cover the request.
pub fn run<'a>(
    scope: Scope<'a>,
    validation: Node<'a>,
    excepted: &[&'a Exclusion],
) -> Result<Status<'a>> {
    let [_, check, message] = validation.parts();
    Validator { message, excepted, nesting: 0 }.check(scope, check, scope.object)
}

#[derive(Clone, Copy)]
struct Validator<'a, 'e> {
    message: Node<'a>,
    excepted: &'e [&'a Exclusion],
    /// How many loops it is within.
    nesting: usize,
}

impl<'a> Validator<'a, '_> {
    /// `subject` is what patterns are for: the object, or the item of a loop.
    fn check(&self, scope: Scope<'a>, check: Node<'a>, subject: Value<'a>) -> Result<Status<'a>> {
        match check.op {
            Op::Deny => Ok(match conditions::check(scope, check.children().take_one())? {
                Some(more) => Status::Fail(self.message(scope, &more, "the request is denied")),
                None => Status::Pass,
            }),
            Op::Each => self.each(scope, check, subject),
            Op::Patterns | Op::PodSecurity | Op::Manifests if subject.is_null() => {
                Ok(Status::Silent)
            }
            Op::Manifests => manifests::run(subject, check.children().take_one().text()),
            Op::Patterns => self.patterns(scope, check, subject),
            Op::PodSecurity => {
                let check = scope.rule.details.pod_security.as_ref().ok_or_else(corrupt)?;
                pod_security::run(scope, check, self.excepted)
            }
            _ => Err(corrupt()),
        }
    }

    fn patterns(&self, scope: Scope<'a>, all: Node<'a>, subject: Value<'a>) -> Result<Status<'a>> {
        // A variable that fails is an error even if an earlier pattern fits.
        let mut filled = Vec::new();
        for template in all.children().filter(|it| it.op == Op::PatternTemplate) {
            let value = variables::fill_beside(scope, template.children().take_one(), subject)?;
            filled.push(pattern::compiled(value, scope.arena())?);
        }
        let mut filled = filled.into_iter();
        let mut checker = Checker::default();
        let mut paths = String::new();
        for mut pattern in all.children() {
            if pattern.op == Op::PatternTemplate {
                pattern = filled.next().ok_or_else(corrupt)?;
            }
            match checker.check(subject, pattern) {
                Outcome::Fit => return Ok(Status::Pass),
                Outcome::Fail => {
                    paths.reserve(100);
                    paths += if paths.is_empty() { " (at " } else { " or " };
                    checker.push_path(&mut paths);
                }
                Outcome::Skip | Outcome::Unmet => {}
            }
        }
        if paths.is_empty() {
            return Ok(Status::Skip);
        }
        let message = self.message(scope, &[], "it does not fit the pattern");
        Ok(Status::Fail([&message, &paths, ")"].concat()))
    }

    /// As in Kyverno, it passes over a list that is missing, and an item whose preconditions err. A
    /// list that errs in another way counts only if no item of any list was judged.
    fn each(&self, scope: Scope<'a>, loops: Node<'a>, subject: Value<'a>) -> Result<Status<'a>> {
        let inner = Self { nesting: self.nesting + 1, ..*self };
        let mut status = Status::Silent;
        let mut list_error = None;
        for each in loops.children() {
            let [list, element_scope, entries, preconditions, check] = each.parts();
            let turn = |scope, subject| {
                let scope = context::enter(scope, entries);
                if forgiven(conditions::hold(scope, preconditions))? != Some(true) {
                    return Ok(Status::Skip);
                }
                inner.check(scope, check, subject)
            };
            let elements = match scope.elements(list) {
                Err(error @ Error::Invalid(_)) if !error.mentions_a_missing_key() => {
                    list_error = Some(error.during("the list of a foreach"));
                    continue;
                }
                other => forgiven(other)?.unwrap_or_default(),
            };
            for (index, &element) in elements.iter().enumerate().filter(|(_, it)| !it.is_null()) {
                let subject = match (element_scope.op, element) {
                    (Op::False, _) => subject,
                    (_, Value::Map(_)) => element,
                    (Op::True, _) => return Err(invalid("elementScope needs items that are maps")),
                    _ => subject,
                };
                match turn(scope.at_element(element, index, self.nesting), subject)? {
                    failure @ Status::Fail(_) => return Ok(failure),
                    Status::Pass => status = Status::Pass,
                    _ => {}
                }
            }
        }
        match (status, list_error) {
            (Status::Silent, Some(error)) => Err(error),
            (status, _) => Ok(status),
        }
    }

    /// The rule's message, and then those of its conditions.
    fn message(&self, scope: Scope<'a>, more: &[Node<'a>], otherwise: &str) -> String {
        let parts = [&self.message].into_iter().chain(more).filter(|part| !part.is_empty());
        let parts = Vec::from_iter(parts.map(|part| variables::fill_message(scope, *part).trim()));
        let message = parts.join("; ");
        if message.is_empty() { otherwise.into() } else { message }
    }
}
