//! Compiles modules, once at load, to a program for one entrypoint.

// Each module imports only from those above it.
mod tree;

mod resolved;

mod annotations;
mod plan;
mod scopes;

mod behaviour;
mod resolve;

mod encode;
mod lower;
mod order;
mod reads;
mod simplify;
mod types;

pub use reads::{Place, Reads};
pub(crate) use resolve::DataCheck;
pub(crate) use types::Dialect;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use self::annotations::Annotations;
use self::encode::Encoder;
use self::plan::{Definition, Expr, Part, Plan, Step};
use self::resolve::Resolver;
use self::resolved::{Callee, Replacement, Target};
use self::tree::{NodeId, Role, Tree};
use self::types::Subject;
use crate::builtins::{BUILTINS, Body};
use crate::error::{Error, Position, Problem, Source, locate};
use crate::syntax::{self, Collection, Kind, Module, Version};
use crate::value::Value;

type Result<T> = std::result::Result<T, Problem>;

/// Of all of a program's modules together.
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// A program, and what it needs.
pub struct Compiled {
    /// What [`crate::evaluate`] takes.
    pub program: Vec<u8>,
    /// The parts of `input` and `data` that it can read.
    pub reads: Reads,
    /// Whether it can call [`crate::Host::call_builtin`] or [`crate::Host::now_ns`].
    pub calls_rare_builtins: bool,
    /// The provider of each call of `external_data`. None is one that is not known until then.
    pub(crate) providers: BTreeSet<Option<String>>,
    /// The position of each rule that the entrypoint can need, whatever the settings.
    pub(crate) used_rules: Vec<Position>,
}

/// Modules that have been parsed.
pub struct Modules<'s> {
    sources: &'s [Source<'s>],
    pub(crate) parsed: Vec<Module>,
    pub(crate) check_data: DataCheck,
    pub(crate) dialect: Dialect,
    /// What is known at load of `input` and `data`, under those names. Its patterns get tables too.
    pub(crate) known: Value<'static>,
}

