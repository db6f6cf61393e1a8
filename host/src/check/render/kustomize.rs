//! This module renders a kustomization, and asks kustomize which file each object comes from.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use anyhow::Result;
use serde_json::{Value, json};
use tollgate_api::document::{self, Document};
use tollgate_api::json;

const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const ORIGIN: &str = "config.kubernetes.io/origin";

/// The kustomization of a directory. Flux has resources of that kind, and often in a file of that name.
pub fn file_in(directory: &Path) -> Option<PathBuf> {
    let file = FILES.iter().map(|name| directory.join(name)).find(|file| file.is_file())?;
    let stated = read(&file);
    let api_version = stated["apiVersion"].as_str();
    api_version.is_none_or(|it| it.starts_with("kustomize.config.k8s.io/")).then_some(file)
}

/// Null if it cannot be read, which kustomize will report.
fn read(file: &Path) -> Value {
    let documents = document::values(super::source(file).as_bytes()).unwrap_or_default();
    documents.into_iter().next().map(|(_, value)| value).unwrap_or_default()
}

pub fn is_component(directory: &Path) -> bool {
    file_in(directory).is_some_and(|file| read(&file)["kind"] == "Component")
}

/// The canonical paths of what the kustomizations among these paths build on.
pub fn parts_of(paths: &[PathBuf]) -> HashSet<PathBuf> {
    let mut builds_on = HashMap::new();
    for directory in paths {
        let Some((file, own)) = file_in(directory).zip(directory.canonicalize().ok()) else {
            continue;
        };
        let stated = read(&file);
        let lists = ["resources", "bases"].into_iter().filter_map(|list| stated[list].as_array());
        let parts = lists.flatten().filter_map(|it| own.join(it.as_str()?).canonicalize().ok());
        let parts: Vec<_> = parts.collect();
        builds_on.insert(own, parts);
    }
    // Only what a top reaches is a part. A cycle has no top, so kustomize gets it and reports it.
    let used: HashSet<_> = builds_on.values().flatten().collect();
    let mut pending: Vec<_> = builds_on.keys().filter(|it| !used.contains(it)).collect();
    let mut parts = HashSet::new();
    while let Some(whole) = pending.pop() {
        let own = builds_on.get(whole).into_iter().flatten();
        pending.extend(own.filter(|part| parts.insert(part.to_path_buf())));
    }
    parts
}

pub fn render(directory: &Path, arguments: &[OsString]) -> Result<Vec<(Arc<str>, Document)>> {
    let output = kustomize(directory, arguments)?;
    output.pass_on_messages("kubectl");
    let documents = super::objects(&output.printed, "kubectl kustomize")?;
    let origins = origins(directory, arguments).unwrap_or_else(|error| {
        tracing::warn!("cannot tell which files {} is made from: {error:#}", directory.display());
        HashMap::new()
    });
    let own_file = file_in(directory).unwrap_or_else(|| directory.to_owned());
    let mut starts = HashMap::new();
    let place = |mut document: Document| {
        let identity = Identity::of(&document);
        let file = origins.get(&identity).unwrap_or(&own_file);
        let starts = starts.entry(file).or_insert_with(|| starts_in(file));
        document.line = identity.line_among(starts).unwrap_or(1);
        (file.to_string_lossy().into(), document)
    };
    Ok(documents.into_iter().map(place).collect())
}

fn kustomize(directory: &Path, arguments: &[OsString]) -> Result<super::Output> {
    let mut kubectl = Command::new("kubectl");
    super::run(kubectl.arg("kustomize").args(arguments).arg(super::argument(directory)))
}

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    kind: String,
    namespace: String,
    name: String,
}

impl Identity {
    fn of(document: &Document) -> Self {
        let metadata = metadata(document);
        let field = |name: &str| metadata[name].as_str().unwrap_or_default().to_owned();
        Self { kind: document.kind.clone(), namespace: field("namespace"), name: field("name") }
    }

    /// Kustomize may have put a prefix and a suffix on the name, and changed the namespace.
    fn line_among(&self, starts: &[(Self, usize)]) -> Option<usize> {
        let alike = starts.iter().rev().filter(|(written, _)| written.kind == self.kind);
        let likeness = |(written, _): &&(Self, usize)| {
            let shared = if self.name.contains(&written.name) { written.name.len() } else { 0 };
            (shared, written.namespace == self.namespace)
        };
        alike.max_by_key(likeness).map(|(_, line)| *line)
    }
}

fn metadata(document: &Document) -> Value {
    json::member(&document.json, "metadata").and_then(|it| json::tree(it).ok()).unwrap_or_default()
}

/// The objects that a file has or generates, each with its line.
fn starts_in(file: &Path) -> Vec<(Identity, usize)> {
    let text = super::source(file);
    if !FILES.iter().any(|name| file.ends_with(name)) {
        let documents = document::manifests(text.as_bytes()).unwrap_or_default();
        return documents.iter().map(|it| (Identity::of(it), it.line)).collect();
    }
    let Some((start, stated)) = document::values(text.as_bytes()).unwrap_or_default().pop() else {
        return Vec::new();
    };
    let mut starts = Vec::new();
    for (list, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
        for (index, generator) in stated[list].as_array().into_iter().flatten().enumerate() {
            let name = generator["name"].as_str().unwrap_or_default().to_owned();
            let line = document::line_of(text.as_bytes(), start, &[list.into(), index.to_string()]);
            starts.push((Identity { kind: kind.into(), namespace: String::new(), name }, line));
        }
    }
    starts
}

/// The local file of each object. Kustomize tells that only in an annotation, which a kustomization
/// must ask for. So it runs again, on one that wraps the user's, and policies never see that run.
fn origins(directory: &Path, arguments: &[OsString]) -> Result<HashMap<Identity, PathBuf>> {
    let temporary = tempfile::tempdir()?;
    let wrapper = temporary.path().canonicalize()?;
    // Kustomize refuses an absolute path.
    let wrapped = pathdiff::diff_paths(directory.canonicalize()?, &wrapper).unwrap_or_default();
    let wrapping = json!({"resources": [wrapped.to_str()], "buildMetadata": ["originAnnotations"]});
    fs::write(wrapper.join(FILES[0]), wrapping.to_string())?;
    let output = kustomize(&wrapper, arguments)?;
    let current = env::current_dir()?.canonicalize()?;
    let origin = |document: &Document| {
        let metadata = metadata(document);
        let annotation = metadata["annotations"][ORIGIN].as_str()?;
        let (_, origin) = document::values(annotation.as_bytes()).ok()?.pop()?;
        let path = origin["path"].as_str().or(origin["configuredIn"].as_str());
        let file = wrapper.join(path.filter(|_| origin["repo"].is_null())?).canonicalize().ok()?;
        let shown = pathdiff::diff_paths(&file, &current).filter(|_| directory.is_relative());
        Some((Identity::of(document), shown.unwrap_or(file)))
    };
    Ok(super::objects(&output.printed, "kubectl kustomize")?.iter().filter_map(origin).collect())
}
