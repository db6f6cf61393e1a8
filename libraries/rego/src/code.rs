//! The bytes of a compiled program, which are evaluated in place.
//!
//! Each request gets a fresh instance and a copy of these bytes, so there is no time to decode them.
//! They are three sections, each after its length: 32-bit words, the program's strings, and bytes
//! that are seldom read. An address is an index in the words, a string is an offset and a length, and
//! a list is a count and then that many words.
//!
//! A block is a run of steps, which take their operands from registers. A step thus reads a value
//! where it is, and only a result is ever copied or counted.

use crate::error::Error;

/// An index in the words.
pub type Address = usize;

/// Stands where an address or a register is optional.
pub const ABSENT: usize = 0;

/// A place in the evaluator's stack. The lowest bit says whether it is counted from the frame of
/// the rule that is running, or from the bottom, where the globals are.
pub type Register = usize;

pub const fn local(index: usize) -> Register {
    index << 1 | 1
}

/// The first global is never used, since it is [`ABSENT`].
pub const fn global(index: usize) -> Register {
    index << 1
}

pub const fn is_global(register: Register) -> bool {
    register & 1 == 0
}

/// The words at the start of a program.
pub mod header {
    pub const ENTRYPOINT: usize = 1;
    /// A list with the address of each node.
    pub const NODES: usize = 2;
    /// A list with the source of each known pattern, and then the bytes of its tables.
    pub const PATTERNS: usize = 3;
    /// A list with the three words of a scalar for each global. Those for `step::ONCE` are null.
    pub const GLOBALS: usize = 4;
    pub const LENGTH: usize = 5;
}

/// The words of a node in the tree of rules.
pub mod node {
    pub const ROLE: usize = 0;
    /// The address of a scalar, which is the last key in its path.
    pub const KEY: usize = 1;
    /// A list of the numbers of nodes.
    pub const CHILDREN: usize = 2;
    /// How many its frame has. A function's arguments are in the first.
    pub const REGISTERS: usize = 3;
    /// A list of branches. An `else` follows the branch that it belongs to, and the default is last.
    pub const BRANCHES: usize = 4;
    /// 1 for a function that costs more than remembering its results does.
    pub const IS_REMEMBERED: usize = 5;
}

/// The values of `node::ROLE`.
pub mod role {
    pub const PACKAGE: usize = 0;
    pub const VALUE: usize = 1;
    pub const SET: usize = 2;
    pub const OBJECT: usize = 3;
    pub const FUNCTION: usize = 4;
}

/// The words of a branch, which is one body of a rule.
pub mod branch {
    pub const BLOCK: usize = 0;
    /// Any of the flags below.
    pub const FLAGS: usize = 1;
    /// The address of the offset and length of the bytes that report a conflict.
    pub const CONFLICT: usize = 2;
    /// How many values its block yields.
    pub const WIDTH: usize = 3;
    /// For a stack: the address of the rule's name, its source's name and its line.
    pub const ORIGIN: usize = 4;
    pub const LENGTH: usize = 5;

    /// It counts only if no branch has held since the last that was no `else`.
    pub const IS_ELSE: usize = 1;
    /// It counts only if no branch has held: it is the default, or none could give another value.
    pub const IS_FALLBACK: usize = 2;
    /// Its value is a constant, so it need hold only once.
    pub const IS_CONSTANT: usize = 4;
    /// Its last result is a member of a set, and not a value.
    pub const ADDS_MEMBER: usize = 8;
}

/// The first of a scalar's three words. The comments give the others.
pub mod scalar {
    pub const NULL: usize = 0;
    /// 0 or 1
    pub const BOOL: usize = 1;
    /// The low half, the high half
    pub const INT: usize = 2;
    /// A string
    pub const DECIMAL: usize = 3;
    /// A string
    pub const STRING: usize = 4;
    pub const LENGTH: usize = 3;
}

