//! Writes plans as the bytes that `code` describes. Parts come before what refers to them.

use std::collections::BTreeMap;
use std::mem::replace;

use super::behaviour;
use super::plan::{Block, Definition, Expr, Plan, Step, results};
use super::resolved::{Callee, Replacement, Target};
use super::tree::{Node, NodeId, Role, Tree};
use crate::code::{ABSENT, Address, FIRST_FUNCTION, expr, header, role, step, with, write_section};
use crate::error::{Position, Source, line_of, locate};
use crate::syntax::Collection;
use crate::value::Value;

/// Each request copies the tables, so past this many bytes a pattern is compiled when it is used.
const MAX_TABLE_BYTES: usize = 64 << 10;

pub struct Encoder<'e> {
    sources: &'e [Source<'e>],
    words: Vec<usize>,
    strings: String,
    offsets: BTreeMap<String, usize>,
    bytes: Vec<u8>,
    /// Where each run of words was written, so that it is written once.
    written: BTreeMap<Vec<usize>, Address>,
    /// The place in the cache of each cached expression, so that equal ones are evaluated once.
    cached: BTreeMap<Address, usize>,
    /// Whether what is being written may run many times, being in a loop or a function.
    repeats: bool,
    /// Whether the program has a `print`, which must show each time that it is reached.
    prints: bool,
}

