//! This module reads files and lines from the table that Go's runtime keeps in its own data.
//!
//! Go's linker writes no DWARF for WebAssembly. Its table is keyed by Go's program counter, whose
//! upper bits number the function, and whose lower 16 number a step within it. Before each call the
//! code stores the counter to return to, as a constant, and that ties a call to its line.
//!
//! The layout is that of `runtime/symtab.go` in Go 1.26. Whatever does not fit it gives no lines.

use wasmparser::{BinaryReader, DataKind, FunctionBody, Operator};

use super::symbols::{Instruction, Layout};
use super::{Frame, MAX_FRAMES};

/// The magic number, two bytes of padding, and the sizes of a step and of a pointer.
const HEADER_START: [u8; 8] = [0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8];
/// The number of a module's first own function.
const FIRST_FUNCTION: usize = 0x1000;
/// The table is among the constants, which come before the heap.
const MAX_IMAGE_BYTES: usize = 64 << 20;
const MAX_STRING_BYTES: usize = 4 << 10;

/// Words of `pcHeader`.
mod header {
    pub const FUNCTION_COUNT: usize = 1;
    pub const NAMES: usize = 4;
    pub const UNITS: usize = 5;
    pub const FILES: usize = 6;
    pub const STEPS: usize = 7;
    pub const FUNCTIONS: usize = 8;
}

/// Fields of `_func`, each of 4 bytes.
mod function {
    pub const NAME: usize = 1;
    pub const FILES: usize = 5;
    pub const LINES: usize = 6;
    pub const STEP_TABLE_COUNT: usize = 7;
    pub const UNIT: usize = 8;
    pub const FIRST_LINE: usize = 9;
    /// Its top byte counts the data that follow the step tables.
    pub const FLAGS: usize = 10;
    pub const STEP_TABLES: usize = 11;
}

/// The step table that gives the inlined call, and the datum that lists those calls.
const INLINED_CALL_TABLE: usize = 2;
const INLINED_CALLS_DATUM: usize = 3;
const INLINED_CALL_BYTES: usize = 16;
/// The word of `moduledata` that functions' data are counted from.
const FUNCTION_DATA_WORD: usize = 40;

pub fn is_producer(producers: &[u8]) -> bool {
    const COMPILER: &[u8] = b"Go cmd/compile";
    producers.windows(COMPILER.len()).any(|text| text == COMPILER)
}

pub struct Table {
    /// The module's memory as it starts.
    image: Vec<u8>,
    header: usize,
    /// None if it is not found, so that inlined calls have their caller's name.
    function_data: Option<usize>,
}

impl Table {
    pub fn read(layout: &Layout) -> Option<Self> {
        let mut image = Vec::new();
        for segment in layout.data.clone()?.into_iter().map_while(Result::ok) {
            let DataKind::Active { offset_expr, .. } = segment.kind else { continue };
            let Ok(Operator::I32Const { value }) = offset_expr.get_operators_reader().read() else {
                continue;
            };
            let start = value.cast_unsigned() as usize;
            let end = start + segment.data.len();
            if end <= MAX_IMAGE_BYTES {
                image.resize(image.len().max(end), 0);
                image[start..end].copy_from_slice(segment.data);
            }
        }
        Self::within(image)
    }

    fn within(mut image: Vec<u8>) -> Option<Self> {
        // Segments leave out zeros, also those that end the last.
        image.extend([0; 64]);
        let header = 8 * image.as_chunks::<8>().0.iter().position(|word| *word == HEADER_START)?;
        let mut table = Self { image, header, function_data: None };
        // `moduledata` starts with the addresses of the header and of the names.
        let start = [header, table.part(header::NAMES)?].map(|it| (it as u64).to_le_bytes());
        let module = table.image.as_chunks::<8>().0.windows(2).position(|words| words == start);
        table.function_data = module.and_then(|word| table.field(8 * word, 2 * FUNCTION_DATA_WORD));
        Some(table)
    }

