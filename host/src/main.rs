//! This crate is the `tollgate` command: its arguments, its output, and the wiring of the crates.
//!
//! A command decides nothing about policies itself, so `serve` and the offline commands agree.

mod audit;
mod bench;
mod check;
mod compare;
mod compile;
mod crd;
mod guests;
mod hooks;
mod import;
mod input;
mod inspect;
mod junit;
mod logging;
mod manifests;
mod new;
mod options;
mod precompile;
mod reference;
mod registry;
mod replay;
mod rollout;
mod sarif;
mod schema;
mod serve;
mod snapshot;
mod spinner;
mod status;
mod style;
mod teams;
mod test;
mod transfer;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tollgate_api::json::TREE_STACK_BYTES as STACK_BYTES;

/// A Kubernetes admission webhook server whose policies are WebAssembly modules.
#[derive(Parser)]
#[command(name = "tollgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve policies over HTTPS, reloading them when they change
    Serve(Box<serve::Args>),
    /// Run manifests or AdmissionReviews through policies, and write nothing
    Check(check::Args),
    /// Print a cluster's kinds, CRDs and Namespaces, as one file for --context
    Snapshot,
    /// Show what is enforced in a cluster, and what is paused, stale or broken
    Status(status::Args),
    /// Serve a page of what a cluster refuses, and of which policies are safe to enforce
    Ui(ui::Args),
    /// Print the webhook configurations for a set of policies
    Manifests(manifests::Args),
    /// Report what other policies would change about recorded requests
    Replay(replay::Args),
    /// Send the same requests to another webhook server and through policies, and report each difference
    Compare(Box<compare::Args>),
    /// Run validators over what is already in a cluster
    Audit(audit::Args),
    /// Print the CustomResourceDefinitions
    Crd(crd::Args),
    /// Print the JSON Schema of policies and their tests, for editors
    Schema(schema::Args),
    /// Run PolicyTests
    Test(test::Args),
    /// Measure each policy's time and memory, or profile it
    Bench(bench::Args),
    /// Start a policy in CEL, Go, TypeScript or Rust
    New(new::Args),
    /// Build a policy in Go, TypeScript or Rust into a module
    Build(compile::Args),
    /// Show a module's metadata, imports and settings schema
    Inspect(inspect::Args),
    /// Compile modules to native code ahead of time, as for an image
    Precompile(precompile::Args),
    /// Push a module, or a directory as a bundle, to a registry
    Push(transfer::PushArgs),
    /// Fetch a module or a bundle from a registry
    Pull(transfer::PullArgs),
    /// Turn Kubernetes', Kyverno's, Gatekeeper's or Kubewarden's policies into Policy documents
    Import(import::Args),
    #[command(hide = true)]
    Reference,
    #[command(flatten)]
    Hook(hooks::Hook),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// The result of a command that ran to its end, which exits with 0 or 1. An error exits with 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Clean,
    /// Something was denied, failed or differed.
    Adverse,
}

impl Finding {
    fn adverse_if(condition: bool) -> Self {
        if condition { Self::Adverse } else { Self::Clean }
    }
}

fn main() -> ExitCode {
    let code = match run(Cli::parse().command) {
        Ok(Finding::Clean) => ExitCode::SUCCESS,
        Ok(Finding::Adverse) => ExitCode::from(1),
        Err(error) => {
            logging::fatal(&error);
            ExitCode::from(2)
        }
    };
    tollgate_server::log::drain();
    code
}

fn run(command: Command) -> Result<Finding> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    if !matches!(command, Command::Serve(_)) {
        logging::for_offline_commands();
    }
    let finding = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Check(args) => check::run(args).await,
            Command::Snapshot => snapshot::run().await,
            Command::Status(args) => status::run(args).await,
            Command::Ui(args) => ui::run(args).await,
            Command::Manifests(args) => manifests::run(args).await,
            Command::Replay(args) => replay::run(args).await,
            Command::Compare(args) => compare::run(*args).await,
            Command::Audit(args) => audit::run(args).await,
            Command::Crd(args) => crd::run(&args),
            Command::Schema(args) => schema::run(&args),
            Command::Test(args) => test::run(args).await,
            Command::Bench(args) => bench::run(args).await,
            Command::New(args) => new::run(args),
            Command::Build(args) => compile::run(args),
            Command::Inspect(args) => inspect::run(args).await,
            Command::Precompile(args) => precompile::run(args),
            Command::Push(args) => transfer::push(args).await,
            Command::Pull(args) => transfer::pull(args).await,
            Command::Import(args) => import::run(args).await,
            Command::Hook(hook) => hooks::run(hook).await,
            Command::Reference => {
                print(|out| reference::write(Cli::command(), out)).map(|()| Finding::Clean)
            }
            Command::Completions { shell } => completions(shell),
        }
    });
    // The process is about to exit. Dropping the runtime would panic threads that use its timers.
    std::mem::forget(runtime);
    finding
}

fn completions(shell: clap_complete::Shell) -> Result<Finding> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tollgate", &mut script);
    print(|out| out.write_all(&script))?;
    Ok(Finding::Clean)
}

/// Writes to standard output. A pipe that its reader has closed, as `head` does, is not an error.
fn print(write: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> Result<()> {
    use std::io::Write;
    let colour = anstream::AutoStream::choice(&std::io::stdout());
    let buffered: Box<dyn Write> = Box::new(std::io::BufWriter::new(std::io::stdout().lock()));
    let mut out = anstream::AutoStream::new(buffered, colour);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
