//! A new policy in TypeScript.

use super::{Kind, Scaffold, Sdk, template};

const SDK: Sdk = Sdk {
    files: include!(concat!(env!("OUT_DIR"), "/typescript_sdk.rs")),
    manifest: "guest-sdk/typescript/package.json",
};

pub fn scaffold(kind: Kind) -> Scaffold {
    let mut files = vec![
        ("package.json", include_str!("../../templates/typescript/package.json.in")),
        ("tsconfig.json", include_str!("../../templates/typescript/tsconfig.json.in")),
        ("README.md", include_str!("../../templates/typescript/README.md")),
        (".gitignore", include_str!("../../templates/typescript/gitignore")),
        (".npmrc", include_str!("../../templates/typescript/npmrc")),
        ("src/policy.ts", template!(kind, "policy.ts")),
        ("src/policy.test.ts", template!(kind, "policy.test.ts")),
    ];
    files.extend(kind.documents());
    Scaffold { files, sdk: Some(SDK), build: &["npm install", "tollgate build"] }
}
