//! A new policy in Go.

use super::{Kind, Scaffold, Sdk, template};

const SDK: Sdk = Sdk {
    files: include!(concat!(env!("OUT_DIR"), "/go_sdk.rs")),
    manifest: "guest-sdk/go/go.mod",
};

pub fn scaffold(kind: Kind) -> Scaffold {
    let mut files = vec![
        ("go.mod", include_str!("../../templates/go/go.mod.in")),
        ("README.md", include_str!("../../templates/go/README.md")),
        (".gitignore", include_str!("../../templates/go/gitignore")),
        ("main.go", template!(kind, "main.go")),
        ("main_test.go", template!(kind, "main_test.go")),
    ];
    files.extend(kind.documents());
    Scaffold { files, sdk: Some(SDK), build: &["tollgate build"] }
}
