//! Assembles the module that stands in for WASI 0.1 while a Go policy serves.

use wasmtime::{FuncType, Module};

pub const WASI: &str = "wasi_snapshot_preview1";
/// WASI's EBADF, the answer to every call about a file or a socket.
pub const BAD_DESCRIPTOR: i32 = 8;

const FUNCTIONS: &str = include_str!("adapter.wat");

/// The name and type of each function of WASI that the module imports.
pub fn imports(module: &Module) -> Vec<(String, FuncType)> {
    let wasi = module.imports().filter(|import| import.module() == WASI);
    let functions = wasi.filter_map(|it| Some((it.name().to_owned(), it.ty().func()?.clone())));
    let mut functions: Vec<_> = functions.collect();
    // Go imports a function once for each package that declares it.
    functions.sort_by(|a, b| a.0.cmp(&b.0));
    functions.dedup_by(|a, b| a.0 == b.0);
    functions
}

/// `clock` is the monotonic clock's last reading before the snapshot.
pub fn assemble(imports: &[(String, FuncType)], clock: u64) -> wat::Result<Vec<u8>> {
    let mut text = FUNCTIONS.replace("SNAPSHOT_NANOSECONDS", &clock.to_string());
    for (name, signature) in imports {
        let export = format!("(export {name:?})");
        if !FUNCTIONS.contains(&export) {
            let parameters: String = signature.params().map(|it| format!(" {it}")).collect();
            text += &format!(
                "(func {export} (param{parameters}) (result i32) (i32.const {BAD_DESCRIPTOR}))"
            );
        }
    }
    wat::parse_str(format!("(module {text})"))
}
