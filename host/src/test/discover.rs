//! This module finds PolicyTests, and the policies that they name.
//!
//! A tree that loads as a SOURCE is read as one, so that its tests see what a server would. Any
//! other, such as a repository of examples, is searched directory by directory.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tollgate_api::config::API_VERSION;
use tollgate_api::config::PolicyOverlay;
use tollgate_api::document::{self, MAX_FILE_BYTES};
use tollgate_api::kinds;
use tollgate_engine::exemptions::Exemptions;
use tollgate_engine::load::{Load, Loader};
use tollgate_engine::source::{
    Contents, Definition, Depth, Directory, Source, SourceError, TestDocument,
};
use tollgate_files::Files;
use tollgate_foreign::suite::Suites;
use tollgate_kinds::Model;

use super::foreign::ForeignTest;

#[derive(Default)]
pub struct Folder {
    pub definitions: Vec<Definition>,
    pub tests: Vec<TestDocument>,
    pub overlays: Vec<Arc<PolicyOverlay>>,
    pub exemptions: Exemptions,
    /// The CRDs and snapshots beside the policies.
    pub model: Model,
    pub suites: Vec<ForeignTest>,
}

impl Folder {
    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty() || !self.suites.is_empty()
    }

    /// Returns the unit's name and its error, if it has one.
    fn add(&mut self, unit: Contents) -> Option<(String, SourceError)> {
        self.definitions.extend(unit.definitions);
        self.tests.extend(unit.tests);
        self.overlays.extend(unit.overlays);
        self.exemptions.extend(unit.exemptions);
        Some((unit.origin, unit.error?))
    }
}

pub async fn all(path: &Path, loader: &mut Loader, load: &mut Load) -> Result<Vec<Folder>> {
    let source @ Source::Artifact(_) = Source::from(&*path.to_string_lossy()) else {
        return folders(path, Level::Unsettled, &mut load.reading.files);
    };
    let units = loader.units(&source, load).await;
    let folder = |unit| {
        let mut folder = Folder { model: loader.models().of_files(), ..Folder::default() };
        folder.add(unit).map_or(Ok(folder), |(origin, error)| Err(error).context(origin))
    };
    units.into_iter().map(folder).collect()
}

/// Where a directory stands in the search for PolicyTests.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Unsettled,
    /// It is part of a tree that was read as one SOURCE.
    InSource,
    /// It is part of a tree that has no PolicyTest that parses.
    WithoutTests,
}

/// A directory with its subdirectories, and whether they load as one SOURCE.
fn whole(directory: Directory) -> (Folder, bool) {
    let (units, model) = directory.translated();
    let mut folder = Folder { model, ..Folder::default() };
    let mut loads = true;
    for unit in units {
        loads &= !unit.has_namesake;
        loads &= folder.add(unit).is_none();
    }
    let mut names = HashSet::new();
    loads &= folder.definitions.iter().all(|each| names.insert(each.document.name.clone()));
    (folder, loads)
}

/// The policies and PolicyTests of a bundle's directory.
pub fn bundle(directory: &Path, files: &mut Files) -> Folder {
    whole(Directory::read(directory, Depth::Tree, files)).0
}

/// The directory's tests, and the level of its subdirectories.
fn visit(directory: &Path, level: Level, files: &mut Files) -> Result<(Folder, Level)> {
    let suites = suites(directory, files)?;
    let tree = (level == Level::Unsettled).then(|| Directory::read(directory, Depth::Tree, files));
    let (folder, level) = match tree {
        None if level == Level::InSource => (Folder::default(), level),
        Some(tree) if tree.has_tests() => match whole(tree) {
            (folder, true) => (folder, Level::InSource),
            (_, false) => (alone(directory, files)?, level),
        },
        _ => (alone(directory, files)?, Level::WithoutTests),
    };
    Ok((Folder { suites, ..folder }, level))
}

fn folders(path: &Path, level: Level, files: &mut Files) -> Result<Vec<Folder>> {
    if !path.is_dir() {
        files.read(path, MAX_FILE_BYTES)?;
        let directory = path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
        let (mut folder, _) = visit(directory, level, files)?;
        let own = directory.join(path.file_name().unwrap_or_default());
        folder.tests.retain(|test| test.file == own);
        folder.suites.retain(|test| test.file == own);
        return Ok(vec![folder]);
    }
    let (folder, level) = visit(path, level, files)?;
    let mut found = vec![folder];
    // Where an engine finds its tests by their file name, renaming one turns it off.
    found[0]
        .suites
        .retain(|it| it.format.file_stem().is_none() || is_named_for(it.format, &it.file));
    // Other hidden directories are passed over.
    for stem in tollgate_foreign::suites().filter_map(|format| format.file_stem()) {
        let hidden = path.join(format!(".{stem}"));
        if hidden.is_dir() {
            found.extend(folders(&hidden, Level::Unsettled, files)?);
        }
    }
    for directory in files.subdirectories(path)? {
        found.extend(folders(&directory, level, files)?);
    }
    Ok(found)
}

fn is_named_for(format: &dyn Suites, file: &Path) -> bool {
    format.file_stem().is_some_and(|stem| file.file_stem() == Some(stem.as_ref()))
}

/// Other engines' tests that are directly in a directory.
fn suites(directory: &Path, files: &mut Files) -> Result<Vec<ForeignTest>> {
    let mut found = Vec::new();
    for file in files.list(directory)? {
        let contents = files.read(&file, MAX_FILE_BYTES).unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&contents).0;
        for format in tollgate_foreign::suites() {
            let mut tests = Vec::new();
            let names_its_group =
                text.contains(&format!("{}/", kinds::split(format.api_version()).0));
            if names_its_group || is_named_for(format, &file) {
                tests = document::parse(&contents).with_context(|| file.display().to_string())?;
            } else if text.contains("kind: Test") {
                // It may have an older API version. If it does not parse, it may be any tool's.
                tests = document::parse(&contents).unwrap_or_default();
            }
            tests.retain(|it| format.is_test(&it.api_version, &it.kind));
            ensure!(
                !is_named_for(format, &file) || !tests.is_empty(),
                "{} holds no Test of {}; check its apiVersion and kind",
                file.display(),
                format.api_version()
            );
            let test = |document| ForeignTest { format, file: file.clone(), document };
            found.extend(tests.into_iter().map(test));
        }
    }
    Ok(found)
}

/// The policies and PolicyTests directly in a directory.
fn alone(directory: &Path, files: &mut Files) -> Result<Folder> {
    let (units, model) = Directory::read(directory, Depth::Top, files).translated();
    let mut folder = Folder { model, ..Folder::default() };
    let mut errors = Vec::new();
    for unit in units {
        errors
            .extend(folder.add(unit).filter(|(_, error)| !matches!(error, SourceError::NoPolicy)));
    }
    // Errors in unrelated files are ignored, but a broken test must not vanish from the run.
    for (origin, error) in errors {
        let contents = std::fs::read(&origin).with_context(|| format!("cannot read {origin}"))?;
        let text = encoding_rs::UTF_8.decode(&contents).0;
        let is_ours = |line: &str| line.contains("kind") && line.contains("PolicyTest");
        let has_policies = text.contains(API_VERSION) || text.contains("AdmissionPolicy");
        // A document with cases is taken for a PolicyTest whose kind is misspelt.
        let has_cases = text.contains(API_VERSION) && text.lines().any(|it| it.trim() == "cases:");
        if text.lines().any(is_ours) || has_cases || (!folder.tests.is_empty() && has_policies) {
            return Err(error).context(origin);
        }
    }
    Ok(folder)
}
