//! `tollgate check` runs manifests or AdmissionReviews through policies, with no cluster.

mod report;
mod sarif;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::json;
use tollgate_api::review::{Decision, Operation};
use tollgate_engine::chain::Enforcement;
use tollgate_engine::harness::{self, Circumstances, Subject};

use super::options::PolicyOptions;
use super::{Finding, input};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests or AdmissionReviews: YAML or JSON files, directories, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The form of the output; yaml prints the mutated manifests
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// What is done to each manifest: CREATE, UPDATE (of itself), DELETE or CONNECT
    #[arg(long, default_value = "CREATE", value_parser = operation)]
    operation: Operation,
    /// The namespace of manifests that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The user who makes the requests
    #[arg(long, value_name = "NAME", default_value = "tollgate")]
    user: String,
    /// Objects that are in the cluster, for look-ups, Namespace labels and plurals; repeatable
    #[arg(long, value_name = "FILE")]
    context: Vec<PathBuf>,
    #[command(flatten)]
    policies: PolicyOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Sarif,
}

fn operation(text: &str) -> Result<Operation, serde_json::Error> {
    serde_json::from_value(text.to_uppercase().into())
}

/// One input object, with the decision on it.
struct Checked {
    file: Arc<str>,
    line: usize,
    subject: Subject,
    decision: Decision,
}

pub async fn run(args: Args) -> Result<Finding> {
    let documents = input::read(&args.files)?;
    ensure!(!documents.is_empty(), "there is no object to check in the files given");
    let (lookups, mut cluster) = input::context(&args.context)?;
    let routes = args.policies.load(lookups).await?;

    documents.iter().for_each(|(_, document)| cluster.learn(document));
    let circumstances = Circumstances {
        operation: args.operation,
        namespace: args.namespace,
        user_info: json!({"username": args.user, "groups": ["system:authenticated"]}),
        ..Circumstances::default()
    };
    let mut results = Vec::with_capacity(documents.len());
    for (file, document) in documents {
        let line = document.line;
        let subject = Subject::new(&document, &circumstances, &cluster)
            .with_context(|| format!("{file}: line {line}"))?;
        let decision =
            harness::dispatch(&routes, &cluster, &subject, Enforcement::Configured).await;
        results.push(Checked { file, line, subject, decision });
    }

    match args.output {
        Format::Text => super::print(|out| report::text(&results, true, out))?,
        Format::Json => super::print(|out| report::json(&results, out))?,
        Format::Sarif => super::print(|out| sarif::write(&results, out))?,
        Format::Yaml => super::print(|out| report::yaml(&results, out))?,
    }
    match args.output {
        Format::Text => {}
        Format::Yaml => report::text(&results, false, &mut anstream::stderr())?,
        Format::Json | Format::Sarif => eprintln!("{}", report::summary(&results)),
    }
    Ok(Finding::adverse_if(results.iter().any(|checked| !checked.decision.allowed())))
}
