//! `tollgate import` writes the Policy documents that `tollgate_foreign` translates.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tollgate_api::config::{API_VERSION, Capabilities, LookupKind};
use tollgate_api::document;
use tollgate_engine::load::{Load, Loader};
use tollgate_engine::source::{Definition, Depth, Directory, ModuleRef, passed_over};
use tollgate_files::Files;
use tollgate_foreign::{Options, Part, Purpose, Translated, Translator};
use tollgate_kinds::Model;
use tollgate_sandbox::lookup::Rights;

use super::options::LoadOptions;
use super::style::{BAD, plain};
use super::{Finding, input};

#[derive(clap::Args)]
pub struct Args {
    /// Admission policies with their bindings, Kubewarden's policies.yml or resources, Gatekeeper's templates, constraints and mutators, or Kyverno's policies and exceptions: files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The directory for the Policy documents
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace files in DIR that differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    load: LoadOptions,
}

struct Import {
    loader: Loader,
    load: Load,
    /// Whether a finding keeps a document from being written.
    is_strict: bool,
    /// Contents by file name.
    files: BTreeMap<String, Vec<u8>>,
    count: usize,
    omissions: Vec<String>,
}

impl Import {
    /// Adds one document's policies. Only Kyverno's rules stand apart, so that some can be left out.
    async fn add(&mut self, part: Part) -> Result<()> {
        let (mut policies, refused) = match part {
            Part::Policies(policies) => (policies, None),
            Part::Partly(policies, refused) => (policies, Some(refused)),
            Part::Used | Part::Unrelated => return Ok(()),
            Part::Unbound => bail!("no binding names it, so it does nothing"),
        };
        let mut findings = Vec::new();
        for policy in &mut policies {
            findings.extend(self.try_out(policy).await?);
        }
        if let Some(first) = findings.first().filter(|_| self.is_strict) {
            bail!("--strict refuses its finding: {}", first.headline());
        }
        for Translated { name, spec, .. } in policies {
            let document = json!({"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": name}, "spec": spec});
            self.files.insert(format!("{name}.yaml"), document::to_yaml(&document)?.into_bytes());
        }
        self.count += 1;
        refused.map_or(Ok(()), |refused| bail!("{refused}. The rest of it is written."))
    }

    /// Loads the policy, writes into it what it was granted, and shows and returns its findings. A
    /// module that would have to be fetched is not, so only its rules are checked.
    async fn try_out(&mut self, policy: &mut Translated) -> Result<Vec<tollgate_kinds::Finding>> {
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

/// Each directory gives the files that it would as a SOURCE.
fn files_of(paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let files_in = |path: PathBuf| match path.is_dir() {
        true => {
            let directory = Directory::read(&path, Depth::Tree, &mut Files::default());
            directory.files().map(PathBuf::from).collect()
        }
        false => vec![path],
    };
    paths.into_iter().flat_map(files_in).collect()
}

pub async fn run(Args { files, output, force, load }: Args) -> Result<Finding> {
    let mut inputs = Vec::new();
    let mut names = Vec::new();
    input::each_file(&files_of(files), |name, contents| {
        inputs.extend(tollgate_foreign::read(contents)?);
        names.resize(inputs.len(), name.clone());
        Ok(())
    })?;
    let options = Options {
        has_capability: tollgate_sandbox::has_capability,
        purpose: Purpose::Import,
        model: Model::default(),
        namespace: None,
        trusted_exceptions: load.trusted_exceptions.clone(),
    };
    let mut translator = Translator::new(&inputs, options);
    let loader = load.loader()?.strict(false).knowing(translator.model().clone());
    let mut import = Import {
        loader,
        load: Load::default(),
        is_strict: load.strict,
        files: BTreeMap::new(),
        count: 0,
        omissions: Vec::new(),
    };
    let mut unrelated = Vec::new();
    for (file, input) in names.iter().zip(&inputs) {
        let part = translator.translate(input);
        if let Ok(Part::Unrelated) = part {
            unrelated.push(input.kind().to_owned());
        }
        let added = match part {
            Ok(part) => import.add(part).await,
            Err(reason) => Err(reason.into()),
        };
        let omission =
            |reason| format!("{file}:{}: {} is not imported: {reason}", input.line, input.title());
        import.omissions.extend(added.err().map(omission));
    }
    if let Some(note) = passed_over(&unrelated) {
        tracing::warn!("{note}");
    }
    let count = import.count;
    let omitted = import.omissions.len();
    ensure!(
        count + omitted > 0,
        "the files hold no Kubewarden policy and no Constraint, nor a Kyverno or an admission policy"
    );

    for (name, contents) in &import.files {
        let path = output.join(name);
        let is_safe = force || !path.exists() || fs::read(&path).is_ok_and(|old| old == *contents);
        ensure!(is_safe, "{} exists and differs; add --force to replace it", path.display());
    }
    for (name, contents) in &import.files {
        let path = output.join(name);
        fs::create_dir_all(&output)
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    for omission in &import.omissions {
        anstream::eprintln!("{BAD}error{BAD:#}: {}", plain(omission));
    }
    super::print(|out| {
        writeln!(out, "{count} imported into {}, {omitted} not imported", output.display())
    })?;
    Ok(Finding::adverse_if(omitted > 0))
}
