//! This module parses a template.

use std::collections::BTreeMap;

use super::functions;
use super::item::Item;
use crate::error::{Stop, require};
use crate::nesting::Nesting;

pub enum Node<'a> {
    Text(&'a str),
    Print(Pipeline<'a>),
    /// `if`, `with` or `range`, its body, and what follows its `else`.
    Control(&'a str, Pipeline<'a>, Vec<Node<'a>>, Vec<Node<'a>>),
    Call(String, Option<Pipeline<'a>>),
    Break,
    Continue,
}

pub struct Pipeline<'a> {
    pub variables: Vec<&'a str>,
    /// Whether the variables are new ones.
    pub declares: bool,
    pub commands: Vec<Vec<Operand<'a>>>,
}

/// A start, and the keys that lead on from it.
pub struct Operand<'a>(pub Start<'a>, pub Vec<&'a str>);

pub enum Start<'a> {
    Dot,
    Constant(Item<'a>),
    Variable(&'a str),
    Function(&'a str),
    Group(Pipeline<'a>),
}

pub struct Template<'a> {
    pub main: Vec<Node<'a>>,
    pub defined: BTreeMap<String, Vec<Node<'a>>>,
}

struct Parser<'a> {
    rest: &'a str,
    nesting: &'a Nesting,
    defined: BTreeMap<String, Vec<Node<'a>>>,
}

pub fn parse<'a>(text: &'a str, nesting: &'a Nesting) -> Result<Template<'a>, Stop> {
    let mut parser = Parser { rest: text, nesting, defined: BTreeMap::new() };
    let (main, end) = parser.nodes()?;
    require(end.is_empty()).map(|()| Template { main, defined: parser.defined })
}

fn is_space(letter: char) -> bool {
    " \t\r\n".contains(letter)
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest
            .trim_start_matches(is_space)
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|it| !belongs(it)).unwrap_or(self.rest.len()));
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take(|it| it.is_alphanumeric() || it == '_')
    }

    fn keyword(&mut self, keywords: &str) -> Option<&'a str> {
        let before = self.rest;
        self.take(is_space);
        let word = self.word();
        let found = keywords.split(' ').any(|it| it == word).then_some(word);
        self.rest = if found.is_some() { self.rest } else { before };
        found
    }

    fn close(&mut self) -> Result<(), Stop> {
        let trims = self.rest.starts_with(is_space) && self.eat("-}}");
        self.take(|it| trims && is_space(it));
        require(trims || self.eat("}}"))
    }

    /// The nodes up to an `end` or an `else`, and that word. It is empty at the end of the text.
    fn nodes(&mut self) -> Result<(Vec<Node<'a>>, &'a str), Stop> {
        let _level = self.nesting.descend()?;
        let mut nodes = Vec::new();
        while let Some((text, rest)) = self.rest.split_once("{{") {
            let trimmed = rest.strip_prefix('-').and_then(|it| it.strip_prefix(is_space));
            nodes.push(Node::Text(if trimmed.is_some() {
                text.trim_end_matches(is_space)
            } else {
                text
            }));
            self.rest = trimmed.unwrap_or(rest);
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or(Stop::Invalid)?.1;
                self.close()?;
                continue;
            }
            match self.keyword("end else if with range define block template break continue") {
                Some(end @ ("end" | "else")) => return Ok((nodes, end)),
                Some(kind @ ("if" | "with" | "range")) => nodes.push(self.control(kind)?),
                Some(kind @ ("define" | "block" | "template")) => nodes.extend(self.named(kind)?),
                Some(jump) => nodes.push(
                    self.close()
                        .map(|()| if jump == "break" { Node::Break } else { Node::Continue })?,
                ),
                None => nodes.push(Node::Print(self.action()?)),
            }
        }
        nodes.push(Node::Text(std::mem::take(&mut self.rest)));
        Ok((nodes, ""))
    }

    fn until_end(&mut self) -> Result<Vec<Node<'a>>, Stop> {
        let (nodes, end) = self.nodes()?;
        require(end == "end").and(self.close()).map(|()| nodes)
    }

    fn control(&mut self, kind: &'a str) -> Result<Node<'a>, Stop> {
        let _level = self.nesting.descend()?;
        let subject = self.action()?;
        require(subject.variables.len() < if kind == "range" { 3 } else { 2 })?;
        let (body, end) = self.nodes()?;
        let otherwise = match end {
            "end" => self.close().map(|()| Vec::new())?,
            "else" if kind != "range" && self.keyword(kind).is_some() => vec![self.control(kind)?],
            "else" => self.close().and_then(|()| self.until_end())?,
            _ => return Err(Stop::Invalid),
        };
        Ok(Node::Control(kind, subject, body, otherwise))
    }

    fn named(&mut self, kind: &str) -> Result<Option<Node<'a>>, Stop> {
        self.take(is_space);
        let name = self.quoted()?;
        let before = self.rest;
        let argument = match self.close() {
            Ok(()) => None,
            Err(_) => {
                self.rest = before;
                Some(self.action()?)
            }
        };
        if kind != "template" {
            require(argument.is_some() == (kind == "block"))?;
            let body = self.until_end()?;
            require(self.defined.insert(name.clone(), body).is_none())?;
        }
        Ok((kind != "define").then_some(Node::Call(name, argument)))
    }

    fn action(&mut self) -> Result<Pipeline<'a>, Stop> {
        let pipeline = self.pipeline()?;
        self.close().map(|()| pipeline)
    }

    fn pipeline(&mut self) -> Result<Pipeline<'a>, Stop> {
        let _level = self.nesting.descend()?;
        let before = self.rest;
        let mut variables = Vec::new();
        while (variables.is_empty() || self.eat(",")) && self.eat("$") {
            variables.push(self.word());
        }
        let declares = self.eat(":=");
        if variables.is_empty() || !(declares || self.eat("=")) {
            self.rest = before;
            variables = Vec::new();
        }
        let mut commands = Vec::new();
        while commands.is_empty() || self.eat("|") {
            let mut operands = Vec::new();
            while !["|", ")", "}}", "-}}"]
                .iter()
                .any(|end| self.rest.trim_start_matches(is_space).starts_with(end))
            {
                require(!self.take(is_space).is_empty() || operands.is_empty())?;
                operands.push(self.operand()?);
            }
            require(!operands.is_empty())?;
            commands.push(operands);
        }
        Ok(Pipeline { variables, declares, commands })
    }

    fn operand(&mut self) -> Result<Operand<'a>, Stop> {
        let has_key = |rest: &str| {
            rest.strip_prefix('.')
                .is_some_and(|it| it.starts_with(|it: char| it.is_alphabetic() || it == '_'))
        };
        let start = if self.rest.starts_with(['"', '`']) {
            Start::Constant(Item::Text(self.quoted()?.into()))
        } else if self.rest.starts_with('\'') {
            Start::Constant(Item::Int(
                u32::from(self.quoted()?.parse::<char>().or(Err(Stop::Invalid))?).into(),
            ))
        } else if self
            .rest
            .trim_start_matches(['+', '-', '.'])
            .starts_with(|it: char| it.is_ascii_digit())
        {
            Start::Constant(
                number(self.take(|it| it.is_ascii_alphanumeric() || "+-._".contains(it)))
                    .ok_or(Stop::Invalid)?,
            )
        } else if has_key(self.rest) || self.eat(".") {
            Start::Dot
        } else if self.eat("$") {
            Start::Variable(self.word())
        } else if self.eat("(") {
            let group = self.pipeline()?;
            require(self.eat(")")).map(|()| Start::Group(group))?
        } else {
            match self.word() {
                "nil" => Start::Constant(Item::Nil),
                word @ ("true" | "false") => Start::Constant(Item::Bool(word == "true")),
                name => {
                    require(functions::NAMES.contains(&name)).map(|()| Start::Function(name))?
                }
            }
        };
        let keys =
            std::iter::from_fn(|| (has_key(self.rest) && self.eat(".")).then(|| self.word()));
        Ok(Operand(start, keys.collect()))
    }

    fn quoted(&mut self) -> Result<String, Stop> {
        let mut letters = self.rest.chars();
        let mut text = String::new();
        let quote = letters.next().filter(|it| "\"'`".contains(*it)).ok_or(Stop::Invalid)?;
        loop {
            match letters.next().ok_or(Stop::Invalid)? {
                letter if letter == quote => break,
                '\\' if quote != '`' => text.push(escaped(&mut letters).ok_or(Stop::Invalid)?),
                '\n' if quote != '`' => return Err(Stop::Invalid),
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(text)
    }
}

/// What follows a backslash.
fn escaped(letters: &mut std::str::Chars) -> Option<char> {
    let (digits, radix): (String, _) = match letters.next()? {
        'x' => (letters.take(2).collect(), 16),
        'u' => (letters.take(4).collect(), 16),
        'U' => (letters.take(8).collect(), 16),
        first @ '0'..='3' => ([first].into_iter().chain(letters.take(2)).collect(), 8),
        name => return "\"'\\\x07\x08\x0c\n\r\t\x0b".chars().nth("\"'\\abfnrtv".find(name)?),
    };
    char::from_u32(u32::from_str_radix(&digits, radix).ok()?)
}

fn number<'a>(text: &str) -> Option<Item<'a>> {
    let text = text.replace('_', "").to_lowercase();
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let whole = |(prefix, radix)| {
        i64::from_str_radix(&format!("{sign}{}", digits.strip_prefix(prefix)?), radix).ok()
    };
    prefixes
        .into_iter()
        .find_map(whole)
        .map(Item::Int)
        .or_else(|| text.parse().ok().map(Item::Float))
}
