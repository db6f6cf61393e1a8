//! The byte form of a program: a tree of nodes that refer to each other by offset.
//!
//! All numbers are little-endian 32-bit words at any alignment. The header holds a magic word, the
//! number of memo slots, and the offset and length of the table of roots. A node holds its
//! operation with its number of children, two operands, and its children's offsets. Nothing is
//! checked ahead of use; instead each read is bounded, so damaged bytes give an error.

use crate::error::{Error, Result};

/// Changes whenever the layout, [`Op`] or the order of the libraries' functions does.
const MAGIC: u32 = u32::from_le_bytes(*b"CEL1");
const HEADER_BYTES: usize = 16;
const NODE_BYTES: usize = 12;

/// How deep nodes may nest, counting those of the variables that they use.
pub const MAX_DEPTH: usize = 500;

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a node does. `a` and `b` are its operands; "text" is the range that they span.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Op { $($(#[$doc])* $name,)* }

        const OPERATIONS: &[Op] = &[$(Op::$name,)*];
    };
}

operations! {
    Corrupt,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    /// The type that its text names.
    Type,
    /// The embedder's input that its child names, remembered in slot `a`.
    Input,
    /// The variable with the children name and body, remembered in slot `a`.
    Variable,
    /// Its child, which depends on nothing, remembered in slot `a`.
    Constant,
    /// The `a`th variable bound by the enclosing macros.
    Local,
    /// These three take the field that their text names from their child.
    Select,
    OptionalSelect,
    Has,
    Index,
    OptionalIndex,
    And,
    Or,
    Conditional,
    List,
    /// Children alternate between key and value.
    Map,
    /// A map whose type its text names.
    Object,
    /// An item or value marked `?` in a literal.
    IfPresent,
    /// The library function `a`. For a literal pattern, `b` is the offset of its tables.
    Call,
    OptionalOr,
    OptionalOrValue,
    /// From here on, nodes bind `a` variables. Their children are range, body and perhaps filter.
    /// If `b` is set, the range was taken for a list when the paths to read were worked out.
    OptionalMap,
    OptionalFlatMap,
    All,
    Exists,
    ExistsOne,
    TransformList,
    TransformMap,
    TransformMapEntry,
    SortBy,
    Filter,
}

/// The word at `at`, or zero past the end.
#[inline]
pub fn word(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word))
}

/// Compiled expressions, borrowed from the bytes that [`crate::Compiled`] gave.
#[derive(Clone, Copy)]
pub struct Program<'a>(pub(crate) &'a [u8]);

impl<'a> Program<'a> {
    /// Takes constant time: only the header is read.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let program = Self(bytes);
        let sound = word(bytes, 0) == MAGIC
            && program.slots() <= bytes.len() / NODE_BYTES
            && program.roots() <= bytes.len() / 4;
        if sound { Ok(program) } else { Err(Error::corrupt()) }
    }

    /// The text that [`crate::Compiler::text`] stored under this number.
    pub fn text(self, number: usize) -> Result<&'a str> {
        let node = self.root(number)?;
        if node.op == Op::String { node.text() } else { Err(Error::corrupt()) }
    }

    pub(crate) fn slots(self) -> usize {
        word(self.0, 4) as usize
    }

    pub(crate) fn roots(self) -> usize {
        word(self.0, 12) as usize
    }

    pub(crate) fn root(self, number: usize) -> Result<Node<'a>> {
        if number >= self.roots() {
            return Err(Error::corrupt());
        }
        let entry = (word(self.0, 8) as usize).wrapping_add(4 * number);
        Ok(Node::at(self.0, word(self.0, entry)))
    }
}

/// One node, read from a program.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    program: &'a [u8],
    at: usize,
    pub op: Op,
}

impl<'a> Node<'a> {
    #[inline]
    pub fn at(program: &'a [u8], at: u32) -> Self {
        let at = (at as usize).min(program.len());
        let op = program.get(at).and_then(|&op| OPERATIONS.get(usize::from(op)));
        Self { program, at, op: op.copied().unwrap_or(Op::Corrupt) }
    }

    pub fn a(self) -> usize {
        word(self.program, self.at + 4) as usize
    }

    pub fn b(self) -> usize {
        word(self.program, self.at + 8) as usize
    }

    /// Both operands as one number.
    pub fn bits(self) -> u64 {
        (self.b() as u64) << 32 | self.a() as u64
    }

    pub fn bytes(self) -> &'a [u8] {
        self.program.get(self.a()..).and_then(|rest| rest.get(..self.b())).unwrap_or_default()
    }

    pub fn text(self) -> Result<&'a str> {
        str::from_utf8(self.bytes()).map_err(|_| Error::corrupt())
    }

    /// The program from offset `b` on, if `b` is set.
    pub fn attachment(self) -> Option<&'a [u8]> {
        self.program.get(self.b()..).filter(|_| self.b() != 0)
    }

    pub fn child_count(self) -> usize {
        (word(self.program, self.at) >> 8) as usize
    }

    #[inline]
    pub fn child(self, index: usize) -> Self {
        Self::at(self.program, word(self.program, self.at + NODE_BYTES + 4 * index))
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        (0..self.child_count()).map(move |index| self.child(index))
    }
}

/// Appends nodes to a program, children first.
pub struct Writer {
    bytes: Vec<u8>,
    slots: u32,
}

impl Writer {
    pub fn new() -> Self {
        Self { bytes: vec![0; HEADER_BYTES], slots: 0 }
    }

    fn words(&mut self, words: &[u32]) -> u32 {
        let at = self.bytes.len() as u32;
        words.iter().for_each(|word| self.bytes.extend_from_slice(&word.to_le_bytes()));
        at
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn data(&mut self, data: &[u8]) -> u32 {
        let at = self.bytes.len() as u32;
        self.bytes.extend_from_slice(data);
        at
    }

    #[inline(never)]
    pub fn node(&mut self, op: Op, [a, b]: [u32; 2], children: &[u32]) -> u32 {
        let at = self.words(&[op as u32 | (children.len() as u32) << 8, a, b]);
        self.words(children);
        at
    }

    pub fn number(&mut self, op: Op, bits: u64) -> u32 {
        self.node(op, [bits as u32, (bits >> 32) as u32], &[])
    }

    pub fn text(&mut self, op: Op, text: &[u8], children: &[u32]) -> u32 {
        let at = self.data(text);
        self.node(op, [at, text.len() as u32], children)
    }

    /// A node with a memo slot of its own.
    pub fn remembered(&mut self, op: Op, children: &[u32]) -> u32 {
        self.slots += 1;
        self.node(op, [self.slots - 1, 0], children)
    }

    pub fn finish(mut self, roots: &[u32]) -> Vec<u8> {
        let header = [MAGIC, self.slots, self.words(roots), roots.len() as u32];
        self.bytes[..HEADER_BYTES].copy_from_slice(header.map(u32::to_le_bytes).as_flattened());
        self.bytes
    }
}
