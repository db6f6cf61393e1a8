//! A `Scope` is the request, and the variables that an expression can see at one place in a rule.
//!
//! Each variable is worked out when an expression first names it.

use std::cell::Cell;
use std::ops::Deref;

use tollgate_cel::{Arena, Map, Value};
use tollgate_json::same_text;

use super::cluster::{Cluster, RoleKind, service_account};
use super::code::{Node, Op, Writer, corrupt};
use super::error::Result;
use super::json::{self, Json};
use super::kind::Kind;
use super::rule::Rule;
use super::{extract, jmespath};
use crate::document::autogen;

/// One rule, and the request as that rule sees it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cluster: &'a Cluster<'a>,
    pub envelope: Value<'a>,
    pub kind: &'a Kind<'a>,
    pub object: Value<'a>,
    pub old_object: Value<'a>,
    pub operation: &'a str,
    pub rule: &'a Rule<'a>,
    /// What one of Kyverno's tests gives in place of the cluster. It is null for a real request.
    pub test: Value<'a>,
}

struct Frame<'a> {
    view: View<'a>,
    /// The variable `images`, once it is known. It is null if the object has none.
    images: Cell<Option<Value<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    frame: &'a Frame<'a>,
    bindings: Option<&'a Binding<'a>>,
}

impl<'a> Deref for Scope<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.frame.view
    }
}

pub type Load = for<'a> fn(Scope<'a>, Node<'a>) -> Result<Value<'a>>;

struct Binding<'a> {
    meaning: Cell<Meaning<'a>>,
    outer: Scope<'a>,
}

#[derive(Clone, Copy)]
enum Meaning<'a> {
    /// A context entry that no expression has named yet.
    Deferred {
        name: &'a str,
        entry: Node<'a>,
        load: Load,
    },
    Known {
        name: &'a str,
        value: Value<'a>,
    },
    /// `element` and `elementIndex`, each also with the loop's nesting after it.
    Turn {
        element: Value<'a>,
        index: usize,
        nesting: usize,
    },
}

impl<'a> Binding<'a> {
    /// None unless it binds this name.
    fn value(&self, wanted: &str) -> Result<Option<Value<'a>>> {
        Ok(match self.meaning.get() {
            Meaning::Known { name, value } if same_text(name, wanted) => Some(value),
            Meaning::Deferred { name, entry, load } if same_text(name, wanted) => {
                let value = load(self.outer, entry)
                    .map_err(|error| error.during(format_args!("context entry {name}")))?;
                self.meaning.set(Meaning::Known { name, value });
                Some(value)
            }
            Meaning::Turn { element, index, nesting } => {
                let Some(rest) = wanted.strip_prefix("element") else { return Ok(None) };
                let (value, number) = match rest.strip_prefix("Index") {
                    Some(number) => (Value::Int(index as i64), number),
                    None => (element, rest),
                };
                (number.is_empty() || number == nesting.to_string()).then_some(value)
            }
            _ => None,
        })
    }
}

/// Writes an expression with the variables that it names, for [`Scope::query`] or [`Scope::search`].
pub fn write_query(writer: &mut Writer, expression: &str, arena: &Arena) {
    let Ok(tree) = jmespath::parse(expression, arena) else {
        return writer.named(Op::Unparsed, expression);
    };
    let paths = jmespath::reads(tree).paths;
    let is_whole = paths.iter().any(|path| matches!(path[..], [] | ["request"]));
    let names = paths.iter().map(|path| path.first().copied().unwrap_or("request"));
    let fields = paths.iter().filter_map(|path| match path[..] {
        ["request", field, ..] => Some(field),
        _ => None,
    });
    let names = distinct(names);
    let fields = distinct(fields);
    writer.node(Op::Query, |writer| {
        jmespath::write(writer, tree);
        for name in names {
            let op = if is_whole { Op::WholeRequest } else { Op::RequestFields };
            match name {
                "request" => writer.node(op, |it| fields.iter().for_each(|field| it.text(field))),
                _ => writer.text(name),
            }
        }
    });
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut kept = Vec::new();
    for name in names {
        if !kept.contains(&name) {
            kept.push(name);
        }
    }
    kept
}

impl<'a> Scope<'a> {
    /// The outermost scope of a rule.
    pub fn new(view: View<'a>) -> Self {
        let frame = view.cluster.arena.alloc(Frame { view, images: Cell::new(None) });
        Self { frame, bindings: None }
    }

    /// The same variables, beside an object that a mutation has changed.
    pub fn with_object(self, object: Value<'a>) -> Self {
        Self { bindings: self.bindings, ..Self::new(View { object, ..*self }) }
    }