    /// The inlined calls at an instruction, the innermost first, and then its function.
    pub fn frames(&self, at: &Instruction) -> Option<Vec<Frame>> {
        let number = FIRST_FUNCTION + at.function;
        let record = self.function(number)?;
        let name = self.name(self.field(record, function::NAME)?)?;
        // Every loop goes by way of its function's start, so only a call has a line of its own.
        let Some(mut step) = step_of_call(at, number) else {
            let first_line = self.field(record, function::FIRST_LINE)?;
            return Some(vec![Frame::new(&name, self.file(record, 0)?, first_line as u32)]);
        };
        let mut frames = Vec::new();
        while frames.len() < MAX_FRAMES {
            let file = self.file(record, step)?;
            let line = self.value_at(self.field(record, function::LINES)?, step)? as u32;
            let Some(call) = self.inlined_call(record, step) else {
                frames.push(Frame::new(&name, file, line));
                break;
            };
            frames.push(Frame::new(&self.name(self.field(call, 1)?)?, file, line));
            step = self.field(call, 2)?;
        }
        Some(frames)
    }

    /// The address of a function's record. The list has pairs of a number and an offset.
    fn function(&self, number: usize) -> Option<usize> {
        let list = self.part(header::FUNCTIONS)?;
        let count = self.field(self.header, 2 * header::FUNCTION_COUNT)?;
        let pairs = self.image.get(list..)?.as_chunks::<8>().0.get(..count)?;
        let key = |pair: &[u8; 8]| u64::from_le_bytes(*pair) as u32 as usize;
        let index = pairs.binary_search_by_key(&number, key).ok()?;
        Some(list + self.field(list, 2 * index + 1)?)
    }

    /// The address of an `inlinedCall`: flags, a name, and the step at which it is made.
    fn inlined_call(&self, record: usize, step: usize) -> Option<usize> {
        let tables = self.field(record, function::STEP_TABLE_COUNT)?;
        let data = self.field(record, function::FLAGS)? >> 24;
        if tables <= INLINED_CALL_TABLE || data <= INLINED_CALLS_DATUM {
            return None;
        }
        let table = self.field(record, function::STEP_TABLES + INLINED_CALL_TABLE)?;
        let calls = self.field(record, function::STEP_TABLES + tables + INLINED_CALLS_DATUM)?;
        Some(self.function_data? + calls + INLINED_CALL_BYTES * self.value_at(table, step)?)
    }

    fn file(&self, record: usize, step: usize) -> Option<&str> {
        let in_unit = self.value_at(self.field(record, function::FILES)?, step)?;
        let unit = self.field(record, function::UNIT)?;
        let offset = self.field(self.part(header::UNITS)?, unit + in_unit)?;
        self.string(self.part(header::FILES)? + offset)
    }

    /// As in Go's own stacks, a generic function has `[...]` for its type arguments.
    fn name(&self, offset: usize) -> Option<String> {
        let name = self.string(self.part(header::NAMES)? + offset)?;
        let Some((before, rest)) = name.split_once('[') else { return Some(name.to_owned()) };
        let after = rest.rsplit_once(']').map_or("", |(_, after)| after);
        Some(format!("{before}[...]{after}"))
    }

    /// A step table has pairs of a signed change in the value and the number of steps that it holds
    /// for. None stands for a negative value too.
    fn value_at(&self, table: usize, step: usize) -> Option<usize> {
        if table == 0 {
            return None;
        }
        let mut reader = BinaryReader::new(self.image.get(self.part(header::STEPS)? + table..)?, 0);
        let mut value: i32 = -1;
        let mut end = 0;
        while end <= step {
            let is_first = reader.current_position() == 0;
            let change = reader.read_var_u32().ok().filter(|change| *change != 0 || is_first)?;
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end += reader.read_var_u32().ok()? as usize;
        }
        value.try_into().ok()
    }

    fn part(&self, word: usize) -> Option<usize> {
        Some(self.header + self.field(self.header, 2 * word)?)
    }

