//! A unit is what swaps whole or not at all: one file, or one bare module.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{ModuleRef, SourceError};
use crate::config::{API_VERSION, PolicyDocument, PolicySpec};
use crate::digest::Digest;
use crate::document::{self, Document, DocumentError};
use crate::json;
use crate::watch::Files;

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Unit {
    /// Names it in messages, and from one reload to the next.
    pub origin: String,
    pub digest: Option<Digest>,
    pub definitions: Vec<Definition>,
    /// Each PolicyTest, with the file that holds it.
    pub tests: Vec<(PathBuf, Document)>,
    /// With an error, `definitions` is what could be made out.
    pub error: Option<SourceError>,
}

pub struct Definition {
    pub document: PolicyDocument,
    /// None if the document is invalid.
    pub module: Option<ModuleRef>,
    /// A bare module takes the phase that it exports.
    pub bare: bool,
}

impl Unit {
    pub(super) fn bare(module: &ModuleRef) -> Self {
        let spec = PolicySpec { module: module.to_string(), ..PolicySpec::default() };
        let document = PolicyDocument { name: module.policy_name(), spec };
        let definitions = vec![Definition { document, module: Some(module.clone()), bare: true }];
        Self { origin: module.to_string(), definitions, ..Self::default() }
    }

    pub(super) fn read_all(path: &Path, files: &mut Files) -> Vec<Self> {
        let failed = |error| Self {
            origin: path.display().to_string(),
            error: Some(error),
            ..Self::default()
        };
        let paths = if path.is_dir() { files.list(path) } else { Ok(vec![path.to_owned()]) };
        let paths = match paths {
            Ok(paths) => paths,
            Err(error) => return vec![failed(error.into())],
        };
        let mut units: Vec<_> = paths.iter().map(|path| Self::read(path, files)).collect();
        let fixtures: HashSet<_> = units.iter().flat_map(Self::fixtures).collect();
        units.retain(|unit| !(unit.is_foreign() && fixtures.contains(Path::new(&unit.origin))));
        if units.iter().all(|unit| unit.definitions.is_empty() && unit.error.is_none()) {
            units.push(failed(SourceError::NoPolicy));
        }
        units
    }

    fn read(path: &Path, files: &mut Files) -> Self {
        let mut unit = Self { origin: path.display().to_string(), ..Self::default() };
        if let Err(error) = unit.fill(path, files) {
            unit.error = Some(error);
        }
        unit
    }

    fn fill(&mut self, path: &Path, files: &mut Files) -> Result<(), SourceError> {
        let contents = files.read(path, MAX_FILE_BYTES)?;
        self.digest = Some(Digest::of(&contents));
        let documents = document::parse(&contents)?;
        if documents.is_empty() {
            return Err(SourceError::NoPolicy);
        }
        let added: Vec<_> =
            documents.into_iter().map(|document| self.add(path, document)).collect();
        added.into_iter().collect()
    }

    fn add(&mut self, path: &Path, document: Document) -> Result<(), SourceError> {
        let line = document.line;
        match document.kind.as_str() {
            "PolicyTest" if document.api_version == API_VERSION => {
                self.tests.push((path.to_owned(), document));
                Ok(())
            }
            "Policy" => {
                let value = json::tree(&document.json).map_err(|e| DocumentError::new(line, e))?;
                self.define(&value, path.parent().unwrap_or(path))
                    .map_err(|cause| SourceError::Config { line, cause })
            }
            _ => Err(SourceError::Foreign {
                line,
                api_version: document.api_version,
                kind: document.kind,
            }),
        }
    }

    fn define(
        &mut self,
        value: &Value,
        directory: &Path,
    ) -> Result<(), crate::config::ConfigError> {
        let parsed = PolicyDocument::parse(value);
        let module =
            parsed.as_ref().ok().map(|policy| ModuleRef::parse(&policy.spec.module, directory));
        let document = parsed.as_ref().ok().cloned().or_else(|| PolicyDocument::salvage(value));
        self.definitions.extend(document.map(|document| Definition {
            document,
            module,
            bare: false,
        }));
        parsed.map(drop)
    }

    /// Whether it holds nothing of Tollgate's. Only such a file can be left out as a test's input.
    fn is_foreign(&self) -> bool {
        self.definitions.is_empty() && self.tests.is_empty()
    }

    /// The files that its tests name.
    fn fixtures(&self) -> Vec<PathBuf> {
        let mut named = Vec::new();
        for (path, test) in &self.tests {
            let test: Value = json::tree(&test.json).unwrap_or_default();
            for case in test["spec"]["cases"].as_array().into_iter().flatten() {
                let fields = [
                    &case["object"],
                    &case["oldObject"],
                    &case["review"],
                    &case["expect"]["object"],
                ];
                let context =
                    [&case["context"], &test["spec"]["context"]].into_iter().flat_map(|value| {
                        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
                    });
                let names = fields.into_iter().chain(context).filter_map(Value::as_str);
                named.extend(names.map(|name| path.with_file_name(name)));
            }
        }
        named
    }
}
