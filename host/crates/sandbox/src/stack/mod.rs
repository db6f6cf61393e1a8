//! A guest's stack, from the frames that are captured to the functions, files and lines shown.
//!
//! Capturing is cheap, and keeps only positions in the code. `Symbols` turns those into source
//! lines, and does so only for a stack that is about to be shown.

mod dwarf;
mod go;
mod symbols;
mod tidy;

use std::fmt;

use serde::Serialize;
use tollgate_api::review::clip;
use wasmtime::WasmBacktrace;

pub use self::symbols::{Symbols, has_lines};
pub(crate) use self::tidy::tidy;

/// The most frames that a stack shows, and that a guest may report.
pub const MAX_FRAMES: usize = 64;
/// A guest chooses its names, so they are cut here.
const MAX_NAME_BYTES: usize = 400;

/// One call in a guest's source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Frame {
    /// An empty `file` and a `line` of 0 mean that they are not known.
    pub(crate) fn new(function: &str, file: &str, line: u32) -> Self {
        Self {
            function: clip(function, MAX_NAME_BYTES),
            file: (!file.is_empty()).then(|| clip(file, MAX_NAME_BYTES)),
            line: (line > 0).then_some(line),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = &self.function;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "at {function} ({file}:{line})"),
            (Some(file), None) => write!(out, "at {function} ({file})"),
            (None, _) => write!(out, "at {function}"),
        }
    }
}

/// A stack as it was captured, with the innermost frame first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Captured {
    Wasm(Vec<Position>),
    /// The guest's own account, which may quote what it saw.
    Reported(Vec<Frame>),
}

/// Where one WebAssembly frame is. A snapshot of the module has the same positions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    /// The name of the core module, since a component has several.
    module: Option<String>,
    function_index: u32,
    /// The function's name as the linker wrote it. None in a stripped module.
    symbol: Option<String>,
    /// Bytes from the start of the function's body. None if the code has no address map.
    offset: Option<usize>,
}

impl Captured {
    pub fn of(backtrace: &WasmBacktrace) -> Self {
        let position = |frame: &wasmtime::FrameInfo| Position {
            module: frame.module().name().map(shortened),
            function_index: frame.func_index(),
            symbol: frame.func_name().map(shortened),
            offset: frame.func_offset(),
        };
        Self::Wasm(backtrace.frames().iter().map(position).collect())
    }

    /// The same as a sample of a profile. A tick that comes while the host starts an instance, or
    /// copies a request, is seen only as the guest is entered. That time is not the guest's.
    pub fn into_sample(self) -> Self {
        /// Room for a function's declarations, after which its first instruction looks for a tick.
        const ENTRY_BYTES: usize = 16;
        let is_the_hosts = match &self {
            Self::Wasm(positions) => match positions[..] {
                [Position { offset: Some(..ENTRY_BYTES), .. }] => true,
                // Only the glue is running, in a module that has lines.
                [Position { offset: Some(_), .. }, ..] => self.is_nameless(),
                _ => false,
            },
            Self::Reported(_) => false,
        };
        if is_the_hosts { Self::Reported(vec![Frame::new("(host)", "", 0)]) } else { self }
    }

    /// Whether it can tell a reader nothing. So it is with an interpreter, which is stripped.
    pub fn is_nameless(&self) -> bool {
        matches!(self, Self::Wasm(positions) if !positions.iter().any(Position::is_of_the_guest))
    }
}

impl Position {
    /// False without a name, and for the glue that makes a component of a module.
    fn is_of_the_guest(&self) -> bool {
        let is_glue = self.module.as_ref().is_some_and(|name| name.starts_with("wit-component"));
        self.symbol.is_some() && !is_glue
    }
}

/// A mangled name is longer than the one that is shown, and cannot be read once it is cut.
fn shortened(symbol: &str) -> String {
    clip(symbol, 5 * MAX_NAME_BYTES)
}
