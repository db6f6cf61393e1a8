//! This module reads what `check` is given. It renders charts and kustomizations with the user's own
//! `helm` and `kubectl`, and places each object in the file that made it.

mod helm;
mod kustomize;

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tollgate_api::document::{self, Document, MAX_FILE_BYTES};
use tollgate_files::Files;

use crate::input;

const MAX_MESSAGE_BYTES: u64 = 64 << 10;
/// For a template or a kustomization's file, which is read only to find a line.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Charts and kustomizations")]
pub struct RenderOptions {
    /// Values for each chart; repeatable
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value for each chart, as Helm takes it; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<OsString>,
    /// The name of each chart's release [default: release-name]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// Another argument for `helm template`, such as --skip-tests; repeatable
    #[arg(long = "helm-arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    helm_arguments: Vec<OsString>,
    /// Another argument for `kubectl kustomize`, such as --enable-helm; repeatable
    #[arg(long = "kustomize-arg", value_name = "ARGUMENT", allow_hyphen_values = true)]
    kustomize_arguments: Vec<OsString>,
}

#[derive(Default)]
pub struct Manifests {
    /// Each object with the file that made it. Its line is a line of that file.
    pub documents: Vec<(Arc<str>, Document)>,
    /// For each object, the chart or kustomization that was rendered, if the file lies outside it.
    pub rendered_by: Vec<Option<Arc<str>>>,
}

impl RenderOptions {
    pub fn read(&self, paths: &[PathBuf], namespace: &str) -> Result<Manifests> {
        let is_rendered = |it: &Path| helm::is_chart(it) || kustomize::file_in(it).is_some();
        let mut found = input::walk(paths, is_rendered)?;
        // What is only a part of others is checked in those, unless it is named.
        let parts = kustomize::parts_of(&found);
        let is_part = |path: &Path| {
            path.is_dir()
                && (helm::is_library(path)
                    || kustomize::is_component(path)
                    || path.canonicalize().is_ok_and(|it| parts.contains(&it)))
        };
        found.retain(|path| paths.contains(path) || !is_part(path));
        self.check_all_are_used(&found)?;

        let mut manifests = Manifests::default();
        for path in &found {
            let name = path.display().to_string();
            let documents = if helm::is_chart(path) {
                helm::render(path, self, namespace).context(name)?
            } else if path.is_dir() {
                kustomize::render(path, &self.kustomize_arguments).context(name)?
            } else if name == "-" {
                helm::piped(&input::standard_input()?).context(name)?
            } else {
                input::read(std::slice::from_ref(path))?
            };
            manifests.add(path, documents);
        }
        Ok(manifests)
    }

    /// Values that reached no chart would leave the user believing that they were checked.
    fn check_all_are_used(&self, found: &[PathBuf]) -> Result<()> {
        let is_for_helm = !self.values.is_empty()
            || !self.set.is_empty()
            || self.release.is_some()
            || !self.helm_arguments.is_empty();
        ensure!(
            !is_for_helm || found.iter().any(|path| helm::is_chart(path)),
            "--values, --set, --release and --helm-arg are for charts, and no directory given has \
             a Chart.yaml"
        );
        ensure!(
            self.kustomize_arguments.is_empty()
                || found.iter().any(|path| kustomize::file_in(path).is_some()),
            "--kustomize-arg is for kustomizations, and no directory given has a kustomization.yaml"
        );
        Ok(())
    }
}

impl Manifests {
    fn add(&mut self, given: &Path, documents: Vec<(Arc<str>, Document)>) {
        let directory = given.canonicalize().ok().filter(|it| it.is_dir());
        let name: Arc<str> = given.to_string_lossy().into();
        for (file, document) in documents {
            let is_outside = directory.as_ref().is_some_and(|directory| {
                Path::new(&*file).canonicalize().is_ok_and(|it| !it.starts_with(directory))
            });
            self.rendered_by.push(is_outside.then(|| name.clone()));
            self.documents.push((file, document));
        }
    }
}

/// The objects in a program's output.
fn objects(output: &[u8], program: &str) -> Result<Vec<Document>> {
    document::manifests(output).with_context(|| format!("in the output of {program}"))
}

/// The text of a file in which to find a line. Empty if it cannot be read.
fn source(file: &Path) -> String {
    let contents = Files::default().read(file, MAX_SOURCE_BYTES).unwrap_or_default();
    encoding_rs::UTF_8.decode(&contents).0.into_owned()
}

/// A directory as an argument that no program takes for a flag, a repository or a URL.
fn argument(directory: &Path) -> PathBuf {
    Path::new(".").join(directory)
}

struct Output {
    printed: Vec<u8>,
    /// What it wrote to standard error.
    messages: String,
}

impl Output {
    fn pass_on_messages(&self, program: &str) {
        for line in self.messages.lines().filter(|line| !line.trim().is_empty()) {
            tracing::warn!("{program}: {line}");
        }
    }
}

/// Runs a program with no shell. Its messages go to a file, so that it never waits for a reader.
fn run(command: &mut Command) -> Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    let log = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log.reopen()?);
    let mut child = match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("{program} renders it, and is not on PATH; install it, or check its output")
        }
        spawned => spawned.with_context(|| format!("cannot run {program}"))?,
    };
    let mut printed = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(MAX_FILE_BYTES + 1).read_to_end(&mut printed)?;
    }
    let is_whole = printed.len() as u64 <= MAX_FILE_BYTES;
    if !is_whole {
        child.kill()?;
    }
    let status = child.wait()?;
    ensure!(is_whole, "{program} prints more than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let mut messages = Vec::new();
    log.take(MAX_MESSAGE_BYTES).read_to_end(&mut messages)?;
    let messages = String::from_utf8_lossy(&messages).trim().to_owned();
    ensure!(status.success(), "{program} failed ({status}):\n{messages}");
    Ok(Output { printed, messages })
}
