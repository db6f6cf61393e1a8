//! Parses the literals of a body.

use super::cursor::{Parser, Result};
use super::terms::{ENTRY, MEMBER};
use super::{Body, Iteration, Kind, Literal, Statement, Term};
use crate::error::Problem;

impl Parser<'_> {
    /// The literals up to and with the closing bracket.
    pub fn body(&mut self, close: &str) -> Result<Body> {
        if self.sees(close) {
            return Err(Problem::new(self.position(), "a body cannot be empty"));
        }
        let mut body = Vec::new();
        loop {
            body.push(self.literal()?);
            if self.eat(close) {
                return Ok(body);
            }
            if !self.eat(";") && !self.is_on_a_new_line() {
                return Err(self.expected(&format!("a new line, `;` or `{close}`")));
            }
        }
    }

    pub fn literal(&mut self) -> Result<Literal> {
        let at = self.position();
        let statement = self.nested(Self::statement)?;
        let mut with = Vec::new();
        while self.eat_keyword("with") {
            let target = self.term()?;
            if !self.eat_keyword("as") {
                return Err(self.expected("`as`"));
            }
            with.push((target, self.expression()?));
        }
        Ok(Literal { at, statement, with })
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.eat_keyword("some") {
            return self.either(|it| it.iteration().map(Statement::SomeIn), Self::declaration);
        }
        if self.eat_keyword("every") {
            let iteration = self.iteration()?;
            if let Some(term) = iteration.patterns().find(|it| !matches!(it.kind, Kind::Name(_))) {
                return Err(Problem::new(term.at, "`every` needs a variable here"));
            }
            self.expect("{")?;
            return Ok(Statement::Every(iteration, self.body("}")?));
        }
        if !self.eat_keyword("not") {
            return self.comparison();
        }
        if !self.negates_bodies {
            return Ok(Statement::Not(self.comparison()?.into()));
        }
        if self.eat("{") {
            return Ok(Statement::NotBody { body: self.body("}")?, is_braced: true });
        }
        let at = self.position();
        let body = vec![Literal { at, statement: self.comparison()?, with: vec![] }];
        Ok(Statement::NotBody { body, is_braced: false })
    }

    /// A term alone, or two around `:=` or `=`.
    fn comparison(&mut self) -> Result<Statement> {
        let left = self.expression()?;
        Ok(if self.eat(":=") {
            Statement::Assign(left, self.expression()?)
        } else if self.eat("=") {
            Statement::Unify(left, self.expression()?)
        } else {
            Statement::Term(left)
        })
    }

    fn iteration(&mut self) -> Result<Iteration> {
        if let Kind::Operator(MEMBER | ENTRY, mut operands) = self.expression()?.kind
            && let (Some(domain), Some(value)) = (operands.pop(), operands.pop())
        {
            return Ok(Iteration { key: operands.pop(), value, domain });
        }
        Err(self.expected("`in`"))
    }

    fn declaration(&mut self) -> Result<Statement> {
        let mut variables = Vec::new();
        while variables.is_empty() || self.eat(",") {
            let at = self.position();
            variables.push(Term { at, kind: Kind::Name(self.name("a variable")?) });
        }
        Ok(Statement::Some(variables))
    }
}
