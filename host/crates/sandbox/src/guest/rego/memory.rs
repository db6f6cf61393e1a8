//! OPA's modules import their memory, which would miss the pool and copy-on-write.

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{ImportSection, MemorySection, Module, RawSection};
use wasmparser::{Parser, Payload, TypeRef};

use crate::guest::ModuleError;

/// Heap enough for a usual request, since each growth is a system call.
const HEAP_PAGES: u64 = 6;

/// The same module with a memory of its own. As that is its only one, no index changes.
pub fn defined(wasm: &[u8]) -> Result<Vec<u8>, ModuleError> {
    let (mut module, mut memories) = (Module::new(), MemorySection::new());
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        if let Payload::ImportSection(section) = payload {
            let mut imports = ImportSection::new();
            for import in section.into_imports() {
                let import = import?;
                if let TypeRef::Memory(mut memory) = import.ty {
                    memory.initial = memory.initial.saturating_add(HEAP_PAGES);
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
        // One of these comes next after the place of the memory section.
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
