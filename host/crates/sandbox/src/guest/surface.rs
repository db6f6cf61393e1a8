//! This module lists a WebAssembly binary's imports and exports without compiling it.

use wasmparser::{Parser, Payload};

use super::ModuleError;

/// A component's interfaces, or a core module's items. A core import is written `module.name`.
#[derive(Default)]
pub struct Surface {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

impl Surface {
    pub fn of(wasm: &[u8]) -> Result<Self, ModuleError> {
        let mut surface = Self::default();
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::ComponentImportSection(section) => {
                    for import in section {
                        surface.imports.push(import?.name.name.to_owned());
                    }
                }
                Payload::ComponentExportSection(section) => {
                    for export in section {
                        surface.exports.push(export?.name.name.to_owned());
                    }
                }
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        surface.imports.push(format!("{}.{}", import.module, import.name));
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        surface.exports.push(export?.name.to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(surface)
    }
}