impl<'s> Modules<'s> {
    /// Parses each source as a module.
    pub fn parse(sources: &'s [Source<'s>], version: Version) -> std::result::Result<Self, Error> {
        if sources.iter().map(|source| source.text.len()).sum::<usize>() > MAX_SOURCE_BYTES {
            return Err(Error::Compile("the Rego is larger than 1 MiB".into()));
        }
        let mut modules = Self {
            sources,
            parsed: Vec::new(),
            check_data: |_| None,
            dialect: Dialect::Opa,
            known: Value::Null,
        };
        let mut start = 0;
        for source in sources {
            let module = syntax::parse(source.text, start, version);
            modules.parsed.push(module.map_err(|problem| modules.error(problem))?);
            start += source.text.len() + 1;
        }
        Ok(modules)
    }

    pub(crate) fn error(&self, problem: Problem) -> Error {
        Error::Compile(locate(self.sources, problem.at, &problem.message))
    }

    /// Compiles the rule or package at this path below `data`.
    pub fn compile(&self, entrypoint: &[String]) -> std::result::Result<Compiled, Error> {
        self.try_compile(entrypoint).map_err(|problem| self.error(problem))
    }

    fn try_compile(&self, entrypoint: &[String]) -> Result<Compiled> {
        let mut tree = Tree::new(&self.parsed)?;
        let (mut plans, subjects) = self.plans(&tree, false)?;
        let replaces_data =
            replacements(&plans).any(|(target, _)| matches!(target, Target::Data(_)));
        if replaces_data {
            plans = self.plans(&tree, true)?.0;
        }
        let order = order::in_order(&tree, &plans, 0..plans.len())?;
        types::check(&tree, subjects, &order, tree.find(entrypoint), self.dialect)?;
        check_builtins(&plans)?;

        let found =
            tree.find(entrypoint).filter(|id| !matches!(tree.nodes[*id].role, Role::Function(_)));
        let entrypoint = found.ok_or_else(|| {
            let at = self.parsed.first().map_or(0, |module| module.at);
            Problem::new(at, format!("there is no rule data.{}", entrypoint.join(".")))
        })?;
        drop_unused(&tree, &mut plans, entrypoint)?;
        let used_rules = plans.iter().flat_map(|plan| &plan.definitions).map(|it| it.at).collect();

        let calls_rare_builtins = builtins(&plans)
            .any(|(index, _)| matches!(BUILTINS[index].body, Body::Rare | Body::Now));
        // A `with` can change any value and any function, so nothing is known of such a program.
        let has_with = replacements(&plans).next().is_some();
        let traced = if has_with { None } else { reads::of_entrypoint(&tree, &plans, entrypoint) };
        let mut reads = traced.unwrap_or_else(|| {
            let is_data = |part| matches!(part, Part::Expr(Expr::BaseData | Expr::Document(_)));
            Reads::everything(parts(&plans).any(is_data))
        });
        if !has_with {
            let order = order::in_order(&tree, &plans, [entrypoint])?;
            plans = simplify::simplify(&mut tree, &plans, &order, self.known.field("input"));
            drop_unused(&tree, &mut plans, entrypoint)?;
            if let Some(simplified) = reads::of_entrypoint(&tree, &plans, entrypoint) {
                reads.narrow_input(simplified);
            }
        }
        let mut patterns = reads.patterns.clone();
        for place in &reads.pattern_places {
            strings_at(&self.known, place, &mut |pattern| _ = patterns.insert(pattern.into()));
        }
        Ok(Compiled {
            program: Encoder::new(self.sources, &tree, &plans).program(entrypoint, patterns),
            reads,
            calls_rare_builtins,
            providers: providers(&plans),
            used_rules,
        })
    }

    /// The plan of each node, and its branches for the type checker.
    fn plans(&self, tree: &Tree, replaces_data: bool) -> Result<(Vec<Plan>, Vec<Vec<Subject>>)> {
        let annotations = OnceCell::new();
        let mut subjects: Vec<_> = tree.nodes.iter().map(|_| Vec::new()).collect();
        let mut plans: Vec<Plan> = tree.nodes.iter().map(|_| Plan::default()).collect();
        for module in &self.parsed {
            let globals = resolve::globals(module, &self.parsed)?;
            for ((node, plan), subjects) in tree.nodes.iter().zip(&mut plans).zip(&mut subjects) {
                for (_, rule) in node.rules.iter().filter(|(own, _)| std::ptr::eq(*own, module)) {
                    check_default(rule)?;
                    let metadata = |name: &str| {
                        let read = annotations.get_or_init(|| Annotations::read(&self.parsed));
                        let all = read.as_ref().map_err(|it| Problem::new(it.at, &it.message))?;
                        Ok(all.value(name, node, module, rule))
                    };
                    let syntax::Rule { at, adds_member, .. } = **rule;
                    let mut branches = Vec::new();
                    for branch in &rule.branches {
                        let resolver = Resolver::new(
                            tree,
                            &globals,
                            module.version,
                            self.check_data,
                            &metadata,
                        );
                        let branch = resolver.branch(rule, branch)?;
                        let (block, slots) = lower::lower(tree, &branch, replaces_data)?;
                        plan.slots = plan.slots.max(slots);
                        branches.push(block);
                        subjects.push(Subject { at, adds_member, branch });
                    }
                    plan.add(Definition::new(rule, branches));
                }
            }
        }
        Ok((plans, subjects))
    }
}

fn check_default(rule: &syntax::Rule) -> Result<()> {
    fn is_closed(term: &syntax::Term) -> bool {
        match &term.kind {
            Kind::Collection(_, terms) => terms.iter().all(is_closed),
            kind => {
                matches!(kind, Kind::Scalar(_) | Kind::Comprehension(..) | Kind::Template { .. })
            }
        }
    }
    let value = &rule.branches[0].value;
    let constant = rule.parameters.iter().find(|it| !matches!(it.kind, Kind::Name(_)));
    match constant {
        _ if !rule.is_default => Ok(()),
        Some(term) => Err(Problem::new(term.at, "a default's arguments must be variables")),
        None if is_closed(value) => Ok(()),
        None => {
            Err(Problem::new(value.at, "a default cannot hold a variable, a reference or a call"))
        }
    }
}

