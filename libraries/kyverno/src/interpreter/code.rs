//! The code of a prepared rule: a tree that a request walks where it lies.
//!
//! A node is one byte for its [`Op`], the length of its body, and the body. A body is text, or else
//! the node's children in a row. All that is not text is ASCII, so one check that the code is UTF-8
//! covers every string in it, and a node of any size is passed over in one step.
//!
//! Each module writes the nodes that it runs. An expression that is known only during a request is
//! written then, and run in the same way.

use tollgate_cel::{Arena, Map, Value};

use super::error::{Error, Result, fault};
use super::json::Json;

/// In place of a length, this says that the length follows in [`LONG_DIGITS`] bytes of 7 bits.
const LONG: u8 = 0x7f;
const LONG_DIGITS: usize = 4;

macro_rules! operations {
    ($($(#[$comment:meta])* $name:ident,)*) => {
        /// What a node does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Op {
            $($(#[$comment])* $name,)*
        }

        const OPERATIONS: &[Op] = &[$(Op::$name,)*];
    };
}

operations! {
    /// What a node reads as if it is absent or damaged.
    Corrupt,
    /// Children that have a meaning only to its parent.
    Group,

    // Constants.
    Null,
    False,
    True,
    Int,
    Double,
    Text,
    List,
    /// Keys and values by turns.
    Map,

    // JMESPath, as in its parser's tree.
    Current,
    Field,
    Index,
    Slice,
    Flatten,
    Values,
    Filter,
    /// Each child, of the result of the one before.
    Then,
    Project,
    Pipe,
    Or,
    And,
    Not,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    SelectList,
    SelectMap,
    Call,
    Reference,

    // Expressions on a rule's variables.
    /// An expression, and then the variables that it names.
    Query,
    /// The text of an expression that does not parse, which is an error only once it is reached.
    Unparsed,
    /// The variable `request`, with only the fields that its children name.
    RequestFields,
    /// The same, and all the fields that take no look-up.
    WholeRequest,

    // Values with `{{ variables }}`.
    /// Its text as written, and then a query, a splice that gives a query's text, or `Current`.
    Variable,
    /// Texts and variables, joined as text.
    Splice,
    ListTemplate,
    MapTemplate,

    // Patterns. A constant is a leaf.
    /// A group of the members that have a deciding anchor, and then the other members.
    MapPattern,
    /// Every item must fit its child.
    EachItem,
    /// Each item must fit the child at its place.
    ItemByItem,
    NotNull,
    Never,
    /// A pattern with variables, which is compiled once they have values.
    PatternTemplate,
    /// A member's name that has wildcards.
    Glob,
    // Each member has a name and a pattern.
    ConditionMember,
    IfPresentMember,
    ForbiddenMember,
    SomeMember,
    GlobalMember,
    PlainMember,

    // Context entries. Each begins with its name.
    VariableEntry,
    ConfigMapEntry,
    ImageRegistryEntry,
    GetEntry,
    PostEntry,
    ServiceEntry,
    GlobalEntry,

    // What a rule does.
    Validate,
    Deny,
    Patterns,
    PodSecurity,
    Manifests,
    Each,
    Mutate,
    Merge,
    Operations,
    /// The place of one variable's value, in operations that are already parsed.
    Hole,
    VerifyImages,
    Cel,
}

#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    pub op: Op,
    body: &'a str,
}

impl<'a> Node<'a> {
    /// The first node of this code.
    pub fn root(code: &'a [u8]) -> Result<Self> {
        Ok(Nodes(str::from_utf8(code).map_err(fault)?).take_one())
    }

    /// The node that `write` writes, for use during this request.
    pub fn written(arena: &'a Arena, write: impl FnOnce(&mut Writer)) -> Result<Self> {
        let mut writer = Writer::new();
        write(&mut writer);
        Self::root(arena.alloc_slice_copy(&writer.finish()?))
    }

    #[inline]
    pub fn text(self) -> &'a str {
        self.body
    }

    pub fn number(self) -> i64 {
        match self.body.as_bytes() {
            [digit @ b'0'..=b'9'] => i64::from(digit - b'0'),
            _ => self.body.parse().unwrap_or_default(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.body.is_empty()
    }

    #[inline]
    pub fn children(self) -> Nodes<'a> {
        Nodes(self.body)
    }

    /// Its first children.
    #[inline(always)]
    pub fn parts<const N: usize>(self) -> [Self; N] {
        let mut children = self.children();
        let mut parts = [self; N];
        for part in &mut parts {
            *part = children.take_one();
        }
        parts
    }

    /// Its value, if it is a constant that is no list or map.
    #[inline]
    pub fn scalar(self) -> Option<Value<'a>> {
        Some(match self.op {
            Op::Text => Value::String(self.body),
            Op::Null => Value::Null,
            Op::False => Value::Bool(false),
            Op::True => Value::Bool(true),
            Op::Int => Value::Int(self.number()),
            Op::Double => Value::Double(self.body.parse().ok()?),
            _ => return None,
        })
    }

    /// The value of any constant.
    pub fn constant(self, arena: &'a Arena) -> Result<Value<'a>> {
        match self.op {
            Op::List => self.list_of(arena, &mut |item| item.constant(arena)).map(Value::List),
            Op::Map => self.map_of(arena, &mut |part| part.constant(arena)),
            _ => self.scalar().ok_or_else(corrupt),
        }
    }

    /// The value that `each` gives for each child.
    pub fn list_of(self, arena: &'a Arena, each: Each<'a, '_>) -> Result<&'a [Value<'a>]> {
        self.children().values(arena, each)
    }

    /// The same, where the children are keys and values by turns.
    pub fn map_of(self, arena: &'a Arena, each: Each<'a, '_>) -> Result<Value<'a>> {
        let mut children = self.children();
        let entries = arena.alloc_slice_fill_copy(children.count() / 2, (Value::Null, Value::Null));
        for entry in entries.iter_mut() {
            entry.0 = each(children.take_one())?;
            entry.1 = each(children.take_one())?;
        }
        Ok(Value::Map(Map::in_place(entries)))
    }
}

type Each<'a, 'e> = &'e mut dyn FnMut(Node<'a>) -> Result<Value<'a>>;

#[cold]
pub fn corrupt() -> Error {
    fault("the prepared policy is damaged")
}

/// Nodes in a row.
#[derive(Clone, Copy)]
pub struct Nodes<'a>(&'a str);

impl<'a> Nodes<'a> {
    /// The next node, which the writer always writes.
    #[inline]
    pub fn take_one(&mut self) -> Node<'a> {
        self.next().unwrap_or(Node { op: Op::Corrupt, body: "" })
    }

    /// The value that `each` gives for each node.
    pub fn values(self, arena: &'a Arena, each: Each<'a, '_>) -> Result<&'a [Value<'a>]> {
        let values = arena.alloc_slice_fill_copy(self.count(), Value::Null);
        for (value, node) in values.iter_mut().zip(self) {
            *value = each(node)?;
        }
        Ok(values)
    }
}

impl<'a> Iterator for Nodes<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let ([op, short], after) = self.0.as_bytes().split_first_chunk()?;
        let (start, length) = match *short {
            LONG => (2 + LONG_DIGITS, long_length(after.first_chunk()?)),
            short => (2, usize::from(short)),
        };
        let (body, rest) = self.0.get(start..)?.split_at_checked(length)?;
        self.0 = rest;
        Some(Node { op: OPERATIONS.get(usize::from(*op)).copied().unwrap_or(Op::Corrupt), body })
    }
}

