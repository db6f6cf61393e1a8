//! A new policy in CEL, which is only documents.

use anyhow::{Result, bail};

use super::{Kind, Scaffold, template};

pub fn scaffold(kind: Kind) -> Result<Scaffold> {
    let policy = match kind {
        Kind::Validator => include_str!("../../templates/validator/cel.yaml"),
        Kind::Mutator => include_str!("../../templates/mutator/cel.yaml"),
        Kind::Converter => bail!("CEL cannot convert; use --language rust, go or typescript"),
    };
    let files = vec![("policy.yaml", policy), ("tests.yaml", template!(kind, "tests.yaml"))];
    Ok(Scaffold { files, sdk: None, build: &[] })
}
