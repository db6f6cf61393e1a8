//! Decides what each name in a rule stands for, and gives each call a clause of its own.

use std::collections::BTreeMap;
use std::mem::take;

use serde_json::Value as Json;

use super::Result;
use super::resolved::{Branch, Callee, Clause, Goal, Replacement, Target, Term, Variable, Within};
use super::scopes::{Origin, Scopes, pattern_names};
use super::tree::{Role, Tree, fixed_keys};
use crate::builtins::{self, BUILTINS, Builtin};
use crate::error::{Position, Problem};
use crate::syntax::{self, Collection, Iteration, Kind, Literal, Module, Statement, Version};
use crate::value::Value;

/// The full path of each rule and import that a module can name.
pub type Globals = BTreeMap<String, Vec<String>>;

pub fn globals(module: &Module, all: &[Module]) -> Result<Globals> {
    let mut globals = Globals::new();
    for rule in all.iter().filter(|it| it.package == module.package).flat_map(|it| &it.rules) {
        let path = [&["data".into()], &module.package[..], std::slice::from_ref(&rule.name)];
        globals.insert(rule.name.clone(), path.concat());
    }
    let imports: Vec<_> = module.imports.iter().filter(|it| is_root(&it.path[0])).collect();
    for (index, import) in imports.iter().enumerate() {
        let is_repeated = imports[..index].iter().any(|it| it.name == import.name);
        if is_repeated && module.version == Version::V1 {
            return Err(Problem::new(import.at, format!("{} is imported twice", import.name)));
        }
        globals.insert(import.name.clone(), import.path.clone());
    }
    Ok(globals)
}

/// The variable that holds an operand of `print`. No source can name it.
const OPERAND: &str = "{operand}";

/// How the names of the builtins start that `with` cannot replace.
const IRREPLACEABLE: [&str; 4] = ["internal.", "print", "rego.metadata.", "walk"];

fn is_root(name: &str) -> bool {
    matches!(name, "data" | "input")
}

/// Says what is wrong with a reference to `data`, given the strings with which it starts.
pub type DataCheck = fn(&[&str]) -> Option<String>;

/// Gives the value of `rego.metadata.rule` or `rego.metadata.chain`, by that name.
type Metadata<'r> = &'r dyn Fn(&str) -> Result<Json>;

pub struct Resolver<'r, 'm> {
    tree: &'r Tree<'m>,
    globals: &'r Globals,
    version: Version,
    check_data: DataCheck,
    metadata: Metadata<'r>,
    scopes: Scopes,
    /// The clauses so far of the innermost body.
    clauses: Vec<Clause>,
}

impl<'r, 'm> Resolver<'r, 'm> {
    pub fn new(
        tree: &'r Tree<'m>,
        globals: &'r Globals,
        version: Version,
        check_data: DataCheck,
        metadata: Metadata<'r>,
    ) -> Self {
        Self {
            tree,
            globals,
            version,
            check_data,
            metadata,
            scopes: Scopes::default(),
            clauses: Vec::new(),
        }
    }

    pub fn branch(mut self, rule: &syntax::Rule, branch: &syntax::Branch) -> Result<Branch> {
        self.check_shadowing(&rule.name, rule.at)?;
        self.scopes.enter(&branch.body);
        let mut parameters = Vec::new();
        for parameter in &rule.parameters {
            if let Kind::Call(..) | Kind::Operator(..) = parameter.kind {
                return Err(Problem::new(parameter.at, "a parameter cannot be a call"));
            }
            parameters.push(self.pattern(parameter, Origin::Parameter)?);
        }
        let head: Vec<_> = rule.path[fixed_keys(rule)..].iter().chain([&branch.value]).collect();
        let results = self.body_and_head(&branch.body, &head)?;
        Ok(Branch { parameters, body: self.clauses, results, names: self.scopes.names })
    }

    fn check_shadowing(&self, name: &str, at: Position) -> Result<()> {
        if self.version == Version::V1 && is_root(name) {
            return Err(Problem::new(at, format!("in Rego v1 nothing else can be named `{name}`")));
        }
        Ok(())
    }

