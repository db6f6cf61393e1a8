//! Joins the data of a snapshot into a few segments.
//!
//! Go's linker writes tens of thousands, and Wizer keeps each as an empty passive one. wasmtime
//! visits all of those for every instance, which would cost more than the policy does.

use anyhow::{Result, bail};
use wasm_encoder::{ConstExpr, DataSection, Module, RawSection};
use wasmparser::{DataKind, DataSectionReader, Operator, Parser, Payload};

/// A shorter run of zeros is written out, and does not end a segment.
const GAP_BYTES: usize = 4096;

/// The module's code must not name a segment, and Go's never does.
pub fn join(wasm: &[u8]) -> Result<Vec<u8>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::DataSection(segments) => _ = module.section(&joined(segments)?),
            Payload::DataCountSection { .. } => {}
            other => {
                if let Some((id, range)) = other.as_section() {
                    module.section(&RawSection { id, data: &wasm[range] });
                }
            }
        }
    }
    Ok(module.finish())
}

fn joined(segments: DataSectionReader) -> Result<DataSection> {
    let mut runs: Vec<(u32, Vec<u8>)> = Vec::new();
    for segment in segments {
        let segment = segment?;
        let DataKind::Active { offset_expr, .. } = segment.kind else { continue };
        let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
            bail!("a data segment has no fixed address");
        };
        let address = value.cast_unsigned();
        if let Some((start, bytes)) = runs.last_mut()
            && let Some(offset) = address.checked_sub(*start).map(|offset| offset as usize)
            && (bytes.len()..bytes.len() + GAP_BYTES).contains(&offset)
        {
            bytes.resize(offset, 0);
            bytes.extend_from_slice(segment.data);
        } else {
            runs.push((address, segment.data.to_vec()));
        }
    }
    let mut section = DataSection::new();
    for (address, bytes) in runs {
        section.active(0, &ConstExpr::i32_const(address.cast_signed()), bytes);
    }
    Ok(section)
}
