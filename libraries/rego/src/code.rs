//! The bytes of a compiled program, which are evaluated in place.
//!
//! Each request gets a fresh instance and a copy of these bytes, so there is no time to decode them.
//! They are three sections, each after its length: 32-bit words, the program's strings, and bytes
//! that are seldom read. An address is an index in the words, and a string is an offset and a length.

use crate::error::Error;

/// An index in the words.
pub type Address = usize;

/// Stands where an address is optional.
pub const ABSENT: usize = 0;

/// The words at the start of a program.
pub mod header {
    pub const ENTRYPOINT: usize = 1;
    /// A list with the address of each node.
    pub const NODES: usize = 2;
    /// A list with the source of each known pattern, and then the bytes of its tables.
    pub const PATTERNS: usize = 3;
    /// How many values are cached: one for each node, and then one for each `expr::CACHED`.
    pub const CACHE_SIZE: usize = 4;
    pub const LENGTH: usize = 5;
}

/// The words of a node in the tree of rules.
pub mod node {
    pub const ROLE: usize = 0;
    /// The expression of the last key in its path.
    pub const KEY: usize = 1;
    /// A list of the numbers of nodes.
    pub const CHILDREN: usize = 2;
    pub const SLOTS: usize = 3;
    /// A list of addresses. The default is not among them.
    pub const DEFINITIONS: usize = 4;
    /// A block, or `ABSENT`.
    pub const DEFAULT: usize = 5;
    /// 1 if all definitions give one constant, so that the first to hold decides.
    pub const IS_UNANIMOUS: usize = 6;
    /// 1 for a function that costs more than remembering its results does.
    pub const IS_REMEMBERED: usize = 7;
}

/// The values of `node::ROLE`.
pub mod role {
    pub const PACKAGE: usize = 0;
    pub const VALUE: usize = 1;
    pub const SET: usize = 2;
    pub const OBJECT: usize = 3;
    pub const FUNCTION: usize = 4;
}

/// The words of a definition.
pub mod definition {
    /// The offset and length of the bytes that report a conflict.
    pub const CONFLICT: usize = 0;
    pub const ADDS_MEMBER: usize = 2;
    /// How many values each of its blocks yields.
    pub const WIDTH: usize = 3;
    /// For a stack: the string of the rule's name, that of its source's name, and its line.
    pub const ORIGIN: usize = 4;
    /// A list, in place, of each branch's block and then 1 if its value is a constant.
    pub const BRANCHES: usize = 9;
}

/// The first word of an expression. The comments give the words after it. A list is a count and
/// then that many words.
pub mod expr {
    pub const NULL: usize = 0;
    /// 0 or 1
    pub const BOOL: usize = 1;
    /// The low half, the high half
    pub const INT: usize = 2;
    /// A string
    pub const DECIMAL: usize = 3;
    /// A string
    pub const STRING: usize = 4;
    /// The slot
    pub const SLOT: usize = 5;
    pub const INPUT: usize = 6;
    pub const BASE_DATA: usize = 7;
    /// The node
    pub const RULE: usize = 8;
    /// A list of keys, some `ABSENT`
    pub const DOCUMENT: usize = 9;
    /// The head, a list of keys
    pub const PATH: usize = 10;
    /// A list of items
    pub const ARRAY: usize = 11;
    /// A list of keys and values
    pub const OBJECT: usize = 12;
    /// A list of members
    pub const SET: usize = 13;
    /// Its place in the cache, the expression that is evaluated only once
    pub const CACHED: usize = 14;
    /// `ARRAY`, `OBJECT` or `SET`, the block, the bytes that report a conflict
    pub const COMPREHENSION: usize = 15;
    /// The callee, a list of arguments
    pub const CALL: usize = 16;
}

/// The first word of a step. The next step follows its last word.
pub mod step {
    /// The expression
    pub const TEST: usize = 0;
    /// Two expressions
    pub const EQUAL: usize = 1;
    /// The slot, the expression
    pub const LET: usize = 2;
    /// The expression, `expr::ARRAY` or `expr::OBJECT`, the length
    pub const SHAPE: usize = 3;
    /// The expression, the slot
    pub const SCAN: usize = 4;
    /// The block
    pub const NOT: usize = 5;
    /// The expression, the slot, the block
    pub const EVERY: usize = 6;
    /// A list with three words for each replacement, as in [`super::with`]
    pub const WITH: usize = 7;
    pub const END_WITH: usize = 8;
    /// A list of expressions
    pub const YIELD: usize = 9;
    /// The slot, a string. It is a shorter `EQUAL`.
    pub const IS_STRING: usize = 10;
    /// The expression. It is a shorter `NOT` of one `TEST`.
    pub const NOT_TEST: usize = 11;
}

/// The first word of a replacement.
pub mod with {
    /// An array of keys, the value
    pub const INPUT: usize = 0;
    /// An array of keys, the value
    pub const DATA: usize = 1;
    /// The callee, its result
    pub const RESULT: usize = 2;
    /// The callee, the callee in its place
    pub const CALLEE: usize = 3;
}

/// A callee is the index of a builtin, or this plus the number of a node.
pub const FIRST_FUNCTION: usize = 1 << 10;

/// Appends a section.
pub fn write_section(section: &[u8], out: &mut Vec<u8>) {
    out.extend((section.len() as u32).to_le_bytes());
    out.extend(section);
}

/// Takes a section from the front.
pub fn read_section<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Error> {
    let (length, rest) = bytes.split_first_chunk().ok_or(Error::Damaged)?;
    let (section, rest) =
        rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(Error::Damaged)?;
    *bytes = rest;
    Ok(section)
}

/// Takes a section of text from the front.
pub fn read_text<'a>(bytes: &mut &'a [u8]) -> Result<&'a str, Error> {
    str::from_utf8(read_section(bytes)?).map_err(|_| Error::Damaged)
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    words: &'a [[u8; 4]],
    strings: &'a str,
    bytes: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn new(mut program: &'a [u8]) -> Result<Self, Error> {
        Ok(Self {
            words: read_section(&mut program)?.as_chunks().0,
            strings: read_text(&mut program)?,
            bytes: read_section(&mut program)?,
        })
    }

    #[inline]
    pub fn word(self, at: Address) -> usize {
        u32::from_le_bytes(self.words[at]) as usize
    }

    #[inline]
    pub fn list(self, at: Address) -> impl ExactSizeIterator<Item = usize> + use<'a> {
        self.words[at + 1..][..self.word(at)].iter().map(|word| u32::from_le_bytes(*word) as usize)
    }

    /// The address of each record in a list whose records have `width` words.
    pub fn records(self, at: Address, width: usize) -> impl Iterator<Item = Address> + use<> {
        (at + 1..at + 1 + self.word(at)).step_by(width)
    }

    #[inline]
    pub fn string(self, at: Address) -> &'a str {
        let start = self.word(at);
        &self.strings[start..start + self.word(at + 1)]
    }

    pub fn bytes(self, at: Address) -> &'a [u8] {
        &self.bytes[self.word(at)..][..self.word(at + 1)]
    }

    #[inline]
    pub fn node(self, id: usize) -> Address {
        self.word(self.word(header::NODES) + 1 + id)
    }
}
