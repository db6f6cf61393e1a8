//! A clone of an engine's library: a folder for each policy, with the objects that test it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use regex::Regex;
use serde_json::Value;
use tollgate_tests::tools;

use super::text;

/// Documents of these groups are policies, tests or reports.
const NO_OBJECTS: [&str; 5] =
    ["kyverno.io", "gatekeeper.sh", "kustomize", "apiextensions.k8s.io", "wgpolicyk8s.io"];

pub struct Library(PathBuf);

impl Library {
    /// None, with a line that says so, if the variable names no clone.
    pub fn named_by(variable: &str) -> Option<Self> {
        let root = env::var_os(variable);
        if root.is_none() {
            println!("Left out: a library of policies. Set {variable}.");
            tools::note_skipped(variable);
        }
        root.map(|root| Self(root.into()))
    }

    /// The YAML files under a folder. `ORACLE_ONLY` is a regular expression that their paths within
    /// the clone must match.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let only = Regex::new(&env::var("ORACLE_ONLY").unwrap_or_default()).unwrap();
        let mut files = files_under(&self.0.join(folder));
        files.retain(|file| only.is_match(&file.strip_prefix(&self.0).unwrap().to_string_lossy()));
        files
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() && !path.ends_with(".git") {
            files.extend(files_under(&path));
        } else if path.extension().is_some_and(|it| it == "yaml") {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// None from a file that is no YAML, as some templates among the tests are not.
pub fn documents(file: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap_or_default()
}

/// The Kubernetes objects in these files. Of those that differ only in name, the first.
pub fn objects(files: &[PathBuf]) -> Vec<Value> {
    let mut seen = HashSet::new();
    let mut objects: Vec<_> = files.iter().flat_map(|file| documents(file)).collect();
    objects.retain(|object| {
        let api_version = text(object, "/apiVersion");
        let is_object = ["/apiVersion", "/kind", "/metadata/name"]
            .iter()
            .all(|field| !text(object, field).is_empty());
        is_object && !NO_OBJECTS.iter().any(|group| api_version.contains(group)) && {
            let mut nameless = object.clone();
            nameless["metadata"]["name"].take();
            seen.insert(nameless.to_string())
        }
    });
    objects
}

/// `ORACLE_OBJECTS`, the most objects to take from one policy's tests.
pub fn objects_for_each_policy() -> usize {
    env::var("ORACLE_OBJECTS").map_or(usize::MAX, |count| count.parse().unwrap())
}