#[inline]
fn long_length(digits: &[u8; LONG_DIGITS]) -> usize {
    digits.iter().fold(0, |length, digit| length << 7 | usize::from(*digit))
}

/// Appends nodes. The first failure is kept for [`Self::finish`], so that writing needs no checks.
pub struct Writer {
    code: Vec<u8>,
    failure: Option<Error>,
}

impl Writer {
    pub fn new() -> Self {
        Self { code: Vec::with_capacity(256), failure: None }
    }

    /// A node whose children `write` writes.
    #[inline]
    pub fn node(&mut self, op: Op, write: impl FnOnce(&mut Self)) {
        let start = self.open(op);
        write(self);
        self.close(start);
    }

    /// A node with no body.
    pub fn mark(&mut self, op: Op) {
        self.open(op);
    }

    #[inline(never)]
    pub fn named(&mut self, op: Op, text: &str) {
        self.node(op, |writer| writer.code.extend_from_slice(text.as_bytes()));
    }

    pub fn text(&mut self, text: &str) {
        self.named(Op::Text, text);
    }

    pub fn number(&mut self, op: Op, number: i64) {
        self.named(op, &number.to_string());
    }

    /// `True`, `False` or `Null`.
    pub fn flag(&mut self, flag: Option<bool>) {
        self.constant(flag.map_or(Value::Null, Value::Bool));
    }