/// The first of a step's four words. The comments give the others, where a list or a block is its
/// address. A step that does not hold, or whose result is undefined, ends its block.
pub mod step {
    /// The register that must not be false
    pub const TEST: usize = 0;
    /// Two registers, 1 if they must be equal and 0 if they must not
    pub const EQUAL: usize = 1;
    /// The register, a list of strings, 1 if what they lead to must hold and 0 if it must not
    pub const TEST_FIELDS: usize = 2;
    /// The register, `ARRAY` or `OBJECT`, the length
    pub const SHAPE: usize = 3;
    /// The register, whose value may be a remote object that does not exist
    pub const EXISTS: usize = 4;
    /// The block
    pub const NOT: usize = 5;
    /// The collection, the register for each key, which the one for its value follows, the block
    pub const EVERY: usize = 6;
    /// A global, the block that gives its value on first use, the size of that block's frame
    pub const ONCE: usize = 7;

    /// The collection, the register for each key, which the one for its value follows, 1 if a step
    /// reads the key
    pub const SCAN: usize = 8;
    /// A list with three words for each replacement, as in [`super::with`]
    pub const WITH: usize = 9;
    pub const END_WITH: usize = 10;
    /// The first result, a list of all
    pub const YIELD: usize = 11;

    // The second word of each of the rest is the register for its result.
    /// The register, a list of strings
    pub const FIELDS: usize = 12;
    /// The collection, the key. The result may be a remote object that does not exist.
    pub const INDEX: usize = 13;
    /// The callee, a list of arguments
    pub const CALL: usize = 14;
    /// A list of branches, which are those of a function and run in this frame
    pub const INLINED: usize = 15;
    /// The node
    pub const RULE: usize = 16;
    /// A list of items
    pub const ARRAY: usize = 17;
    /// A list of keys and values
    pub const OBJECT: usize = 18;
    /// A list of members
    pub const SET: usize = 19;
    /// The block, the address of `ARRAY`, `OBJECT` or `SET` and the bytes that report a conflict
    pub const COMPREHENSION: usize = 20;
    pub const INPUT: usize = 21;
    pub const BASE_DATA: usize = 22;
    /// A list of keys, some `ABSENT`
    pub const DOCUMENT: usize = 23;

    pub const LENGTH: usize = 4;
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

pub type Word = [u8; 4];

#[inline(always)]
pub fn number(word: &Word) -> usize {
    u32::from_le_bytes(*word) as usize
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    words: &'a [Word],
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

    #[inline(always)]
    pub fn word(self, at: Address) -> usize {
        number(&self.words[at])
    }

    /// The words of a step, a branch or another record.
    #[inline(always)]
    pub fn record<const N: usize>(self, at: Address) -> [usize; N] {
        let words = &self.words[at..][..N];
        std::array::from_fn(|index| number(&words[index]))
    }

    #[inline(always)]
    pub fn words(self, list: Address) -> &'a [Word] {
        &self.words[list + 1..][..self.word(list)]
    }

    #[inline]
    pub fn list(self, at: Address) -> impl ExactSizeIterator<Item = usize> + use<'a> {
        self.words(at).iter().map(number)
    }

    /// The records of a list, which have `N` words each.
    #[inline(always)]
    pub fn records<const N: usize>(
        self,
        list: Address,
    ) -> impl ExactSizeIterator<Item = [usize; N]> + use<'a, N> {
        let records = self.words(list).as_chunks::<N>().0.iter();
        records.map(|words| std::array::from_fn(|index| number(&words[index])))
    }

    #[inline(always)]
    pub fn string(self, offset: usize, length: usize) -> &'a str {
        &self.strings[offset..offset + length]
    }

    pub fn bytes(self, offset: usize, length: usize) -> &'a [u8] {
        &self.bytes[offset..][..length]
    }

    #[inline]
    pub fn node(self, id: usize) -> Address {
        self.word(self.word(header::NODES) + 1 + id)
    }
}
