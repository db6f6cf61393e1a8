//! `Contents` holds the parsed documents of one unit, before any module is loaded. A unit swaps
//! whole or not at all, and is one file, bundle, bare module or Policy resource.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use tollgate_api::config::{
    API_VERSION, ConfigError, PolicyDocument, PolicyException, PolicyOverlay, PolicySpec,
    PolicyTest, Reinvocation,
};
use tollgate_api::digest::Digest;
use tollgate_api::document::{self, Document, DocumentError};
use tollgate_api::json;
use tollgate_api::matcher::TeamExemption;
use tollgate_files::Files;
use tollgate_foreign::{Input, OWN_KINDS, Translated, needs_no_kind};
use tollgate_kinds::Finding;
use tollgate_oci::Fetched;
use tollgate_sandbox::Module;

use super::place::Place;
use super::{ChartValues, ModuleRef, SourceError};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Contents {
    /// The unit's name, which appears in messages and identifies it from one reload to the next.
    pub origin: String,
    pub digest: Option<Digest>,
    pub bundle: Option<Fetched>,
    pub definitions: Vec<Definition>,
    pub tests: Vec<TestDocument>,
    pub exemptions: Vec<Arc<TeamExemption>>,
    pub overlays: Vec<Arc<PolicyOverlay>>,
    /// The valid parts of the unit's invalid Policy documents.
    pub salvaged: Vec<PolicyDocument>,
    pub error: Option<SourceError>,
    /// The documents of other kinds, until all sources have been read.
    pub others: Vec<Input>,
    /// Whether it holds what translations read, such as a template or a CRD.
    pub is_used: bool,
    /// The titles of its admission policies that no binding names.
    pub unbound: Vec<String>,
    /// The kinds of its documents that have nothing to do with policies.
    pub passed_over: Vec<String>,
    /// Whether its text was read, and has no trace of other engines' exceptions.
    pub lacks_exceptions: bool,
    /// Whether a translation got another name, since an earlier one of the source has its own.
    pub has_namesake: bool,
}

#[derive(Clone)]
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
    /// The kinds whose CRDs its translation waits for.
    pub awaited: Vec<String>,
    must_be_raw: bool,
    is_translated: bool,
}

impl Definition {
    /// Relative module paths are resolved against `directory`.
    pub fn new(mut document: PolicyDocument, directory: &Path) -> Self {
        if tollgate_foreign::runs_once(&document.spec) {
            document.spec.reinvocation_policy = Reinvocation::Never;
        }
        let module = ModuleRef::parse(&document.spec.module, directory);
        let shadow = document.spec.shadow.as_ref().and_then(|shadow| shadow.module.as_ref());
        let shadow_module = shadow.map(|module| ModuleRef::parse(module, directory));
        Self {
            document,
            module,
            shadow_module,
            bare: false,
            place: None,
            findings: Vec::new(),
            awaited: Vec::new(),
            must_be_raw: false,
            is_translated: false,
        }
    }

    pub fn translated(policy: Translated) -> Result<Self, ConfigError> {
        let Translated { name, spec, findings, awaited, must_be_raw, .. } = policy;
        let definition = Self::new(PolicyDocument::named(&name, &spec)?, Path::new(""));
        Ok(Self { findings, awaited, must_be_raw, is_translated: true, ..definition })
    }

    /// Refuses a translation that lacks its rules. The module's own may be narrower, so they will not do.
    pub fn check_rules(&self, is_raw: bool) -> Result<(), ConfigError> {
        let cause = "it has none, and its module's may be narrower than its webhook's were; \
                     give it rules, or put its webhook configuration among the files";
        if self.must_be_raw && !is_raw {
            Err(ConfigError::field("spec.rules", cause))
        } else {
            Ok(())
        }
    }

    /// Whether it stands for another engine's document, which loads as it does there, findings or
    /// none. So does what `tollgate import` wrote.
    pub fn is_foreign(&self, module: &Module) -> bool {
        self.is_translated || tollgate_foreign::is_imported(&self.document.spec, module.abi())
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
        let definition = Definition::new(document, Path::new(""));
        let definitions = vec![Definition { module: module.clone(), bare: true, ..definition }];
        Self { origin: module.to_string(), definitions, ..Self::default() }
    }