    /// Resolves a body into `self.clauses`, and returns the terms that it gives values to.
    fn body_and_head(&mut self, body: &[Literal], head: &[&syntax::Term]) -> Result<Vec<Term>> {
        let mut declared = Vec::new();
        for literal in body {
            self.literal(literal)?;
            if let Statement::Some(names) = &literal.statement {
                let names =
                    names.iter().filter(|it| it.dotted_name().is_some_and(|it| it != ["_"]));
                declared.extend(self.terms(names)?);
            }
        }
        let results = self.terms(head.iter().copied())?;
        for term in declared {
            if let Term::Variable(variable, at) = term {
                self.check_used(variable, at, &results)?;
            }
        }
        Ok(results)
    }

    /// A declared variable must be in the innermost body or in its `results`.
    fn check_used(&self, variable: Variable, at: Position, results: &[Term]) -> Result<()> {
        let name = &self.scopes.names[variable];
        let mut is_used = name == "_";
        let mut note = |other, _| is_used |= other == variable;
        self.clauses.iter().for_each(|it| it.visit(Within::AllBodies, &mut note));
        results.iter().for_each(|it| it.visit(Within::AllBodies, &mut note));
        match is_used {
            true => Ok(()),
            false => Err(Problem::new(at, format!("the variable {name} is declared and not used"))),
        }
    }

    /// Runs `resolve` in a body of its own, and returns that body's clauses too.
    fn nested<T>(
        &mut self,
        body: &syntax::Body,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Clause>)> {
        let outer = take(&mut self.clauses);
        self.scopes.enter(body);
        let resolved = resolve(self)?;
        self.scopes.leave();
        Ok((resolved, std::mem::replace(&mut self.clauses, outer)))
    }

    fn push(&mut self, at: Position, goal: Goal) {
        self.clauses.push(Clause { at, goal, with: Vec::new() });
    }

    fn temporary(&mut self, at: Position) -> Term {
        Term::Variable(self.scopes.fresh(""), at)
    }

    fn literal(&mut self, literal: &Literal) -> Result<()> {
        let with = literal.with.iter().map(|(target, value)| self.replacement(target, value));
        let with: Vec<_> = with.collect::<Result<_>>()?;
        let first = self.clauses.len();
        if let Some(goal) = self.goal(&literal.statement, literal.at)? {
            self.push(literal.at, goal);
        }
        self.clauses[first..].iter_mut().for_each(|clause| clause.with.clone_from(&with));
        Ok(())
    }

    fn replacement(
        &mut self,
        target: &syntax::Term,
        value: &syntax::Term,
    ) -> Result<(Target, Replacement<Term>)> {
        let wrong = |message: &str| Problem::new(target.at, message);
        let name = target.dotted_name().ok_or_else(|| wrong("`with` needs a name here"))?;
        if let Some(callee) = self.function(&name) {
            if let Callee::Builtin(index) = callee
                && IRREPLACEABLE.iter().any(|it| BUILTINS[index].name.starts_with(it))
            {
                return Err(wrong("`with` cannot replace this builtin"));
            }
            let by = value.dotted_name().and_then(|name| self.function(&name));
            let replacement = match by {
                Some(by) if self.arity(by) != self.arity(callee) => {
                    return Err(wrong("the two functions take different numbers of arguments"));
                }
                Some(by) => Replacement::Callee(by),
                None => Replacement::Value(self.term(value)?),
            };
            return Ok((Target::Callee(callee), replacement));
        }
        let mut path = self.full_name(&name);
        let target = match path.remove(0).as_str() {
            "input" => Target::Input(path),
            "data" => {
                self.check_written(&name, target.at)?;
                let mut above = (0..path.len()).filter_map(|end| self.tree.find(&path[..end]));
                if above.any(|id| self.tree.nodes[id].role != Role::Package) {
                    return Err(wrong("`with` cannot replace only a part of a rule's value"));
                }
                Target::Data(path)
            }
            _ => return Err(wrong("`with` can replace only `input`, `data` or a function")),
        };
        Ok((target, Replacement::Value(self.term(value)?)))
    }