    /// One of the 4-byte fields at an address. A word has two, and no address needs the second.
    fn field(&self, address: usize, index: usize) -> Option<usize> {
        let bytes = self.image.get(address + 4 * index..)?.first_chunk()?;
        Some(u32::from_le_bytes(*bytes) as usize)
    }

    fn string(&self, address: usize) -> Option<&str> {
        let rest = self.image.get(address..)?;
        let length = rest.iter().take(MAX_STRING_BYTES).position(|byte| *byte == 0)?;
        str::from_utf8(&rest[..length]).ok()
    }
}

/// The step of the call at this instruction. None if it is no call of Go's.
fn step_of_call(at: &Instruction, number: usize) -> Option<usize> {
    let body = FunctionBody::new(BinaryReader::new(at.body, 0));
    let mut operators = body.get_operators_reader().ok()?;
    let mut return_step = None;
    loop {
        let (operator, offset) = operators.read_with_offset().ok()?;
        let is_call = matches!(operator, Operator::Call { .. } | Operator::CallIndirect { .. });
        if offset >= at.offset_in_body {
            return return_step.filter(|_| is_call).and_then(|step: usize| step.checked_sub(1));
        }
        if let Operator::I64Const { value } = operator
            && value >> 16 == number as i64
        {
            return_step = Some(value as u16 as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table with `main.f`, whose steps 0 and 1 are at line 7 of `f.go`. Step 2 is at line 20, in a
    /// closure of the generic `main.g`, which step 1 inlines.
    fn image() -> Vec<u8> {
        let mut image = vec![0; 800];
        let mut put = |address: usize, bytes: &[u8]| {
            image[address..address + bytes.len()].copy_from_slice(bytes);
        };
        let fields = |all: &[u32]| Vec::from_iter(all.iter().flat_map(|it| it.to_le_bytes()));
        put(8, &HEADER_START);
        put(16, &fields(&[1, 0, 1, 0, 0, 0, 92, 0, 116, 0, 122, 0, 132, 0, 192, 0]));
        put(100, b"main.f\0main.g[[]int].1\0");
        put(130, b"f.go\0");
        put(141, &[2, 3, 0, 16, 2, 26, 1, 0, 0, 2, 2, 1, 0]);
        put(200, &fields(&[0x1000, 8]));
        put(208, &fields(&[0x1000, 0, 0, 0, 0, 1, 4, 3, 0, 5, 4 << 24, 0, 0, 9, 0, 0, 0, 0]));
        put(300, &fields(&[0, 7, 1, 19]));
        put(400, &fields(&[8, 0, 100, 0]));
        put(400 + 8 * FUNCTION_DATA_WORD, &fields(&[300]));
        image
    }

    fn frames(image: Vec<u8>, return_step: u8, offset_in_body: usize) -> Option<Vec<String>> {
        // No locals, `i64.const`, `call 0` and `end`.
        let body = [0, 0x42, 0x80 | return_step, 0x80, 0x80, 0x80, 0x01, 0x10, 0, 0x0b];
        let at = Instruction { function: 0, body: &body, offset_in_body, offset_in_section: 0 };
        Some(Table::within(image)?.frames(&at)?.iter().map(Frame::to_string).collect())
    }

    #[test]
    fn a_call_has_its_line_and_anything_else_has_its_functions() {
        assert_eq!(frames(image(), 1, 7).unwrap(), ["at main.f (f.go:7)"]);
        assert_eq!(
            frames(image(), 3, 7).unwrap(),
            ["at main.g[...].1 (f.go:20)", "at main.f (f.go:7)"]
        );
        assert_eq!(frames(image(), 3, 1).unwrap(), ["at main.f (f.go:5)"]);
    }

    #[test]
    fn a_damaged_table_gives_a_bounded_stack_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut image = image();
            for _ in 0..random.usize(1..8) {
                image[random.usize(..320)] = random.choice([0, 1, 2, 0x7f, 0x80, 0xff]).unwrap();
            }
            let frames = frames(image, random.u8(..5), random.usize(..12));
            assert!(frames.is_none_or(|frames| frames.len() <= MAX_FRAMES));
        }
    }
}
