//! Wraps a core module as a component, for the languages whose compilers know nothing of WIT.

use anyhow::{Context, Result, anyhow};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::{Resolve, SourceMap};

const CONTRACT: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/wit.rs"));
const WASI: &str = include_str!("wasi.wit");

/// All that an SDK may import. The component imports only the functions that its module does.
pub const IMPORTS: &str = "
    import tollgate:policy/authorizer@1.0.0;
    import tollgate:policy/http@1.0.0;
    import tollgate:policy/index@1.0.0;
    import tollgate:policy/kinds@1.0.0;
    import tollgate:policy/log@1.0.0;
    import tollgate:policy/lookup@1.0.0;
    import tollgate:policy/registry@1.0.0;
    import tollgate:policy/stack@1.0.0;
    import tollgate:policy/status@1.0.0;
    import tollgate:policy/violations@1.0.0;
    import wasi:cli/stderr@0.2.0;
    import wasi:clocks/monotonic-clock@0.2.0;
    import wasi:clocks/wall-clock@0.2.0;
    import wasi:random/random@0.2.0;
";

/// `world` is the body of a WIT world, such as [`IMPORTS`] and some exports. `adapter` is a module
/// that stands in for WASI 0.1.
pub fn encode(module: Vec<u8>, world: &str, adapter: Option<&[u8]>) -> Result<Vec<u8>> {
    let encode = || {
        let mut encoder = ComponentEncoder::default()
            .validate(true)
            .module(&with_world(module, "policy", world)?)?;
        if let Some(adapter) = adapter {
            let adapter = with_world(adapter.to_vec(), "adapter", IMPORTS)?;
            encoder = encoder.adapter("wasi_snapshot_preview1", &adapter)?;
        }
        encoder.encode()
    };
    encode().context("cannot make a component")
}

/// Adds the section that tells the encoder what the module's imports and exports mean.
fn with_world(mut module: Vec<u8>, name: &str, world: &str) -> Result<Vec<u8>> {
    let mut sources = SourceMap::new();
    for (file, text) in CONTRACT {
        sources.push_str(file, str::from_utf8(text)?);
    }
    let mut resolve = Resolve::default();
    resolve.push_group(sources.parse().map_err(|(_, error)| anyhow!("{error}"))?)?;
    let text = format!("package tollgate:built;\nworld {name} {{ {world} }}\n{WASI}");
    let package = resolve.push_source("built.wit", &text)?;
    let world = resolve.select_world(&[package], None)?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    Ok(module)
}