    pub(super) fn failed(path: &Path, error: SourceError) -> Self {
        Self::filled(path, |_| Err(error))
    }

    pub(super) fn of_text(name: &str, text: &str) -> Self {
        let path = Path::new(name);
        Self::filled(path, |unit| unit.fill(path, text.to_owned().into()))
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

    pub(super) fn read(path: &Path, files: &mut Files) -> Self {
        Self::filled(path, |unit| unit.fill(path, files.read(path, MAX_FILE_BYTES)?.into()))
    }

    fn filled(path: &Path, fill: impl FnOnce(&mut Self) -> Result<(), SourceError>) -> Self {
        let mut unit = Self { origin: path.display().to_string(), ..Self::default() };
        unit.error = fill(&mut unit).err();
        unit
    }

    fn fill(&mut self, path: &Path, file: Bytes) -> Result<(), SourceError> {
        self.digest = Some(Digest::of(&file));
        self.lacks_exceptions = !file.is_empty() && !tollgate_foreign::may_hold_exceptions(&file);
        let documents = match document::parse(&file) {
            // Kubewarden's `policies.yml` has no kind, nor has a file that is only passed over.
            Err(_)
                if let Some(entries) = tollgate_foreign::read(&file)
                    .ok()
                    .filter(|all| all.iter().all(needs_no_kind)) =>
            {
                self.others = entries;
                return Ok(());
            }
            documents => documents?,
        };
        if documents.is_empty() {
            return Err(SourceError::NoPolicy);
        }
        let is_ours =
            |it: &Document| it.api_version == API_VERSION && OWN_KINDS.contains(&&*it.kind);
        let (ours, others): (Vec<_>, Vec<_>) = documents.into_iter().partition(is_ours);
        let input = |it: Document| Input::new(it.line, json::tree(&it.json).unwrap_or_default());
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
        let salvaged_before = self.salvaged.len();
        let added = match value["kind"].as_str() {
            Some("PolicyTest") => PolicyTest::parse(value).map(|test| {
                self.tests.push(TestDocument { file: path.to_owned(), line: place.line, test });
            }),
            Some("PolicyException") => PolicyException::parse(value)
                .map(|exception| self.exemptions.push(TeamExemption::new(&exception).into())),
            Some("PolicyOverlay") => {
                PolicyOverlay::parse(value).map(|overlay| self.overlays.push(overlay.into()))
            }
            _ => self.define(value, path.parent().unwrap_or(path), &place),
        };
        added.map_err(|cause| SourceError::Config {
            line: place.of_field(&cause),
            policy: self.salvaged.get(salvaged_before).map(|policy| policy.name.clone()),
            cause,
        })
    }

    fn define(
        &mut self,
        value: &Value,
        directory: &Path,
        place: &Place,
    ) -> Result<(), ConfigError> {
        let document = PolicyDocument::parse(value)
            .inspect_err(|_| self.salvaged.extend(PolicyDocument::salvage(value)))?;
        if !document.spec.overlays.is_empty() {
            return Err(ConfigError::field(
                "spec.overlays",
                "a PolicyOverlay names its policies; remove this",
            ));
        }
        self.definitions.push(Definition {
            place: Some(place.clone()),
            ..Definition::new(document, directory)
        });
        Ok(())
    }

    /// Whether the file holds a Policy or a test. Such a file is read even if it is a test's input.
    pub(super) fn has_own_documents(&self) -> bool {
        !(self.definitions.is_empty() && self.salvaged.is_empty() && self.tests.is_empty())
    }

    /// Whether all its documents are passed over, once they have been translated.
    pub(super) fn is_unrelated(&self) -> bool {
        !self.has_own_documents()
            && !self.is_used
            && self.exemptions.is_empty()
            && self.overlays.is_empty()
            && self.unbound.is_empty()
    }
}
