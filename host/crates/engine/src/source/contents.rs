//! `Contents` holds the parsed documents of one unit, before any module is loaded. A unit swaps
//! whole or not at all, and is one file, bundle, bare module or Policy resource.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tollgate_api::config::{API_VERSION, ConfigError, PolicyDocument, PolicySpec, PolicyTest};
use tollgate_api::digest::Digest;
use tollgate_api::document::{self, Document, DocumentError};
use tollgate_api::json;
use tollgate_files::Files;
use tollgate_oci::Fetched;

use super::{ModuleRef, SourceError, translate};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Contents {
    /// The unit's name, which appears in messages and identifies it from one reload to the next.
    pub origin: String,
    pub digest: Option<Digest>,
    pub bundle: Option<Fetched>,
    pub definitions: Vec<Definition>,
    pub tests: Vec<TestDocument>,
    /// The valid parts of the unit's invalid Policy documents.
    pub salvaged: Vec<PolicyDocument>,
    pub error: Option<SourceError>,
    /// The documents of other kinds, until all files of the source have been read.
    pub others: Vec<Document>,
}

pub struct Definition {
    pub document: PolicyDocument,
    pub module: ModuleRef,
    /// The shadow's module, if the shadow names one.
    pub shadow_module: Option<ModuleRef>,
    /// Whether the SOURCE is a module with no document. The module then decides the phase.
    pub bare: bool,
}

impl Definition {
    /// Relative module paths are resolved against `directory`.
    pub fn new(document: PolicyDocument, directory: &Path) -> Self {
        let module = ModuleRef::parse(&document.spec.module, directory);
        let shadow = document.spec.shadow.as_ref().and_then(|shadow| shadow.module.as_ref());
        let shadow_module = shadow.map(|module| ModuleRef::parse(module, directory));
        Self { document, module, shadow_module, bare: false }
    }
}

pub struct TestDocument {
    pub file: PathBuf,
    pub line: usize,
    pub test: PolicyTest,
}

impl Contents {
    pub(super) fn bare(module: &ModuleRef) -> Self {
        let spec = PolicySpec { module: module.to_string(), ..PolicySpec::default() };
        let document = PolicyDocument { name: module.policy_name(), spec };
        let definitions =
            vec![Definition { document, module: module.clone(), shadow_module: None, bare: true }];
        Self { origin: module.to_string(), definitions, ..Self::default() }
    }

    pub fn read_all(path: &Path, files: &mut Files) -> Vec<Self> {
        let failed = |error| Self {
            origin: path.display().to_string(),
            error: Some(error),
            ..Self::default()
        };
        let paths =
            if files.is_directory(path) { files.list(path) } else { Ok(vec![path.to_owned()]) };
        let paths = match paths {
            Ok(paths) => paths,
            Err(error) => return vec![failed(error.into())],
        };
        let mut units: Vec<_> = paths.iter().map(|path| Self::read(path, files)).collect();
        let fixtures: HashSet<_> = units
            .iter()
            .flat_map(|unit| &unit.tests)
            .flat_map(|each| each.test.files(&each.file))
            .collect();
        units.retain(|unit| !(unit.is_foreign() && fixtures.contains(Path::new(&unit.origin))));
        translate::admission_policies(&mut units);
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
        if document.api_version != API_VERSION
            || !matches!(&*document.kind, "Policy" | "PolicyTest")
        {
            self.others.push(document);
            return Ok(());
        }
        let Document { json, line, kind, .. } = document;
        let value = json::tree(&json).map_err(|error| DocumentError::new(line, error))?;
        let added = if kind == "Policy" {
            self.define(&value, path.parent().unwrap_or(path))
        } else {
            PolicyTest::parse(&value)
                .map(|test| self.tests.push(TestDocument { file: path.to_owned(), line, test }))
        };
        added.map_err(|cause| SourceError::Config { line, cause })
    }

    fn define(&mut self, value: &Value, directory: &Path) -> Result<(), ConfigError> {
        let document = PolicyDocument::parse(value)
            .inspect_err(|_| self.salvaged.extend(PolicyDocument::salvage(value)))?;
        self.definitions.push(Definition::new(document, directory));
        Ok(())
    }

    /// Whether the file holds no Tollgate document. Only such a file is skipped as a test's input.
    fn is_foreign(&self) -> bool {
        self.definitions.is_empty() && self.salvaged.is_empty() && self.tests.is_empty()
    }
}