    fn goal(&mut self, statement: &Statement, at: Position) -> Result<Option<Goal>> {
        Ok(Some(match statement {
            Statement::Term(term) => match &term.kind {
                Kind::Call(..) | Kind::Operator(..) => self.call(term, None)?,
                _ => Goal::Test(self.term(term)?),
            },
            Statement::Unify(a, b) => Goal::Unify(self.term(a)?, self.term(b)?),
            Statement::Assign(pattern, value) => {
                if !is_assignable(pattern) {
                    return Err(Problem::new(pattern.at, "only variables can be assigned to"));
                }
                if !can_match(pattern, value) {
                    return Err(Problem::new(pattern.at, "the value has another shape than this"));
                }
                let value = self.term(value)?;
                Goal::Unify(self.pattern(pattern, Origin::Assigned)?, value)
            }
            Statement::Not(inner) if matches!(**inner, Statement::Assign(..)) => {
                return Err(Problem::new(at, "`not` cannot assign to a variable"));
            }
            Statement::Not(inner) => {
                return Ok(self.goal(inner, at)?.map(|it| Goal::Not(it.into())));
            }
            Statement::NotBody { body, is_braced } => {
                let first_new = self.scopes.names.len();
                let (_, clauses) = self.nested(body, |it| it.body_and_head(body, &[]))?;
                if !is_braced {
                    self.forbid_loops(&clauses, first_new);
                }
                Goal::NotBody(clauses)
            }
            Statement::Some(names) => {
                names.iter().try_for_each(|name| self.pattern(name, Origin::Declared).map(drop))?;
                return Ok(None);
            }
            Statement::SomeIn(Iteration { key, value, domain }) => {
                let domain = self.term(domain)?;
                let key = match key {
                    Some(key) => self.pattern(key, Origin::Declared)?,
                    None => self.temporary(at),
                };
                Goal::Unify(self.pattern(value, Origin::Declared)?, reference(domain, vec![key]))
            }
            Statement::Every(iteration, body) => self.every(iteration, body)?,
        }))
    }

    fn every(&mut self, iteration: &Iteration, body: &syntax::Body) -> Result<Goal> {
        let domain = self.term(&iteration.domain)?;
        let ([key, value], body) = self.nested(body, |resolver| {
            let mut declare = |term: Option<&syntax::Term>| match term {
                Some(syntax::Term { kind: Kind::Name(name), at }) if name != "_" => {
                    resolver.scopes.declare(name, Origin::Declared, *at)
                }
                _ => Ok(resolver.scopes.fresh("_")),
            };
            let variables = [declare(iteration.key.as_ref())?, declare(Some(&iteration.value))?];
            resolver.body_and_head(body, &[])?;
            variables
                .iter()
                .try_for_each(|it| resolver.check_used(*it, iteration.value.at, &[]))?;
            Ok(variables)
        })?;
        Ok(Goal::Every { key, value, domain, body })
    }

    fn pattern(&mut self, pattern: &syntax::Term, origin: Origin) -> Result<Term> {
        let mut names = Vec::new();
        pattern_names(pattern, &mut names);
        for (name, at) in names {
            self.check_shadowing(name, at)?;
            self.scopes.declare(name, origin, at)?;
        }
        self.term(pattern)
    }

