//! This module rewrites an OPA module to define its memory instead of importing it. An imported
//! memory would get neither the instance pool nor copy-on-write.

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{ImportSection, MemorySection, Module, RawSection};
use wasmparser::{Parser, Payload, TypeRef};

use crate::guest::ModuleError;

/// Heap enough for a usual request, since each growth is a system call.
const HEAP_PAGES: u64 = 6;
const PAGE_BYTES: u64 = 1 << 16;
/// The memory never grows to this address, so a read from here on always traps.
pub const NOWHERE: u32 = 0xffff_0000;

/// Returns the module with its memory defined. A module has only one memory, so no index changes.
pub fn with_own_memory(wasm: &[u8]) -> Result<Vec<u8>, ModuleError> {
    let mut module = Module::new();
    let mut memories = MemorySection::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        if let Payload::ImportSection(section) = payload {
            let mut imports = ImportSection::new();
            for import in section.into_imports() {
                let import = import?;
                if let TypeRef::Memory(mut memory) = import.ty {
                    memory.initial = memory.initial.saturating_add(HEAP_PAGES);
                    let most = u64::from(NOWHERE) / PAGE_BYTES;
                    memory.maximum = Some(memory.maximum.map_or(most, |own| own.min(most)));
                    memories.memory(memory.into());
                } else {
                    let entity = RoundtripReencoder.entity_type(import.ty);
                    let entity = entity.map_err(|error| ModuleError::Compile(error.into()))?;
                    imports.import(import.module, import.name, entity);
                }
            }
            module.section(&imports);
            continue;
        }
        // The memory section must come just before the global section, or else the export section.
        if matches!(payload, Payload::GlobalSection(_) | Payload::ExportSection(_))
            && !memories.is_empty()
        {
            module.section(&std::mem::take(&mut memories));
        }
        if let Some((id, range)) = payload.as_section()
            && let Some(data) = wasm.get(range)
        {
            module.section(&RawSection { id, data });
        }
    }
    Ok(module.finish())
}
