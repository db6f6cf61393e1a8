//! This module builds the artifacts that `tollgate push` sends. Nothing in them depends on the time
//! or the machine, so the same files give the same digest.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Value, json};
use tollgate_api::digest::Digest;

pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(super) const TITLE: &str = "org.opencontainers.image.title";
pub(super) const WASM: &str = "application/wasm";
pub(super) const BUNDLE_FAMILY: &str = "application/vnd.tollgate.bundle.";
pub(super) const BUNDLE: &str = "application/vnd.tollgate.bundle.v1";
/// A bundle with documents in subdirectories. A release that would miss those refuses the type.
pub(super) const NESTED_BUNDLE: &str = "application/vnd.tollgate.bundle.v2";
const FILE: &str = "application/vnd.tollgate.file.v1";

pub struct Upload {
    pub(super) manifest: Vec<u8>,
    pub(super) blobs: Vec<Bytes>,
}

/// A component's imports and exports.
pub struct World {
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

/// The CNCF Wasm artifact layout. A core module has no world.
pub fn module(name: &str, wasm: Bytes, world: Option<World>) -> Upload {
    let mut config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": if world.is_some() { "wasip2" } else { "wasip1" },
        "layerDigests": [Digest::of(&wasm)],
    });
    if let Some(World { imports, exports }) = world {
        config["component"] = json!({"exports": exports, "imports": imports});
    }
    let config = ("application/vnd.wasm.config.v0+json", tollgate_api::json::bytes(&config).into());
    assemble(None, config, vec![(name, WASM, wasm)])
}

/// One layer for each file, so that versions of a bundle share what they have in common.
/// `is_nested` says that the documents in its subdirectories count.
pub fn bundle(files: &BTreeMap<String, Bytes>, is_nested: bool) -> Upload {
    let layers = files.iter().map(|(name, contents)| {
        (name.as_str(), if contents.starts_with(b"\0asm") { WASM } else { FILE }, contents.clone())
    });
    let artifact_type = if is_nested { NESTED_BUNDLE } else { BUNDLE };
    assemble(
        Some(artifact_type),
        ("application/vnd.oci.empty.v1+json", "{}".into()),
        layers.collect(),
    )
}

fn assemble(
    artifact_type: Option<&str>,
    config: (&str, Bytes),
    layers: Vec<(&str, &str, Bytes)>,
) -> Upload {
    let describe = |media_type: &str, blob: &Bytes| json!({"mediaType": media_type, "digest": Digest::of(blob), "size": blob.len()});
    let titled = layers.iter().map(|(name, media_type, blob)| {
        let mut descriptor = describe(media_type, blob);
        descriptor["annotations"] = json!({TITLE: name});
        descriptor
    });
    let mut manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": describe(config.0, &config.1),
        "layers": titled.collect::<Value>(),
    });
    if let Some(artifact_type) = artifact_type {
        manifest["artifactType"] = artifact_type.into();
    }
    let blobs = layers.into_iter().map(|(_, _, blob)| blob).chain([config.1]).collect();
    Upload { manifest: tollgate_api::json::bytes(&manifest), blobs }
}