    fn terms<'t>(
        &mut self,
        terms: impl IntoIterator<Item = &'t syntax::Term>,
    ) -> Result<Vec<Term>> {
        terms.into_iter().map(|term| self.term(term)).collect()
    }

    fn term(&mut self, term: &syntax::Term) -> Result<Term> {
        let at = term.at;
        Ok(match &term.kind {
            Kind::Scalar(value) => Term::Scalar(value.clone()),
            Kind::Name(name) => self.name(name, &[], at)?,
            Kind::Ref(head, keys) => {
                let head = match &head.kind {
                    Kind::Name(name) => self.name(name, keys, at)?,
                    _ => self.term(head)?,
                };
                reference(head, self.terms(keys)?)
            }
            Kind::Collection(collection, terms) => {
                Term::Collection(*collection, self.terms(terms)?)
            }
            Kind::Comprehension(collection, head, body) => {
                let head: Vec<_> = head.iter().collect();
                let (head, body) = self.nested(body, |it| it.body_and_head(body, &head))?;
                Term::Comprehension(*collection, head, body, at)
            }
            Kind::Call(..) | Kind::Operator(..) | Kind::Template { .. } => {
                let result = self.temporary(at);
                let goal = self.call(term, Some(result.clone()))?;
                self.push(at, goal);
                result
            }
        })
    }

    /// `keys` are those that follow the name.
    fn name(&mut self, name: &str, keys: &[syntax::Term], at: Position) -> Result<Term> {
        if name == "_" {
            return Ok(Term::Variable(self.scopes.fresh(name), at));
        }
        if self.is_variable(name) {
            return Ok(Term::Variable(self.scopes.used(name), at));
        }
        let strings = keys.iter().map_while(|key| key.scalar()?.as_str());
        self.check_written(&[name].into_iter().chain(strings).collect::<Vec<_>>(), at)?;
        let mut path = self.full_name(&[name.into()]);
        let root = if path.remove(0) == "input" { Term::Input } else { Term::Data(at) };
        Ok(reference(root, path.into_iter().map(|key| Term::Scalar(key.into())).collect()))
    }

    fn is_variable(&self, name: &str) -> bool {
        match is_root(name) {
            true => self.scopes.find(name).is_some(),
            false => self.scopes.hides(name) || !self.globals.contains_key(name),
        }
    }

    fn check_written(&self, name: &[impl AsRef<str>], at: Position) -> Result<()> {
        match &name.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
            ["data", keys @ ..] => {
                (self.check_data)(keys).map_or(Ok(()), |it| Err(Problem::new(at, it)))
            }
            _ => Ok(()),
        }
    }

    /// A name with its first part replaced by the path of the rule or import that it stands for.
    fn full_name(&self, name: &[String]) -> Vec<String> {
        match self.globals.get(&name[0]).filter(|_| !self.scopes.hides(&name[0])) {
            Some(path) => [path, &name[1..]].concat(),
            None => name.to_vec(),
        }
    }

    /// The builtin or the rule that a name stands for.
    fn callee(&self, name: &[String]) -> Option<Callee> {
        match self.full_name(name).split_first()? {
            (root, path) if root == "data" => self.tree.find(path).map(Callee::Function),
            _ => Builtin::find(&name.join(".")).map(Callee::Builtin),
        }
    }

    /// The same, if no variable has the name, and if the rule takes arguments.
    fn function(&self, name: &[String]) -> Option<Callee> {
        let callee = self.callee(name).filter(|_| self.scopes.find(&name[0]).is_none());
        callee
            .filter(|callee| matches!(callee, Callee::Builtin(_)) || self.arity(*callee) > Some(0))
    }

    fn arity(&self, callee: Callee) -> Option<usize> {
        match callee {
            Callee::Builtin(index) => Some(BUILTINS[index].parameters().count()),
            Callee::Function(id) => match self.tree.nodes[id].role {
                Role::Function(arity) => Some(arity),
                Role::Value => Some(0),
                _ => None,
            },
        }
    }

    /// A call that is a whole literal has no `result`, unless it has one more argument for that.
    fn call(&mut self, term: &syntax::Term, mut result: Option<Term>) -> Result<Goal> {
        let wrong = |message: String| Problem::new(term.at, message);
        let (name, arguments) = match &term.kind {
            Kind::Call(name, arguments) => (name, arguments),
            Kind::Operator(name, operands) => {
                return Ok(Goal::Call(builtin(name), self.terms(operands)?, result));
            }
            Kind::Template { parts, .. } => {
                let parts = self.value_sets(parts)?;
                return Ok(Goal::Call(builtin("internal.template_string"), parts, result));
            }
            _ => return Ok(Goal::Test(self.term(term)?)),
        };
        self.check_written(name, term.at)?;
        let written = name.join(".");
        let callee = self.callee(name).and_then(|it| Some((it, self.arity(it)?)));
        let (callee, arity) =
            callee.ok_or_else(|| wrong(format!("there is no function {written}")))?;
        if let Callee::Builtin(index) = callee {
            let builtin = &BUILTINS[index];
            if builtin.is_deprecated() && self.version == Version::V1 {
                return Err(wrong(format!("{written} is deprecated, and Rego v1 lacks it")));
            }
            if let builtins::Body::Print = builtin.body {
                if result.is_some() {
                    return Err(wrong("print has no value".into()));
                }
                let literal = |term: &syntax::Term| Literal {
                    at: term.at,
                    statement: Statement::Term(term.clone()),
                    with: Vec::new(),
                };
                let operands =
                    self.value_sets(&arguments.iter().map(literal).collect::<Vec<_>>())?;
                return Ok(Goal::Call(callee, operands, result));
            }
        }
        let mut arguments = self.terms(arguments)?;
        if result.is_none() && arguments.len() == arity + 1 {
            result = arguments.pop();
        }
        if arguments.len() != arity {
            let plural = if arity == 1 { "" } else { "s" };
            let given = arguments.len();
            return Err(wrong(format!("{written} takes {arity} argument{plural}, not {given}")));
        }
        if matches!(callee, Callee::Builtin(_)) && written.starts_with("rego.metadata.") {
            let value = constant(&(self.metadata)(&written)?);
            return Ok(match result {
                Some(result) => Goal::Unify(result, value),
                None => Goal::Test(value),
            });
        }
        Ok(Goal::Call(callee, arguments, result))
    }

    /// Makes the body around an operand responsible for the operand's variables, so that the operand
    /// cannot loop. The variables that the compiler made for it, from `first_new` on, are its own.
    fn forbid_loops(&mut self, clauses: &[Clause], first_new: usize) {
        for clause in clauses {
            clause.visit(Within::OwnBody, &mut |variable, at| {
                if variable < first_new
                    || !["", OPERAND].contains(&self.scopes.names[variable].as_str())
                {
                    self.push(
                        at,
                        Goal::Unify(Term::Variable(variable, at), Term::Variable(variable, at)),
                    );
                }
            });
        }
    }

    /// For each operand of `print` or a template string, a set that has its value if it has one. An
    /// operand that is undefined then does not make the call undefined.
    fn value_sets(&mut self, operands: &[Literal]) -> Result<Vec<Term>> {
        let mut sets = Vec::new();
        for Literal { at, statement, with } in operands {
            let Statement::Term(term) = statement else { continue };
            let value = syntax::Term { at: *at, kind: Kind::Name(OPERAND.into()) };
            let statement = Statement::Assign(value.clone(), term.clone());
            let body = vec![Literal { at: *at, statement, with: with.clone() }];
            let is_always_defined = match &term.kind {
                Kind::Name(name) => self.is_variable(name),
                _ => term.scalar().is_some(),
            };
            let kind = match is_always_defined {
                true => Kind::Collection(Collection::Set, vec![term.clone()]),
                false => Kind::Comprehension(Collection::Set, vec![value], body),
            };
            let first_new = self.scopes.names.len();
            let set = self.term(&syntax::Term { at: *at, kind })?;
            if let Term::Comprehension(_, _, clauses, _) = &set {
                self.forbid_loops(clauses, first_new);
            }
            sets.push(set);
        }
        Ok(sets)
    }
}

