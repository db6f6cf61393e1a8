//! Builds the tree by recursive descent, within Kubernetes' limits on size and nesting.
//!
//! A chain of `&&` or `||` becomes one node, so a long one costs no depth.

use super::lexer::{Token, tokens};
use super::{Expr, Kind, Located, Problem, TOO_DEEP};
use crate::code::Op;

const MAX_CODE_POINTS: usize = 100_000;
const MAX_NESTING: usize = 250;
/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];
const RESERVED: &str = "as break const continue else for function if import let loop package namespace return var \
     void while";

pub fn parse(source: &str) -> Located<Expr<'_>> {
    if let Some((at, _)) = source.char_indices().nth(MAX_CODE_POINTS) {
        return Problem::TooLarge("the expression exceeds 100,000 characters").at(at);
    }
    let mut parser = Parser { tokens: tokens(source)?, next: 0, nesting: 0 };
    let expr = parser.expression()?;
    if *parser.peek(0) == Token::End { Ok(expr) } else { parser.expected("an operator") }
}

struct Parser<'s> {
    tokens: Vec<(usize, Token<'s>)>,
    next: usize,
    nesting: usize,
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |token| &token.1)
    }

    fn at(&self) -> usize {
        self.tokens[self.next].0
    }

    fn sees(&self, symbol: &'static str) -> bool {
        *self.peek(0) == Token::Symbol(symbol)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        let found = self.sees(symbol);
        self.next += usize::from(found);
        found
    }

    fn expected<T>(&self, what: &str) -> Located<T> {
        let found = match self.peek(0) {
            Token::Literal(_) => "a literal".into(),
            Token::Name(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::End => "the end".into(),
        };
        Problem::Syntax(format!("expected {what}, found {found}")).at(self.at())
    }

    fn expect(&mut self, symbol: &'static str) -> Located<()> {
        if self.eat(symbol) { Ok(()) } else { self.expected(&format!("`{symbol}`")) }
    }

    fn name(&mut self) -> Located<&'s str> {
        let &Token::Name(name) = self.peek(0) else { return self.expected("a name") };
        self.next += 1;
        Ok(name)
    }

    fn expression(&mut self) -> Located<Expr<'s>> {
        if self.nesting == MAX_NESTING {
            return TOO_DEEP.at(self.at());
        }
        self.nesting += 1;
        let mut expr = self.binary(0)?;
        let at = self.at();
        if self.eat("?") {
            let then = self.binary(0)?;
            self.expect(":")?;
            expr =
                Expr::new(at, Kind::Plain(Op::Conditional), vec![expr, then, self.expression()?])?;
        }
        self.nesting -= 1;
        Ok(expr)
    }

    fn binary(&mut self, loosest: usize) -> Located<Expr<'s>> {
        let mut left = self.unary()?;
        while let &Token::Symbol(symbol) = self.peek(0)
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&symbol))
            && level >= loosest
        {
            let at = self.at();
            let mut operands = vec![left];
            // A right operand is a level of recursion too, as it is to Kubernetes.
            self.nesting += 1;
            while (level < 2 || operands.len() < 2) && self.eat(symbol) {
                if self.nesting > MAX_NESTING {
                    return TOO_DEEP.at(at);
                }
                operands.push(self.binary(level + 1)?);
            }
            self.nesting -= 1;
            let kind =
                [Op::Or, Op::And].get(level).map_or(Kind::Call(symbol), |op| Kind::Plain(*op));
            left = Expr::new(at, kind, operands)?;
        }
        Ok(left)
    }

    fn sees_negative_number(&self) -> bool {
        self.sees("-")
            && matches!(self.peek(1), Token::Literal(Kind::Scalar(Op::Int | Op::Double, _)))
    }

    /// Pairs of `!` or of `-` cancel out.
    fn unary(&mut self) -> Located<Expr<'s>> {
        let at = self.at();
        let first = self.next;
        let (symbol, function) = if self.sees("!") { ("!", "!") } else { ("-", "@negate") };
        if !self.sees_negative_number() {
            while self.eat(symbol) {}
        }
        let applies = (self.next - first) % 2 == 1;
        let mut operand = self.primary()?;
        while self.sees(".") || self.sees("[") {
            operand = self.suffix(operand)?;
        }
        if applies { Expr::new(at, Kind::Call(function), vec![operand]) } else { Ok(operand) }
    }

    fn suffix(&mut self, operand: Expr<'s>) -> Located<Expr<'s>> {
        let mut at = self.at();
        let mut children = vec![operand];
        let indexed = self.sees("[");
        self.next += 1;
        let optional = self.eat("?");
        let kind = if indexed {
            children.push(self.expression()?);
            self.expect("]")?;
            Kind::Plain(if optional { Op::OptionalIndex } else { Op::Index })
        } else {
            at = self.at();
            match self.name()? {
                name if optional => Kind::OptionalSelect(name),
                name if self.eat("(") => {
                    self.arguments(&mut children).map(|()| Kind::Method(name))?
                }
                name => Kind::Select(name),
            }
        };
        Expr::new(at, kind, children)
    }

    fn arguments(&mut self, arguments: &mut Vec<Expr<'s>>) -> Located<()> {
        if !self.sees(")") {
            arguments.push(self.expression()?);
            while self.eat(",") {
                arguments.push(self.expression()?);
            }
        }
        self.expect(")")
    }

    fn primary(&mut self) -> Located<Expr<'s>> {
        let at = self.at();
        let mut children = Vec::new();
        let kind = if self.eat("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| inner);
        } else if self.eat("[") {
            self.members(Op::List, &mut children).map(|()| Kind::Plain(Op::List))
        } else if self.eat("{") {
            self.members(Op::Map, &mut children).map(|()| Kind::Plain(Op::Map))
        } else if self.sees(".") || matches!(self.peek(0), Token::Name(_)) {
            self.named(&mut children)
        } else {
            self.literal()
        };
        Expr::new(at, kind?, children)
    }

    fn literal(&mut self) -> Located<Kind<'s>> {
        let at = self.at();
        let negative = self.sees_negative_number();
        self.next += usize::from(negative);
        let Token::Literal(kind) = self.peek(0).clone() else { return self.expected("a value") };
        self.next += 1;
        match kind {
            Kind::Scalar(Op::Int, size) if size > i64::MAX as u64 + u64::from(negative) => {
                Problem::Literal("the number is out of range".into()).at(at)
            }
            Kind::Scalar(Op::Int, size) if negative => {
                Ok(Kind::Scalar(Op::Int, size.wrapping_neg()))
            }
            Kind::Scalar(op, bits) if negative => Ok(Kind::Scalar(op, bits | 1 << 63)),
            kind => Ok(kind),
        }
    }

    /// A variable, a call or an object.
    fn named(&mut self, children: &mut Vec<Expr<'s>>) -> Located<Kind<'s>> {
        let at = self.at();
        let rooted = self.eat(".");
        let name = self.name()?;
        if RESERVED.split(' ').any(|word| word == name) {
            return Problem::Syntax(format!("`{name}` is a reserved word")).at(at);
        }
        if self.eat("(") {
            return self.arguments(children).map(|()| Kind::Call(name));
        }
        let mut path = String::from(name);
        let mut ahead = 0;
        while let (Token::Symbol("."), Token::Name(part)) = (self.peek(ahead), self.peek(ahead + 1))
        {
            path.extend([".", part]);
            ahead += 2;
        }
        if *self.peek(ahead) == Token::Symbol("{") {
            self.next += ahead + 1;
            return self.members(Op::Object, children).map(|()| Kind::Object(path));
        }
        Ok(if rooted { Kind::RootedName(name) } else { Kind::Name(name) })
    }

    /// The inside of a list, map or object, and its closing bracket.
    fn members(&mut self, of: Op, members: &mut Vec<Expr<'s>>) -> Located<()> {
        let close = if of == Op::List { "]" } else { "}" };
        while !self.sees(close) {
            let at = self.at();
            let optional = self.eat("?");
            if of != Op::List {
                members.push(match of {
                    Op::Map => self.expression(),
                    _ => Expr::new(self.at(), Kind::String(self.name()?.into()), Vec::new()),
                }?);
                self.expect(":")?;
            }
            let value = self.expression()?;
            members.push(match optional {
                true => Expr::new(at, Kind::Plain(Op::IfPresent), vec![value])?,
                false => value,
            });
            if !self.eat(",") {
                break;
            }
        }
        self.expect(close)
    }
}
