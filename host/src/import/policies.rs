//! `Policies` gathers the Policy documents of an import, each of which has been tried out.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tollgate_api::config::{API_VERSION, Capabilities, LookupKind, Mode};
use tollgate_api::{document, json};
use tollgate_engine::load::{Load, Loader};
use tollgate_engine::source::{Definition, ModuleRef};
use tollgate_foreign::Translated;
use tollgate_kinds::Finding;
use tollgate_sandbox::lookup::Rights;

use super::origin::Origin;
use super::output::Imported;

pub struct Policies {
    loader: Loader,
    load: Load,
    /// Whether a finding keeps a document from being written.
    is_strict: bool,
    /// No Policy gets a stronger one.
    strongest: Mode,
    /// By file name.
    pub files: BTreeMap<String, Imported>,
}

impl Policies {
    pub fn new(loader: Loader, is_strict: bool, strongest: Mode) -> Self {
        Self { loader, load: Load::default(), is_strict, strongest, files: BTreeMap::new() }
    }

    /// Adds all that one document becomes, or none of it.
    pub async fn add(&mut self, mut policies: Vec<Translated>, origin: &Origin) -> Result<()> {
        let mut findings = Vec::new();
        for policy in &mut policies {
            if self.files.contains_key(&file_name(policy)) {
                bail!("another policy has its name");
            }
            let own: Option<Mode> = json::typed(&policy.spec["mode"])?;
            // The modes are ordered from the strongest to the weakest.
            if own.unwrap_or_default() < self.strongest {
                policy.spec["mode"] = json!(self.strongest);
            }
            findings.extend(self.try_out(policy).await?);
        }
        if let Some(first) = findings.first().filter(|_| self.is_strict) {
            bail!("--strict refuses its finding: {}", first.headline());
        }
        for policy in &policies {
            let document = json!({
                "apiVersion": API_VERSION,
                "kind": "Policy",
                "metadata": {"name": policy.name},
                "spec": policy.spec,
            });
            let imported = Imported { origin: origin.clone(), yaml: document::to_yaml(&document)? };
            self.files.insert(file_name(policy), imported);
        }
        Ok(())
    }

    /// Loads the policy, writes into it what it was granted, and shows and returns its findings. A
    /// module that would have to be fetched is not, so only its rules are checked.
    async fn try_out(&mut self, policy: &mut Translated) -> Result<Vec<Finding>> {
        let definition = Definition::translated(policy.clone())?;
        if matches!(definition.module, ModuleRef::Standard(_)) {
            let loaded = self.loader.policy(&definition, &mut self.load).await?;
            if let Some(grants) = loaded.grants() {
                write_down(grants.rights(), &mut policy.spec);
            }
            return Ok(loaded.assessment().findings.clone());
        }
        // Only the module can tell that a policy is raw, and so needs no rules.
        if policy.must_be_raw && matches!(definition.module, ModuleRef::File(_)) {
            self.loader.policy(&definition, &mut self.load).await?;
        } else {
            definition.check_rules(false)?;
        }
        let mut findings = definition.findings;
        if findings.is_empty() {
            let report =
                self.loader.models().current().check_rules(&definition.document.spec.rules);
            findings.extend(report.findings.into_iter().map(|it| it.below("spec")));
        }
        for finding in &findings {
            tracing::warn!("policy {} has a finding: {finding}", policy.name);
        }
        Ok(findings)
    }
}

fn file_name(policy: &Translated) -> String {
    format!("{}.yaml", policy.name)
}

/// Makes a standard interpreter's grants visible to whoever reads the file or writes the server's role.
fn write_down(rights: &Rights, spec: &mut Value) {
    let is_implied = |kind: &LookupKind| rights.namespace && *kind == LookupKind::namespaces();
    let lookups: Vec<_> = rights.lookups.iter().filter(|kind| !is_implied(kind)).collect();
    if !lookups.is_empty() {
        spec["lookups"] = json!(lookups);
    }
    if rights.capabilities != Capabilities::default() {
        spec["capabilities"] = json!(rights.capabilities);
    }
}