fn parts(plans: &[Plan]) -> impl Iterator<Item = Part<'_>> {
    let mut parts = Vec::new();
    plans.iter().for_each(|plan| plan.walk(&mut |part| parts.push(part)));
    parts.into_iter()
}

fn replacements(plans: &[Plan]) -> impl Iterator<Item = &(Target, Replacement<Expr>)> {
    parts(plans)
        .flat_map(|part| if let Part::Step(Step::With(all)) = part { &all[..] } else { &[] })
}

/// Each builtin that can be called, and where, unless that is only through a `with`.
fn builtins(plans: &[Plan]) -> impl Iterator<Item = (usize, usize)> {
    let called = parts(plans).filter_map(|part| match part {
        Part::Expr(Expr::Call(Callee::Builtin(index), _, at)) => Some((*index, *at)),
        _ => None,
    });
    called.chain(replacements(plans).filter_map(|(_, replacement)| match replacement {
        Replacement::Callee(Callee::Builtin(index)) => Some((*index, 0)),
        _ => None,
    }))
}

fn providers(plans: &[Plan]) -> BTreeSet<Option<String>> {
    let is_external = |index: usize| matches!(BUILTINS[index].body, Body::ExternalData);
    if !builtins(plans).any(|(index, _)| is_external(index)) {
        return BTreeSet::new();
    } else if replacements(plans).next().is_some() {
        return [None].into();
    }
    let named = parts(plans).filter_map(|part| match part {
        Part::Expr(Expr::Call(Callee::Builtin(index), arguments, _)) if is_external(*index) => {
            Some(arguments.first().and_then(provider_of).map(String::from))
        }
        _ => None,
    });
    named.collect()
}

/// The `provider` of an object, if it and all the object's keys are constants.
fn provider_of(request: &Expr) -> Option<&str> {
    let members = match request {
        Expr::Scalar(constant) => return constant.field("provider")?.as_str(),
        Expr::Collection(Collection::Object, members) => members,
        _ => return None,
    };
    let mut provider = None;
    for member in members.chunks(2) {
        let [Expr::Scalar(key), value] = member else { return None };
        if key.as_str() == Some("provider") {
            provider = if let Expr::Scalar(name) = value { name.as_str() } else { None };
        }
    }
    provider
}

fn check_builtins(plans: &[Plan]) -> Result<()> {
    builtins(plans).try_for_each(|(index, at)| match BUILTINS[index].body {
        Body::Refused(why) => {
            Err(Problem::new(at, format!("{} cannot be used: {why}", BUILTINS[index].name)))
        }
        _ => Ok(()),
    })
}

/// Empties the plans that the entrypoint does not need, since each request copies the program.
fn drop_unused(tree: &Tree, plans: &mut [Plan], entrypoint: NodeId) -> Result<()> {
    let mut used = order::in_order(tree, plans, [entrypoint])?;
    used.sort_unstable();
    for (id, plan) in plans.iter_mut().enumerate() {
        if used.binary_search(&id).is_err() {
            *plan = Plan::default();
        }
    }
    Ok(())
}

fn strings_at(value: &Value, keys: &[Option<String>], found: &mut dyn FnMut(&str)) {
    let members: Vec<_> = match (keys.first(), value) {
        (None, _) => return value.as_str().map_or((), found),
        (Some(Some(key)), _) => value.field(key).into_iter().collect(),
        (_, Value::Object(object)) => object.entries().iter().map(|(_, value)| value).collect(),
        _ => value.items().unwrap_or_default().iter().collect(),
    };
    members.into_iter().for_each(|member| strings_at(member, &keys[1..], found));
}
