//! This module finds PolicyTests, and the policies in the same directories.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tollgate_api::config::API_VERSION;
use tollgate_api::document::{self, Document, MAX_FILE_BYTES};
use tollgate_engine::exemptions::Exemptions;
use tollgate_engine::load::{LoadRound, Loader};
use tollgate_engine::source::{Contents, Definition, Source, SourceError, TestDocument};
use tollgate_files::Files;

use super::{gator, kyverno};

#[derive(Default)]
pub struct Folder {
    pub definitions: Vec<Definition>,
    pub tests: Vec<TestDocument>,
    pub exemptions: Exemptions,
    /// The tests of gator and of Kyverno's CLI.
    pub suites: Vec<(PathBuf, Document)>,
}

impl Folder {
    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty() || !self.suites.is_empty()
    }

    /// Returns the unit's name and its error, if it has one.
    fn add(&mut self, unit: Contents) -> Option<(String, SourceError)> {
        self.definitions.extend(unit.definitions);
        self.tests.extend(unit.tests);
        self.exemptions.extend(unit.exemptions);
        Some((unit.origin, unit.error?))
    }
}

pub async fn all(path: &Path, loader: &mut Loader, pass: &mut LoadRound) -> Result<Vec<Folder>> {
    let source @ Source::Artifact(_) = Source::from(&*path.to_string_lossy()) else {
        return folders(path, &mut pass.reading.files);
    };
    let folder = |unit| {
        let mut folder = Folder::default();
        folder.add(unit).map_or(Ok(folder), |(origin, error)| Err(error).context(origin))
    };
    loader.units(&source, pass).await.into_iter().map(folder).collect()
}

fn folders(path: &Path, files: &mut Files) -> Result<Vec<Folder>> {
    if !path.is_dir() {
        files.read(path, MAX_FILE_BYTES)?;
        let directory = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let mut folder = read(directory, files)?;
        folder.tests.retain(|test| test.file.file_name() == path.file_name());
        folder.suites.retain(|(file, _)| file.file_name() == path.file_name());
        return Ok(vec![folder]);
    }
    let mut found = vec![read(path, files)?];
    // Like Kyverno, this finds its tests by their file name, so that renaming one turns it off.
    found[0].suites.retain(|(file, suite)| {
        !suite.api_version.starts_with(kyverno::GROUP) || is_kyvernos_test(file)
    });
    // Other hidden directories are passed over.
    let kyverno_tests = path.join(".kyverno-test");
    if kyverno_tests.is_dir() {
        found.extend(folders(&kyverno_tests, files)?);
    }
    for directory in files.subdirectories(path)? {
        // Cargo marks its `target` directory with this file.
        if !directory.join("CACHEDIR.TAG").exists() {
            found.extend(folders(&directory, files)?);
        }
    }
    Ok(found)
}

fn is_kyvernos_test(file: &Path) -> bool {
    file.file_stem() == Some("kyverno-test".as_ref())
}

pub fn read(directory: &Path, files: &mut Files) -> Result<Folder> {
    let mut folder = Folder::default();
    let mut errors = Vec::new();
    for unit in Contents::read_all(directory, files) {
        errors
            .extend(folder.add(unit).filter(|(_, error)| !matches!(error, SourceError::NoPolicy)));
    }
    for path in files.list(directory)? {
        let contents = files.read(&path, MAX_FILE_BYTES).unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&contents).0;
        if text.contains(gator::GROUP) || text.contains(kyverno::GROUP) {
            let documents =
                document::parse(&contents).with_context(|| path.display().to_string())?;
            let suites = documents.into_iter().filter(|it| {
                it.api_version.starts_with(gator::GROUP)
                    || (it.api_version.starts_with(kyverno::GROUP) && it.kind == "Test")
            });
            folder.suites.extend(suites.map(|suite| (path.clone(), suite)));
        }
        ensure!(
            !is_kyvernos_test(&path) || folder.suites.iter().any(|(file, _)| *file == path),
            "{} holds no Test of {}v1alpha1; check its apiVersion and kind",
            path.display(),
            kyverno::GROUP
        );
    }
    // Errors in unrelated files are ignored, but a broken test must not vanish from the run.
    for (origin, error) in errors {
        let contents = std::fs::read(&origin).with_context(|| format!("cannot read {origin}"))?;
        let text = encoding_rs::UTF_8.decode(&contents).0;
        let is_ours = |line: &str| line.contains("kind") && line.contains("PolicyTest");
        let has_policies = text.contains(API_VERSION) || text.contains("AdmissionPolicy");
        // Its cases give away a PolicyTest whose kind is misspelt.
        let has_cases = text.contains(API_VERSION) && text.lines().any(|it| it.trim() == "cases:");
        if text.lines().any(is_ours) || has_cases || (!folder.tests.is_empty() && has_policies) {
            return Err(error).context(origin);
        }
    }
    Ok(folder)
}
