//! `tollgate import` writes the Policy documents that `tollgate_foreign` translates.

mod cluster;
mod origin;
mod output;
mod policies;
mod reading;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tollgate_api::config::Mode;
use tollgate_api::json;
use tollgate_engine::source::passed_over;
use tollgate_foreign::{Input, Options, Part, Purpose, Reason, Translator};
use tollgate_kinds::Model;

use self::cluster::Engines;
use self::output::{Leftover, Output, Replace};
use self::policies::Policies;
use self::reading::{Place, Reading};
use super::Finding;
use super::options::LoadOptions;
use super::serve::follow::EngineOptions;
use super::style::{BAD, plain};

#[derive(clap::Args)]
pub struct Args {
    /// Admission policies with their bindings, Kubewarden's policies.yml or resources, Gatekeeper's templates, constraints and mutators, or Kyverno's policies and exceptions: files, directories, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "cluster")]
    files: Vec<PathBuf>,
    /// Read all of those from the cluster, with each engine's own configuration
    #[arg(long, conflicts_with = "files")]
    cluster: bool,
    /// The directory for the Policy documents
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The strongest mode that a Policy gets; one whose document asks for a weaker mode keeps that
    #[arg(long, value_name = "MODE", default_value = "enforce", value_parser = modes())]
    mode: Mode,
    /// Also replace files in DIR that were edited, or that came from elsewhere
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    engines: EngineOptions,
    #[command(flatten)]
    load: LoadOptions,
}

fn modes() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(["enforce", "warn", "audit"])
        .try_map(|word| json::typed::<Mode>(&word.into()))
}

/// What became of the documents.
struct Import {
    policies: Policies,
    engines: Engines,
    is_of_a_cluster: bool,
    /// How many documents became Policies.
    count: usize,
    omissions: Vec<String>,
    /// Whether a document that others depend on is among the omissions, such as an exception.
    lacks_support: bool,
}

impl Import {
    async fn add_all(&mut self, reading: &Reading, translator: &mut Translator<'_>) {
        let mut unrelated = Vec::new();
        for (input, place) in reading.inputs.iter().zip(&reading.places) {
            let part = translator.translate(input);
            if let Ok(Part::Unrelated) = part {
                unrelated.push(input.kind().to_owned());
            }
            let is_support =
                !tollgate_foreign::is_a_policy(input) && !matches!(part, Ok(Part::Unbound));
            if let Err(reason) = self.add(input, place, part).await {
                self.omissions.push(format!("{} is not imported: {reason}", place.title));
                self.lacks_support |= is_support;
            }
        }
        // The only such objects that come from a cluster are the engines' settings.
        if let Some(note) = passed_over(&unrelated).filter(|_| !self.is_of_a_cluster) {
            tracing::warn!("{note}");
        }
        for (guard, origin) in self.engines.guards() {
            if let Err(reason) = self.policies.add(vec![guard.clone()], origin).await {
                self.omissions.push(format!("{} is not written: {reason}", guard.name));
            }
        }
    }

    /// Only Kyverno's rules stand apart, so that some of one document can be left out.
    async fn add(
        &mut self,
        input: &Input,
        place: &Place,
        part: Result<Part, Reason>,
    ) -> Result<()> {
        let (mut policies, refused) = match part {
            Ok(Part::Policies(policies)) => (policies, None),
            Ok(Part::Partly(policies, refused)) => (policies, Some(refused)),
            Ok(Part::Used | Part::Unrelated) => return Ok(()),
            Ok(Part::Unbound) => {
                let why = "no binding names it, so it does nothing";
                (Vec::new(), Some(Reason::NotAdmission(vec![why.into()])))
            }
            Err(refused) => (Vec::new(), Some(refused)),
        };
        let is_written = !policies.is_empty();
        if is_written {
            for policy in &mut policies {
                self.engines.configure(input, policy)?;
            }
            self.policies.add(policies, &place.origin).await?;
            self.count += 1;
        }
        let rest = if is_written { ". The rest of it is written." } else { "" };
        match refused {
            None => Ok(()),
            // The user did not pick a cluster's documents, and no verdict is lost with these. A
            // binding whose policy is missing does nothing there either.
            Some(why @ (Reason::NotAdmission(_) | Reason::Missing(_))) if self.is_of_a_cluster => {
                tracing::warn!("{} is left where it is: {why}{rest}", place.title);
                Ok(())
            }
            Some(why) => Err(anyhow!("{why}{rest}")),
        }
    }
}

pub async fn run(args: Args) -> Result<Finding> {
    let (reading, engines) = match args.cluster {
        true => cluster::read(args.engines.follow()).await?,
        false => (reading::of_files(&args.files)?, Engines::default()),
    };
    let options = Options {
        has_capability: tollgate_sandbox::has_capability,
        purpose: Purpose::Import,
        model: Model::default(),
        namespace: None,
        trusted_exceptions: args.load.trusted_exceptions.clone(),
    };
    let mut translator = Translator::new(&reading.inputs, options);
    let loader = args.load.loader()?.strict(false).knowing(translator.model().clone());
    let mut import = Import {
        policies: Policies::new(loader, args.load.strict, args.mode),
        engines,
        is_of_a_cluster: args.cluster,
        count: 0,
        omissions: Vec::new(),
        lacks_support: false,
    };
    import.add_all(&reading, &mut translator).await;
    for omission in &import.omissions {
        anstream::eprintln!("{BAD}error{BAD:#}: {}", plain(omission));
    }
    let count = import.count;
    let omitted = import.omissions.len();
    ensure!(
        count + omitted > 0 || args.cluster,
        "the files hold no Kubewarden policy and no Constraint, nor a Kyverno or an admission policy"
    );

    let files = &import.policies.files;
    let output = Output { directory: &args.output, extent: &reading.extent, files };
    output.write(match (args.force, import.lacks_support) {
        (true, _) => Replace::Anything,
        // A policy that is written without its exception must not take the place of one that has it.
        (false, true) => Replace::Nothing,
        (false, false) => Replace::Own,
    })?;
    let removed = remove(output.leftovers()?, omitted == 0)?;
    super::print(|out| {
        for path in &removed {
            writeln!(out, "removed {}", plain(&path.to_string_lossy()))?;
        }
        writeln!(out, "{count} imported into {}, {omitted} not imported", args.output.display())
    })?;
    Ok(Finding::adverse_if(omitted > 0))
}

/// Returns those that it removed. After any omission it cannot be said which policies are gone.
fn remove(leftovers: Vec<Leftover>, is_complete: bool) -> Result<Vec<PathBuf>> {
    let mut removed = Vec::new();
    for Leftover { path, is_edited } in leftovers {
        let name = path.display();
        if !is_complete {
            tracing::warn!("{name} was not imported again, and is kept since there were errors");
        } else if is_edited {
            tracing::warn!(
                "the policy of {name} is gone, and the file is kept since it was edited"
            );
        } else {
            fs::remove_file(&path).with_context(|| format!("cannot remove {name}"))?;
            removed.push(path);
        }
    }
    Ok(removed)
}
