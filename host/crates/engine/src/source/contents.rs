//! `Contents` holds the parsed documents of one unit, before any module is loaded. A unit swaps
//! whole or not at all, and is one file, bundle, bare module or Policy resource.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tollgate_api::config::{
    API_VERSION, ConfigError, LookupKind, PolicyDocument, PolicyException, PolicySpec, PolicyTest,
};
use tollgate_api::digest::Digest;
use tollgate_api::document::{self, Document, DocumentError};
use tollgate_api::json;
use tollgate_api::matcher::TeamExemption;
use tollgate_files::Files;
use tollgate_foreign::Input;
use tollgate_kinds::Finding;
use tollgate_oci::Fetched;

use super::place::Place;
use super::{ChartValues, ModuleRef, SourceError, translate};

const MAX_FILE_BYTES: u64 = 16 << 20;
const KINDS: [&str; 4] = ["Policy", "NamespacedPolicy", "PolicyException", "PolicyTest"];

#[derive(Default)]
pub struct Contents {
    /// The unit's name, which appears in messages and identifies it from one reload to the next.
    pub origin: String,
    pub digest: Option<Digest>,
    pub bundle: Option<Fetched>,
    pub definitions: Vec<Definition>,
    pub tests: Vec<TestDocument>,
    pub exemptions: Vec<Arc<TeamExemption>>,
    /// The valid parts of the unit's invalid Policy documents.
    pub salvaged: Vec<PolicyDocument>,
    pub error: Option<SourceError>,
    /// The documents of other kinds, until all files of the source have been read.
    pub others: Vec<Input>,
}

pub struct Definition {
    pub document: PolicyDocument,
    pub module: ModuleRef,
    /// The shadow's module, if the shadow names one.
    pub shadow_module: Option<ModuleRef>,
    /// Whether the SOURCE is a module with no document. The module then decides the phase.
    pub bare: bool,
    /// None unless it was written in a file.
    pub place: Option<Place>,
    /// What its translation found, if it is another engine's document.
    pub findings: Vec<Finding>,
}

impl Definition {
    /// Relative module paths are resolved against `directory`.
    pub fn new(document: PolicyDocument, directory: &Path) -> Self {
        let module = ModuleRef::parse(&document.spec.module, directory);
        let shadow = document.spec.shadow.as_ref().and_then(|shadow| shadow.module.as_ref());
        let shadow_module = shadow.map(|module| ModuleRef::parse(module, directory));
        Self { document, module, shadow_module, bare: false, place: None, findings: Vec::new() }
    }

    /// Whether it stands for another engine's document, which loads as it does there, findings or
    /// none.
    pub fn is_foreign(&self) -> bool {
        let spec = &self.document.spec;
        spec.module == "std:kyverno" || spec.settings["policyName"].is_string()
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
        let definitions = vec![Definition {
            document,
            module: module.clone(),
            shadow_module: None,
            bare: true,
            place: None,
            findings: Vec::new(),
        }];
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
        translate::others(&mut units, None);
        let is_empty = |unit: &Self| unit.definitions.is_empty() && unit.exemptions.is_empty();
        if units.iter().all(|unit| is_empty(unit) && unit.error.is_none()) {
            units.push(failed(SourceError::NoPolicy));
        }
        units
    }

    pub(super) fn of_text(name: &str, text: &str) -> Vec<Self> {
        let path = Path::new(name);
        let mut units = vec![Self::filled(path, |unit| unit.fill(path, text.to_owned().into()))];
        translate::others(&mut units, None);
        units
    }

    /// The policies of one of gator's or Kyverno's tests. `inventory` is the kinds that it supplies.
    pub fn of_foreign_test(
        paths: &[PathBuf],
        inventory: Vec<LookupKind>,
        files: &mut Files,
    ) -> Vec<Self> {
        let mut units: Vec<_> = paths.iter().map(|path| Self::read(path, files)).collect();
        translate::others(&mut units, Some(inventory));
        units
    }

    pub(super) fn read_values(path: &Path, files: &mut Files) -> Self {
        Self::filled(path, |unit| {
            let file = Bytes::from(files.read(path, MAX_FILE_BYTES)?);
            let values = ChartValues::parse(&file).ok_or(SourceError::NoPolicy)??;
            values.documents().try_for_each(|(spec, document)| {
                unit.add(path, &document, Place { file: file.clone(), line: values.line, spec })
            })
        })
    }

    fn read(path: &Path, files: &mut Files) -> Self {
        Self::filled(path, |unit| unit.fill(path, files.read(path, MAX_FILE_BYTES)?.into()))
    }

    fn filled(path: &Path, fill: impl FnOnce(&mut Self) -> Result<(), SourceError>) -> Self {
        let mut unit = Self { origin: path.display().to_string(), ..Self::default() };
        unit.error = fill(&mut unit).err();
        unit
    }

    fn fill(&mut self, path: &Path, file: Bytes) -> Result<(), SourceError> {
        self.digest = Some(Digest::of(&file));
        let documents = match document::parse(&file) {
            // Kubewarden's `policies.yml` has no kind.
            Err(_)
                if let Some(entries) =
                    Input::read(&file).ok().filter(|all| all.iter().all(Input::is_an_entry)) =>
            {
                self.others = entries;
                return Ok(());
            }
            documents => documents?,
        };
        if documents.is_empty() {
            return Err(SourceError::NoPolicy);
        }
        let is_ours = |it: &Document| it.api_version == API_VERSION && KINDS.contains(&&*it.kind);
        let (ours, others): (Vec<_>, Vec<_>) = documents.into_iter().partition(is_ours);
        let input =
            |it: Document| Input { line: it.line, value: json::tree(&it.json).unwrap_or_default() };
        self.others = others.into_iter().map(input).collect();
        let add = |Document { json, line, .. }| {
            let value = json::tree(&json).map_err(|error| DocumentError::new(line, error))?;
            self.add(path, &value, Place { file: file.clone(), line, spec: vec!["spec".into()] })
        };
        // Every document is read even after an error, so that each policy is at least salvaged.
        let added: Vec<_> = ours.into_iter().map(add).collect();
        added.into_iter().collect()
    }

    fn add(&mut self, path: &Path, value: &Value, place: Place) -> Result<(), SourceError> {
        let added = match value["kind"].as_str() {
            Some("PolicyTest") => PolicyTest::parse(value).map(|test| {
                self.tests.push(TestDocument { file: path.to_owned(), line: place.line, test });
            }),
            Some("PolicyException") => PolicyException::parse(value)
                .map(|exception| self.exemptions.push(TeamExemption::new(&exception).into())),
            _ => self.define(value, path.parent().unwrap_or(path), &place),
        };
        added.map_err(|cause| SourceError::Config { line: place.of_field(&cause), cause })
    }

    fn define(
        &mut self,
        value: &Value,
        directory: &Path,
        place: &Place,
    ) -> Result<(), ConfigError> {
        let document = PolicyDocument::parse(value)
            .inspect_err(|_| self.salvaged.extend(PolicyDocument::salvage(value)))?;
        self.definitions.push(Definition {
            place: Some(place.clone()),
            ..Definition::new(document, directory)
        });
        Ok(())
    }

    /// Whether the file holds no policy and no test. Only such a file is skipped as a test's input.
    fn is_foreign(&self) -> bool {
        self.definitions.is_empty() && self.salvaged.is_empty() && self.tests.is_empty()
    }
}