    pub fn constant(&mut self, value: Value) {
        match value {
            Value::Null => self.mark(Op::Null),
            Value::Bool(false) => self.mark(Op::False),
            Value::Bool(true) => self.mark(Op::True),
            Value::Int(number) => self.number(Op::Int, number),
            Value::Double(number) => self.named(Op::Double, &number.to_string()),
            Value::String(text) => self.text(text),
            Value::List(items) => {
                self.node(Op::List, |writer| items.iter().for_each(|item| writer.constant(*item)))
            }
            Value::Map(_) => self.node(Op::Map, |writer| {
                for (key, member) in value.members() {
                    writer.text(key);
                    writer.constant(member);
                }
            }),
            other => self.fail(fault(format!("a {} is not JSON", other.type_name()))),
        }
    }

    /// The value, unless this is a failure.
    pub fn unless_failed<T>(&mut self, result: Result<T, impl Into<Error>>) -> Option<T> {
        result.map_err(|error| self.fail(error.into())).ok()
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.failure.map_or(Ok(self.code), Err)
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// Gives the place where the body starts.
    #[inline(never)]
    fn open(&mut self, op: Op) -> usize {
        self.code.extend_from_slice(&[op as u8, 0]);
        self.code.len()
    }

    #[inline(never)]
    fn close(&mut self, start: usize) {
        let length = self.code.len() - start;
        if length < usize::from(LONG) {
            self.code[start - 1] = length as u8;
            return;
        }
        if length >> (7 * LONG_DIGITS) != 0 {
            self.fail(fault("a rule's code is over 256 MiB"));
        }
        self.code[start - 1] = LONG;
        self.code.extend_from_slice(&[0; LONG_DIGITS]);
        self.code.copy_within(start..start + length, start + LONG_DIGITS);
        for (place, digit) in self.code[start..start + LONG_DIGITS].iter_mut().rev().enumerate() {
            *digit = (length >> (7 * place)) as u8 & LONG;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpreter::json;

    #[test]
    fn a_constant_of_any_length_reads_back() {
        let arena = &Arena::new();
        for length in (0..300).chain([16_383, 16_384, 2_100_000]) {
            let text = "é".repeat(length / 2) + &"x".repeat(length % 2);
            let json = format!(r#"{{"a":["{text}",-7,2.5,1e300,null,true,false],"":{{}}}}"#);
            let value = json::read(json.as_bytes(), arena).unwrap();
            let node = Node::written(arena, |writer| writer.constant(value)).unwrap();
            assert!(node.constant(arena).unwrap().same(value), "{length}");
        }
    }

    #[test]
    fn every_op_is_ascii() {
        assert!(OPERATIONS.len() <= 128);
    }
}