    pub fn arena(self) -> &'a Arena {
        self.cluster.arena
    }

    /// The object, or the one that is being deleted.
    pub fn resource(self) -> Value<'a> {
        if self.object.is_null() { self.old_object } else { self.object }
    }

    pub fn with(self, name: &'a str, value: Value<'a>) -> Self {
        self.bind(Meaning::Known { name, value })
    }

    /// `load` runs when an expression first names the entry.
    pub fn deferring(self, name: &'a str, entry: Node<'a>, load: Load) -> Self {
        self.bind(Meaning::Deferred { name, entry, load })
    }

    /// The scope of one turn of a `foreach`, which lies within `nesting` others.
    pub fn at_element(self, element: Value<'a>, index: usize, nesting: usize) -> Self {
        tollgate_stack::step();
        self.bind(Meaning::Turn { element, index, nesting })
    }

    fn bind(self, meaning: Meaning<'a>) -> Self {
        let binding = Binding { meaning: Cell::new(meaning), outer: self };
        Self { bindings: Some(self.arena().alloc(binding)), ..self }
    }

    /// Evaluates what [`write_query`] wrote, on the variables.
    pub fn query(self, query: Node<'a>) -> Result<Value<'a>> {
        self.check_parsed(query)?;
        let mut names = query.children();
        let expression = names.take_one();
        let entries = self.entries(names.count());
        let mut known = 0;
        for name in names {
            let text = if name.op == Op::Text { name.text() } else { "request" };
            if let Some(value) = self.variable(text, name)? {
                entries[known] = (Value::String(text), value);
                known += 1;
            }
        }
        self.cluster.eval(expression, Value::Map(Map::in_place(&mut entries[..known])))
    }

    /// Evaluates what [`write_query`] wrote, on one value.
    pub fn search(self, query: Node<'a>, value: Value<'a>) -> Result<Value<'a>> {
        self.check_parsed(query)?;
        self.cluster.eval(query.children().take_one(), value)
    }

    /// The query for an expression that is known only now.
    pub fn compiled(self, expression: &str) -> Result<Node<'a>> {
        Node::written(self.arena(), |writer| write_query(writer, expression, self.arena()))
    }

    #[inline]
    fn check_parsed(self, query: Node<'a>) -> Result<()> {
        match query.op {
            Op::Query => Ok(()),
            Op::Unparsed => {
                Err(jmespath::parse(query.text(), self.arena()).err().unwrap_or_else(corrupt))
            }
            _ => Err(corrupt()),
        }
    }

    /// What a `foreach` goes through. A value that is no list counts as one item.
    pub fn elements(self, list: Node<'a>) -> Result<&'a [Value<'a>]> {
        Ok(match self.query(list)? {
            Value::List(items) => items,
            one => self.arena().alloc([one]),
        })
    }

    pub fn roles(self, kind: RoleKind) -> Result<Value<'a>> {
        if self.test.is_null() {
            self.cluster.roles(self.envelope.at("userInfo"), kind)
        } else {
            Ok(self.test.at(kind.field()))
        }
    }

    fn entries(self, count: usize) -> &'a mut [(Value<'a>, Value<'a>)] {
        self.arena().alloc_slice_fill_copy(count, (Value::Null, Value::Null))
    }

    /// `named` is how the query names it.
    fn variable(self, name: &str, named: Node<'a>) -> Result<Option<Value<'a>>> {
        for binding in std::iter::successors(self.bindings, |binding| binding.outer.bindings) {
            if let Some(value) = binding.value(name)? {
                return Ok(Some(value));
            }
        }
        let account = || {
            service_account(self.envelope.at("userInfo").at("username").text()).unwrap_or_default()
        };
        let own = match name {
            _ if named.op != Op::Text => Some(self.request(named)?),
            "serviceAccountNamespace" => Some(Value::String(account().0)),
            "serviceAccountName" => Some(Value::String(account().1)),
            "images" => Some(self.images()?).filter(|images| !images.is_null()),
            _ => None,
        };
        if self.test.is_null() {
            return Ok(own);
        }
        let of_rule = self.test.at("rules").at(autogen::original_name(self.rule.name));
        let given = [self.test.at("values"), of_rule].into_iter();
        let given = given.filter_map(|values| values.field(name));
        Ok(own.into_iter().chain(given).reduce(|base, over| json::merged(base, over, self.arena())))
    }

    fn images(self) -> Result<Value<'a>> {
        if let Some(known) = self.frame.images.get() {
            return Ok(known);
        }
        // As in Kyverno, a DELETE has none.
        let sites = extract::sites(*self.cluster, self.rule.details, self.object)?;
        let images = match sites.is_empty() {
            true => Value::Null,
            false => extract::variable(&sites, self.arena())?,
        };
        self.frame.images.set(Some(images));
        Ok(images)
    }

    /// Only the fields that are read, since the roles take look-ups.
    fn request(self, fields: Node<'a>) -> Result<Value<'a>> {
        let entries = self.entries(fields.children().count());
        let mut known = 0;
        for field in fields.children().map(Node::text) {
            let value = match field {
                "object" => Some(self.object),
                "oldObject" => Some(self.old_object),
                "operation" => Some(Value::String(self.operation)),
                "roles" => Some(self.roles(RoleKind::Role)?),
                "clusterRoles" => Some(self.roles(RoleKind::ClusterRole)?),
                _ => self.envelope.field(field),
            };
            if let Some(value) = value {
                entries[known] = (Value::String(field), value);
                known += 1;
            }
        }
        let named = Value::Map(Map::in_place(&mut entries[..known]));
        if fields.op == Op::RequestFields {
            return Ok(named);
        }
        let own = [
            ("object", self.object),
            ("oldObject", self.old_object),
            ("operation", Value::String(self.operation)),
        ];
        Ok(json::map(self.envelope.members().chain(own).chain(named.members()), self.arena()))
    }
}