impl<'e> Encoder<'e> {
    pub fn new(sources: &'e [Source<'e>]) -> Self {
        Self {
            sources,
            words: vec![0; header::LENGTH],
            strings: String::new(),
            offsets: BTreeMap::new(),
            bytes: Vec::new(),
            written: BTreeMap::new(),
            cached: BTreeMap::new(),
            repeats: false,
            prints: false,
        }
    }

    pub fn program(
        mut self,
        tree: &Tree,
        plans: &[Plan],
        entrypoint: NodeId,
        patterns: impl IntoIterator<Item = String>,
    ) -> Vec<u8> {
        self.words[header::ENTRYPOINT] = entrypoint;
        self.words[header::CACHE_SIZE] = plans.len();
        self.prints = plans.iter().any(behaviour::prints);
        let nodes =
            tree.nodes.iter().zip(plans).map(|(node, plan)| self.node(node, plan)).collect();
        self.words[header::NODES] = self.write(list(nodes));
        let mut known = Vec::new();
        let mut room = MAX_TABLE_BYTES;
        for pattern in patterns {
            if let Ok(Some(tables)) = tollgate_go::regex::tables(&pattern, false) {
                let Some(left) = room.checked_sub(tables.len()) else { break };
                room = left;
                known.extend(self.string(&pattern));
                known.extend(self.seldom_read(&tables));
            }
        }
        self.words[header::PATTERNS] = self.write(list(known));
        let words: Vec<_> =
            self.words.iter().flat_map(|word| (*word as u32).to_le_bytes()).collect();
        let mut out = Vec::new();
        for section in [&words, self.strings.as_bytes(), &self.bytes] {
            write_section(section, &mut out);
        }
        out
    }

    fn write(&mut self, words: Vec<usize>) -> Address {
        *self.written.entry(words).or_insert_with_key(|words| {
            self.words.extend(words);
            self.words.len() - words.len()
        })
    }

    fn string(&mut self, text: &str) -> [usize; 2] {
        let offset = self.offsets.entry(text.into()).or_insert_with(|| {
            self.strings.push_str(text);
            self.strings.len() - text.len()
        });
        [*offset, text.len()]
    }

    fn seldom_read(&mut self, bytes: &[u8]) -> [usize; 2] {
        self.bytes.extend(bytes);
        [self.bytes.len() - bytes.len(), bytes.len()]
    }

    fn conflict(&mut self, at: Position, message: &str) -> [usize; 2] {
        self.seldom_read(locate(self.sources, at, message).as_bytes())
    }

    fn node(&mut self, node: &Node, plan: &Plan) -> Address {
        self.repeats = matches!(node.role, Role::Function(_));
        let conflict = match node.role {
            Role::Object => Some("has different values under one key"),
            Role::Value if plan.may_conflict() => Some("has more than one value"),
            Role::Function(_) if plan.may_conflict() => {
                Some("has more than one result for these arguments")
            }
            _ => None,
        };
        let name = node.name();
        let conflict = conflict.map(|conflict| format!("{name} {conflict}"));
        let definitions =
            plan.alternatives().map(|it| self.definition(it, &name, conflict.as_deref())).collect();
        let default = plan.definitions.iter().find(|it| it.is_default);
        let words = vec![
            match node.role {
                Role::Package => role::PACKAGE,
                Role::Value => role::VALUE,
                Role::Set => role::SET,
                Role::Object => role::OBJECT,
                Role::Function(_) => role::FUNCTION,
            },
            self.scalar(&node.path.last().cloned().unwrap_or_default()),
            self.write(list(node.children.clone())),
            plan.slots,
            self.write(list(definitions)),
            default.map_or(ABSENT, |it| self.block(&it.branches[0])),
            (!plan.may_disagree).into(),
            behaviour::is_costly(plan).into(),
        ];
        self.write(words)
    }

    fn definition(
        &mut self,
        definition: &Definition,
        name: &str,
        conflict: Option<&str>,
    ) -> Address {
        let mut words = conflict.map_or([0, 0], |it| self.conflict(definition.at, it)).to_vec();
        words.extend([definition.adds_member.into(), results(&definition.branches[0]).len()]);
        let (source, line) = line_of(self.sources, definition.at).unwrap_or_default();
        words.extend([self.string(name), self.string(source)].as_flattened());
        words.push(line);
        let branches = definition.branches.iter().zip(&definition.are_constant);
        let branch = |(block, is_constant): (_, &bool)| [self.block(block), (*is_constant).into()];
        words.extend(list(branches.flat_map(branch).collect()));
        self.write(words)
    }

    fn block(&mut self, block: &Block) -> Address {
        let repeated = self.repeats;
        let words = block.iter().flat_map(|step| self.step(step)).collect();
        self.repeats = repeated;
        self.write(words)
    }

    fn step(&mut self, step: &Step) -> Vec<usize> {
        match step {
            Step::Test(value) => vec![step::TEST, self.expr(value)],
            Step::Equal(Expr::Slot(slot), Expr::Scalar(Value::String(text))) => {
                [[step::IS_STRING, *slot], self.string(text)].concat()
            }
            Step::Equal(a, b) => vec![step::EQUAL, self.expr(a), self.expr(b)],
            Step::Let(slot, value) => vec![step::LET, *slot, self.expr(value)],
            Step::Shape(value, collection, length) => {
                vec![step::SHAPE, self.expr(value), tag(*collection), *length]
            }
            Step::Scan(collection, slot) => {
                let collection = self.expr(collection);
                self.repeats = true;
                vec![step::SCAN, collection, *slot]
            }
            Step::Not(block) => match &block[..] {
                [Step::Test(value), Step::Yield(_)] => vec![step::NOT_TEST, self.expr(value)],
                _ => vec![step::NOT, self.block(block)],
            },
            Step::Every(domain, slot, block) => {
                let domain = self.expr(domain);
                let repeated = replace(&mut self.repeats, true);
                let block = self.block(block);
                self.repeats = repeated;
                vec![step::EVERY, domain, *slot, block]
            }
            Step::With(replacements) => {
                let words =
                    replacements.iter().flat_map(|(target, by)| self.replacement(target, by));
                [vec![step::WITH], list(words.collect())].concat()
            }
            Step::EndWith => vec![step::END_WITH],
            Step::Yield(results) => [vec![step::YIELD], self.exprs(results)].concat(),
        }
    }

    fn replacement(&mut self, target: &Target, replacement: &Replacement<Expr>) -> [usize; 3] {
        let mut path = |keys: &[String]| {
            let keys = keys.iter().map(|key| Expr::Scalar(key.clone().into())).collect();
            self.expr(&Expr::Collection(Collection::Array, keys))
        };
        let (kind, target) = match target {
            Target::Input(keys) => (with::INPUT, path(keys)),
            Target::Data(keys) => (with::DATA, path(keys)),
            Target::Callee(target) => (with::RESULT, callee(*target)),
        };
        match replacement {
            Replacement::Value(value) => [kind, target, self.expr(value)],
            Replacement::Callee(by) => [with::CALLEE, target, callee(*by)],
        }
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Vec<usize> {
        list(exprs.iter().map(|expr| self.expr(expr)).collect())
    }

    fn scalar(&mut self, value: &Value) -> Address {
        let words = match value {
            Value::Bool(value) => vec![expr::BOOL, (*value).into()],
            Value::Int(number) => {
                vec![expr::INT, *number as u32 as usize, (*number >> 32) as u32 as usize]
            }
            Value::Decimal(text) => [&[expr::DECIMAL][..], &self.string(text)].concat(),
            Value::String(text) => [&[expr::STRING][..], &self.string(text)].concat(),
            _ => vec![expr::NULL],
        };
        self.write(words)
    }

    fn expr(&mut self, expr: &Expr) -> Address {
        if !self.is_worth_caching(expr) {
            return self.uncached(expr);
        }
        let repeated = replace(&mut self.repeats, false);
        let address = self.uncached(expr);
        self.repeats = repeated;
        let place = *self.cached.entry(address).or_insert_with(|| {
            self.words[header::CACHE_SIZE] += 1;
            self.words[header::CACHE_SIZE] - 1
        });
        self.write(vec![expr::CACHED, place, address])
    }

    /// A cached value is kept until the evaluation ends. That costs nothing for a part of the input,
    /// so only other values have to be in a loop or a function to be worth it.
    fn is_worth_caching(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(head, keys) => {
                matches!(**head, Expr::Input) && keys.iter().all(Expr::is_constant)
            }
            Expr::Collection(..) if expr.is_constant() => self.repeats,
            Expr::Collection(..) | Expr::Comprehension(..) | Expr::Call(..) => {
                self.repeats && !self.prints && behaviour::is_closed(expr)
            }
            _ => false,
        }
    }

    fn uncached(&mut self, expr: &Expr) -> Address {
        let words = match expr {
            Expr::Scalar(value) => return self.scalar(value),
            Expr::Slot(slot) => vec![expr::SLOT, *slot],
            Expr::Input => vec![expr::INPUT],
            Expr::BaseData => vec![expr::BASE_DATA],
            Expr::Rule(id) => vec![expr::RULE, *id],
            Expr::Document(keys) => {
                let keys = keys.iter().map(|key| key.as_ref().map_or(ABSENT, |key| self.expr(key)));
                [vec![expr::DOCUMENT], list(keys.collect())].concat()
            }
            Expr::Path(head, keys) => {
                [vec![expr::PATH, self.expr(head)], self.exprs(keys)].concat()
            }
            Expr::Collection(collection, items) => {
                [vec![tag(*collection)], self.exprs(items)].concat()
            }
            Expr::Comprehension(collection, block, at) => {
                let [offset, length] = match collection {
                    Collection::Object => {
                        self.conflict(*at, "this has different values under one key")
                    }
                    _ => [0, 0],
                };
                vec![expr::COMPREHENSION, tag(*collection), self.block(block), offset, length]
            }
            Expr::Call(target, arguments, _) => {
                [vec![expr::CALL, callee(*target)], self.exprs(arguments)].concat()
            }
        };
        self.write(words)
    }
}

fn list(mut words: Vec<usize>) -> Vec<usize> {
    words.insert(0, words.len());
    words
}

fn tag(collection: Collection) -> usize {
    match collection {
        Collection::Array => expr::ARRAY,
        Collection::Object => expr::OBJECT,
        Collection::Set => expr::SET,
    }
}

fn callee(callee: Callee) -> usize {
    match callee {
        Callee::Builtin(index) => index,
        Callee::Function(id) => FIRST_FUNCTION + id,
    }
}
