//! Takes the calls of `print` out of a module.

use super::{Body, Kind, Module, Statement, Term};

impl Module {
    /// Each becomes `true`.
    pub(crate) fn drop_prints(&mut self) {
        for branch in self.rules.iter_mut().flat_map(|rule| &mut rule.branches) {
            in_term(&mut branch.value);
            in_body(&mut branch.body);
        }
    }
}

fn in_body(body: &mut Body) {
    body.iter_mut().for_each(|literal| in_statement(&mut literal.statement));
}

fn in_statement(statement: &mut Statement) {
    match statement {
        Statement::Term(term) => match &term.kind {
            Kind::Call(name, _) if name == &["print"] => term.kind = Kind::Scalar(true.into()),
            _ => in_term(term),
        },
        Statement::Assign(a, b) | Statement::Unify(a, b) => [a, b].into_iter().for_each(in_term),
        Statement::Not(negated) => in_statement(negated),
        Statement::NotBody { body, .. } => in_body(body),
        Statement::Some(_) => {}
        Statement::SomeIn(iteration) => in_term(&mut iteration.domain),
        Statement::Every(iteration, body) => {
            in_term(&mut iteration.domain);
            in_body(body);
        }
    }
}

fn in_term(term: &mut Term) {
    match &mut term.kind {
        Kind::Scalar(_) | Kind::Name(_) => {}
        Kind::Ref(head, keys) => keys.iter_mut().chain([&mut **head]).for_each(in_term),
        Kind::Collection(_, terms) | Kind::Call(_, terms) | Kind::Operator(_, terms) => {
            terms.iter_mut().for_each(in_term);
        }
        Kind::Comprehension(_, head, body) => {
            head.iter_mut().for_each(in_term);
            in_body(body);
        }
        Kind::Template { parts, .. } => in_body(parts),
    }
}
