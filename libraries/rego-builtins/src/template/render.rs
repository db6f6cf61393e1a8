//! This module runs a parsed template.

use std::collections::BTreeMap;

use serde_json::Value;

use super::functions;
use super::item::Item;
use super::syntax::{Node, Operand, Pipeline, Start, Template};
use crate::error::{Stop, require};
use crate::nesting::Nesting;

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'a> {
    template: &'a Template<'a>,
    nesting: &'a Nesting,
    /// The innermost come last. `$` has the empty name.
    variables: Vec<(&'a str, Item<'a>)>,
    output: String,
}

pub fn all(template: &Template, variables: &Value, nesting: &Nesting) -> Result<String, Stop> {
    let mut run = Run { template, nesting, variables: Vec::new(), output: String::new() };
    run.whole(&template.main, variables.into()).map(|()| run.output)
}

impl<'a> Run<'a> {
    fn whole(&mut self, nodes: &'a [Node<'a>], dot: Item<'a>) -> Result<(), Stop> {
        let outer = std::mem::replace(&mut self.variables, vec![("", dot.clone())]);
        let flow = self.nodes(nodes, &dot)?;
        self.variables = outer;
        require(flow == Flow::Next)
    }

    fn nodes(&mut self, nodes: &'a [Node<'a>], dot: &Item<'a>) -> Result<Flow, Stop> {
        let _level = self.nesting.descend()?;
        for node in nodes {
            match node {
                Node::Text(text) => self.output += text,
                Node::Break => return Ok(Flow::Break),
                Node::Continue => return Ok(Flow::Continue),
                Node::Print(pipeline) => match self.bound(pipeline, dot)? {
                    _ if !pipeline.variables.is_empty() => {}
                    Item::Missing => self.output += "<no value>",
                    item => self.output += &item.to_string(),
                },
                Node::Call(name, argument) => {
                    let argument =
                        argument.as_ref().map_or(Ok(Item::Missing), |it| self.bound(it, dot))?;
                    self.whole(self.template.defined.get(name).ok_or(Stop::Invalid)?, argument)?;
                }
                Node::Control(kind, subject, body, otherwise) => {
                    let outer = self.variables.len();
                    let item = self.bound(subject, dot)?;
                    let flow = match *kind {
                        "range" if self.range(subject, &item, body)? => Flow::Next,
                        "with" if item.is_true() => self.nodes(body, &item)?,
                        "if" if item.is_true() => self.nodes(body, dot)?,
                        _ => self.nodes(otherwise, dot)?,
                    };
                    self.variables.truncate(outer);
                    if flow != Flow::Next {
                        return Ok(flow);
                    }
                }
            }
        }
        Ok(Flow::Next)
    }

    /// Whether there was any item.
    fn range(
        &mut self,
        subject: &Pipeline,
        all: &Item<'a>,
        body: &'a [Node<'a>],
    ) -> Result<bool, Stop> {
        let pairs: Box<dyn Iterator<Item = [Item<'a>; 2]>> = match *all {
            Item::List(items) => {
                Box::new((0..).zip(items).map(|(at, it)| [Item::Int(at), it.into()]))
            }
            Item::Map(members) => Box::new(
                BTreeMap::from_iter(members)
                    .into_iter()
                    .map(|(key, it)| [Item::Text(key.as_str().into()), it.into()]),
            ),
            Item::Int(count) if subject.variables.len() < 2 => {
                Box::new((0..count).map(|it| [Item::Int(it), Item::Int(it)]))
            }
            _ => return require(all.is_nil()).map(|()| false),
        };
        let outer = self.variables.len();
        let mut has_any = false;
        for pair in pairs {
            has_any = true;
            for (name, item) in subject.variables.iter().rev().zip(pair.iter().rev()) {
                *self.variable(name)? = item.clone();
            }
            let flow = self.nodes(body, &pair[1])?;
            self.variables.truncate(outer);
            if flow == Flow::Break {
                break;
            }
        }
        Ok(has_any)
    }

    fn variable(&mut self, name: &str) -> Result<&mut Item<'a>, Stop> {
        self.variables
            .iter_mut()
            .rfind(|(own, _)| *own == name)
            .map(|(_, it)| it)
            .ok_or(Stop::Invalid)
    }

    /// The pipeline's value, which its variables then have too.
    fn bound(&mut self, pipeline: &'a Pipeline<'a>, dot: &Item<'a>) -> Result<Item<'a>, Stop> {
        let _level = self.nesting.descend()?;
        let mut last = None;
        for command in &pipeline.commands {
            last = Some(match &command[..] {
                [Operand(Start::Function(name), keys), arguments @ ..] if keys.is_empty() => {
                    self.call(name, arguments, last, dot)?
                }
                [only] if last.is_none() && !matches!(only.0, Start::Constant(Item::Nil)) => {
                    self.operand(only, dot)?
                }
                _ => return Err(Stop::Invalid),
            });
        }
        let item = last.filter(|it| !it.is_nil()).unwrap_or(Item::Missing);
        for name in &pipeline.variables {
            match pipeline.declares {
                true => self.variables.push((name, item.clone())),
                false => *self.variable(name)? = item.clone(),
            }
        }
        Ok(item)
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &'a [Operand<'a>],
        piped: Option<Item<'a>>,
        dot: &Item<'a>,
    ) -> Result<Item<'a>, Stop> {
        let mut items = Vec::new();
        let is_lazy = ["and", "or"].contains(&name);
        for argument in arguments {
            match self.operand(argument, dot)? {
                item if is_lazy && item.is_true() == (name == "or") => return Ok(item),
                item => items.push(item),
            }
        }
        items.extend(piped);
        if is_lazy { items.pop().ok_or(Stop::Invalid) } else { functions::call(name, &items) }
    }

    fn operand(
        &mut self,
        Operand(start, keys): &'a Operand<'a>,
        dot: &Item<'a>,
    ) -> Result<Item<'a>, Stop> {
        let start = match start {
            Start::Dot => dot.clone(),
            Start::Constant(item) => item.clone(),
            Start::Variable(name) => self.variable(name)?.clone(),
            Start::Function(name) => self.call(name, &[], None, dot)?,
            Start::Group(pipeline) => self.bound(pipeline, dot)?,
        };
        keys.iter().try_fold(start, |item, key| match item {
            Item::Map(members) => Ok(members.get(*key).map_or(Item::Missing, Item::from)),
            Item::Missing => Ok(item),
            _ => Err(Stop::Invalid),
        })
    }
}
