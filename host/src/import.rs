//! `tollgate import` writes the Policy documents that `tollgate_foreign` translates.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use tollgate_api::config::API_VERSION;
use tollgate_api::document;
use tollgate_foreign::{Input, Options, Part, Translated, Translator};
use tollgate_sandbox::{Module, Sandbox};

use super::options::StateOptions;
use super::style::{BAD, plain};
use super::{Finding, input};

#[derive(clap::Args)]
pub struct Args {
    /// Admission policies with their bindings, Kubewarden's policies.yml or resources, Gatekeeper's templates, constraints and mutators, or Kyverno's policies and exceptions: files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The directory for the Policy documents and their modules
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace files in DIR that differ
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    state: StateOptions,
}

#[derive(Default)]
struct Import {
    /// Contents by file name.
    files: BTreeMap<String, Vec<u8>>,
    count: usize,
    omissions: Vec<String>,
}

impl Import {
    /// Adds one document's policies. Only Kyverno's rules stand apart, so that some can be left out.
    async fn add(&mut self, part: Part, sandbox: &Arc<Sandbox>) -> Result<()> {
        let (policies, refused) = match part {
            Part::Policies(policies) => (policies, None),
            Part::Partly(policies, refused) => (policies, Some(refused)),
            Part::Used => return Ok(()),
            Part::Unbound => bail!("no binding names it, so it does nothing"),
            Part::Unrelated => {
                bail!("it is not Kubewarden's, Gatekeeper's or Kyverno's, nor an admission policy")
            }
        };
        for wasm in policies.iter().flat_map(|policy| &policy.wasm) {
            Module::try_out(sandbox, wasm)
                .await
                .map_err(|cause| anyhow!("its template cannot run: {cause}"))?;
        }
        for Translated { name, spec, wasm, .. } in policies {
            self.files.extend(spec["module"].as_str().map(str::to_owned).zip(wasm.map(Vec::from)));
            let document = json!({"apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": name}, "spec": spec});
            self.files.insert(format!("{name}.yaml"), document::to_yaml(&document)?.into_bytes());
        }
        self.count += 1;
        refused.map_or(Ok(()), |refused| bail!("{refused}. The rest of it is written."))
    }
}

pub async fn run(Args { files, output, force, state }: Args) -> Result<Finding> {
    let (mut inputs, mut names) = (Vec::new(), Vec::new());
    input::each_file(&files, |name, contents| {
        inputs.extend(Input::read(contents)?);
        names.resize(inputs.len(), name.clone());
        Ok(())
    })?;
    let options = Options {
        has_capability: tollgate_sandbox::has_capability,
        test_inventory: None,
        model: Default::default(),
    };
    let (mut translator, mut import, sandbox) =
        (Translator::new(&inputs, options), Import::default(), state.sandbox()?);
    for (file, input) in names.iter().zip(&inputs) {
        let added = match translator.translate(input) {
            Ok(part) => import.add(part, &sandbox).await,
            Err(reason) => Err(reason.into()),
        };
        let omission =
            |reason| format!("{file}:{}: {} is not imported: {reason}", input.line, input.title());
        import.omissions.extend(added.err().map(omission));
    }
    let (count, omitted) = (import.count, import.omissions.len());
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
