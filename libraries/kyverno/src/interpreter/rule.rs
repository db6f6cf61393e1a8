//! One rule of a prepared policy, as a request reads it.

use super::code::{Node, Op};
use super::error::Result;
use super::plan::{Details, Row};
use crate::document::Action;

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub name: &'a str,
    /// Where no override applies.
    pub action: Action,
    /// For a rule with no [`Details::matching`], those that it is for. With none, it is for all.
    pub operations: Node<'a>,
    pub context: Node<'a>,
    pub preconditions: Node<'a>,
    pub body: Node<'a>,
    pub details: &'a Details,
    /// Its compiled CEL, and then that of each of its exceptions.
    pub programs: Row<'a>,
}

impl<'a> Rule<'a> {
    pub fn read(code: &'a [u8], details: &'a Details, programs: Row<'a>) -> Result<Self> {
        let [name, audits, operations, context, preconditions, body] = Node::root(code)?.parts();
        let action = if audits.op == Op::True { Action::Audit } else { Action::Enforce };
        let name = name.text();
        Ok(Self { name, action, operations, context, preconditions, body, details, programs })
    }
}