pub fn builtin(name: &str) -> Callee {
    Callee::Builtin(Builtin::find(name).expect("the table has each operator"))
}

fn constant(json: &Json) -> Term {
    match json {
        Json::Array(items) => {
            Term::Collection(Collection::Array, items.iter().map(constant).collect())
        }
        Json::Object(fields) => {
            let entry = |(key, it): (&String, _)| [Term::Scalar(key.clone().into()), constant(it)];
            Term::Collection(Collection::Object, fields.iter().flat_map(entry).collect())
        }
        scalar => Term::Scalar(Value::from_json(scalar.to_string()).unwrap_or_default()),
    }
}

fn reference(head: Term, keys: Vec<Term>) -> Term {
    match head {
        _ if keys.is_empty() => head,
        Term::Ref(head, first) => Term::Ref(head, [first, keys].concat()),
        _ => Term::Ref(head.into(), keys),
    }
}

fn is_assignable(term: &syntax::Term) -> bool {
    match &term.kind {
        Kind::Name(_) => true,
        Kind::Collection(Collection::Array, items) => items.iter().all(is_assignable),
        Kind::Collection(Collection::Object, terms) => {
            terms.iter().skip(1).step_by(2).all(is_assignable)
        }
        _ => false,
    }
}

/// False if the value is written out, and the pattern's variables have no counterparts in it.
fn can_match(pattern: &syntax::Term, value: &syntax::Term) -> bool {
    let Kind::Collection(wanted, parts) = &pattern.kind else { return true };
    match &value.kind {
        _ if parts.is_empty() => true,
        Kind::Scalar(_) => false,
        Kind::Collection(given, own) if given != wanted || own.len() != parts.len() => false,
        Kind::Collection(Collection::Array, own) => {
            parts.iter().zip(own).all(|(part, item)| can_match(part, item))
        }
        Kind::Collection(_, own) => parts.chunks(2).all(|part| {
            let mut partners = own.chunks(2).filter(|it| it[0].scalar() == part[0].scalar());
            partners.any(|entry| can_match(&part[1], &entry[1]))
        }),
        _ => true,
    }
}
