//! A new policy in Rust.

use super::{Kind, Scaffold, Sdk, template};

const SDK: Sdk = Sdk {
    files: include!(concat!(env!("OUT_DIR"), "/rust_sdk.rs")),
    manifest: "guest-sdk/Cargo.toml",
};

pub fn scaffold(kind: Kind) -> Scaffold {
    let mut files = vec![
        ("Cargo.toml", include_str!("../../templates/rust/Cargo.toml.in")),
        ("README.md", include_str!("../../templates/rust/README.md")),
        (".gitignore", include_str!("../../templates/rust/gitignore")),
        ("src/lib.rs", template!(kind, "lib.rs")),
    ];
    files.extend(kind.documents());
    Scaffold { files, sdk: Some(SDK), build: &["tollgate build"] }
}
