//! This module builds an expression's tree, by the binding power of each operator.

use tollgate_cel::{Arena, Value};

use super::lexer::{self, Token};
use crate::interpreter::error::{Result, invalid};

const MAX_NESTING: usize = 64;

type Child<'a> = &'a Tree<'a>;

#[derive(Clone, Copy, Debug)]
pub enum Tree<'a> {
    Current,
    Literal(Value<'a>),
    Field(&'a str),
    Index(i64),
    Slice([Option<i64>; 3]),
    /// The items of a list, with those of its lists in their place.
    Flatten(Child<'a>),
    /// The values of a map.
    Values(Child<'a>),
    /// The items for which the second holds.
    Filter(Child<'a>, Child<'a>),
    /// The second, of the first.
    Then(Child<'a>, Child<'a>),
    /// The second, of each item of the first.
    Project(Child<'a>, Child<'a>),
    /// A pipe, a comparison, `||` or `&&`.
    Binary(&'a str, Child<'a>, Child<'a>),
    Not(Child<'a>),
    List(&'a [Tree<'a>]),
    Map(&'a [&'a str], &'a [Tree<'a>]),
    Call(&'a str, &'a [Tree<'a>]),
    Reference(Child<'a>),
}

pub fn parse<'a>(expression: &'a str, arena: &'a Arena) -> Result<Tree<'a>> {
    let mut parser = Parser { tokens: lexer::tokens(expression, arena)?, at: 0, depth: 0, arena };
    let node = parser.expression(0)?;
    if matches!(parser.peek(0), Token::End) { Ok(node) } else { parser.unexpected() }
}

fn power(token: Token) -> u8 {
    match token {
        Token::Sign("|") => 1,
        Token::Sign("||") => 2,
        Token::Sign("&&") => 3,
        Token::Sign("==" | "!=" | "<" | "<=" | ">" | ">=") => 5,
        Token::Sign("[]") => 9,
        Token::Sign("*") => 20,
        Token::Sign("[?") => 21,
        Token::Sign(".") => 40,
        Token::Sign("!") => 45,
        Token::Sign("{") => 50,
        Token::Sign("[") => 55,
        Token::Sign("(") => 60,
        _ => 0,
    }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    arena: &'a Arena,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.at + ahead).copied().unwrap_or(Token::End)
    }

    fn eat(&mut self, sign: &str) -> bool {
        let is_next = matches!(self.peek(0), Token::Sign(next) if next == sign);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, sign: &str) -> Result<()> {
        if self.eat(sign) { Ok(()) } else { self.unexpected() }
    }

    fn unexpected<T>(&self) -> Result<T> {
        Err(invalid(match self.peek(0) {
            Token::End => "syntax error: the expression ends too soon".into(),
            Token::Sign(text) | Token::Name(text) | Token::QuotedName(text) => {
                format!("syntax error at `{text}`")
            }
            _ => "syntax error at a number or a literal".into(),
        }))
    }

    fn keep(&self, node: Tree<'a>) -> Child<'a> {
        self.arena.alloc(node)
    }

    fn expression(&mut self, floor: u8) -> Result<Tree<'a>> {
        if self.depth == MAX_NESTING {
            return Err(invalid(format!("the expression nests over {MAX_NESTING} levels")));
        }
        self.depth += 1;
        let mut node = self.start()?;
        while floor < power(self.peek(0)) {
            node = self.extend(node)?;
        }
        self.depth -= 1;
        Ok(node)
    }

    fn start(&mut self) -> Result<Tree<'a>> {
        let token = self.peek(0);
        let current = &Tree::Current;
        let selects = matches!(
            (self.peek(1), self.peek(2)),
            (Token::Number(_) | Token::Sign(":"), _) | (Token::Sign("*"), Token::Sign("]"))
        );
        if matches!(token, Token::Sign("[?" | "[]"))
            || (selects && matches!(token, Token::Sign("[")))
        {
            return self.extend(Tree::Current);
        }
        self.at += 1;
        Ok(match token {
            Token::Literal(value) => Tree::Literal(value),
            Token::Name(name) if self.eat("(") => Tree::Call(name, self.arguments()?),
            Token::Name(name) | Token::QuotedName(name) => Tree::Field(name),
            Token::Sign("@") => Tree::Current,
            Token::Sign("*") => self.project(Tree::Values(current), 20)?,
            Token::Sign("[") => self.list()?,
            Token::Sign("{") => self.map()?,
            Token::Sign("&") => Tree::Reference(self.arena.alloc(self.expression(0)?)),
            Token::Sign("!") => Tree::Not(self.arena.alloc(self.expression(power(token))?)),
            Token::Sign("(") => {
                let inside = self.expression(0)?;
                self.expect(")").map(|()| inside)?
            }
            _ => {
                self.at -= 1;
                return self.unexpected();
            }
        })
    }

    fn extend(&mut self, left: Tree<'a>) -> Result<Tree<'a>> {
        let token = self.peek(0);
        let left = self.keep(left);
        let Token::Sign(sign) = token else { return self.unexpected() };
        if ["*", "!", "{", "("].contains(&sign) {
            return self.unexpected();
        }
        self.at += 1;
        match sign {
            "." if self.eat("*") => self.project(Tree::Values(left), 40),
            "." => Ok(Tree::Then(left, self.arena.alloc(self.after_dot(40)?))),
            "[]" => self.project(Tree::Flatten(left), 9),
            "[?" => {
                let condition = self.expression(0)?;
                self.expect("]")?;
                self.project(Tree::Filter(left, self.keep(condition)), 21)
            }
            "[" if self.eat("*") => self.expect("]").and_then(|()| self.project(*left, 20)),
            "[" => match self.positions()? {
                slice @ Tree::Slice(_) => self.project(Tree::Then(left, self.keep(slice)), 20),
                index => Ok(Tree::Then(left, self.keep(index))),
            },
            _ => Ok(Tree::Binary(sign, left, self.arena.alloc(self.expression(power(token))?))),
        }
    }

    fn project(&mut self, items: Tree<'a>, floor: u8) -> Result<Tree<'a>> {
        let each = match self.peek(0) {
            next if power(next) < 10 => Tree::Current,
            Token::Sign("[" | "[?") => self.expression(floor)?,
            _ => self.expect(".").and_then(|()| self.after_dot(floor))?,
        };
        Ok(Tree::Project(self.keep(items), self.keep(each)))
    }

    fn after_dot(&mut self, floor: u8) -> Result<Tree<'a>> {
        match self.peek(0) {
            Token::Name(_) | Token::QuotedName(_) | Token::Sign("*") => self.expression(floor),
            _ if self.eat("[") => self.list(),
            _ => self.expect("{").and_then(|()| self.map()),
        }
    }

    fn positions(&mut self) -> Result<Tree<'a>> {
        let mut parts = [None; 3];
        let mut colons = 0;
        loop {
            if let Token::Number(number) = self.peek(0) {
                (parts[colons], self.at) = (Some(number), self.at + 1);
            }
            if colons == 2 || !self.eat(":") {
                break;
            }
            colons += 1;
        }
        match (colons, parts[0]) {
            (0, None) => self.unexpected(),
            (0, Some(index)) => self.expect("]").map(|()| Tree::Index(index)),
            _ => self.expect("]").map(|()| Tree::Slice(parts)),
        }
    }

    /// Kyverno needs no comma between arguments, and takes one after the last.
    fn arguments(&mut self) -> Result<&'a [Tree<'a>]> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            arguments.push(self.expression(0)?);
            self.eat(",");
        }
        Ok(self.arena.alloc_slice_copy(&arguments))
    }

    fn list(&mut self) -> Result<Tree<'a>> {
        let mut items = vec![self.expression(0)?];
        while !self.eat("]") {
            self.expect(",")?;
            items.push(self.expression(0)?);
        }
        Ok(Tree::List(self.arena.alloc_slice_copy(&items)))
    }

    fn map(&mut self) -> Result<Tree<'a>> {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        while keys.is_empty() || !self.eat("}") {
            if !keys.is_empty() {
                self.eat(",");
            }
            let (Token::Name(key) | Token::QuotedName(key)) = self.peek(0) else {
                return self.unexpected();
            };
            self.at += 1;
            self.expect(":")?;
            keys.push(key);
            values.push(self.expression(0)?);
        }
        Ok(Tree::Map(self.arena.alloc_slice_copy(&keys), self.arena.alloc_slice_copy(&values)))
    }
}
