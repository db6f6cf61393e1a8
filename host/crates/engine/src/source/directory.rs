//! A `Directory` is the files of a SOURCE, parsed but not yet translated, less its tests' fixtures.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tollgate_files::{Files, inside};
use tollgate_kinds::Model;

use super::translate::{self, Setting};
use super::{Contents, SourceError};

pub struct Directory {
    pub(super) path: PathBuf,
    pub(super) units: Vec<Contents>,
}

#[derive(Clone, Copy)]
pub enum Depth {
    /// Only the files directly in it.
    Top,
    Tree,
}

impl Directory {
    /// A file stands for a directory that holds only it.
    pub fn read(path: &Path, depth: Depth, files: &mut Files) -> Self {
        let paths = match depth {
            _ if !files.is_directory(path) => Ok(vec![path.to_owned()]),
            Depth::Top => files.list(path),
            Depth::Tree => files.walk(path),
        };
        let mut units = match paths {
            Ok(paths) => paths.iter().map(|path| Contents::read(path, files)).collect(),
            Err(error) => vec![Contents::failed(path, error.into())],
        };
        let fixtures: HashSet<_> = units.iter().flat_map(|unit| fixtures(unit, path)).collect();
        let is_fixture = |unit: &Contents| {
            inside(path, Path::new(&unit.origin)).is_some_and(|name| fixtures.contains(&name))
        };
        units.retain(|unit| unit.has_own_documents() || !is_fixture(unit));
        Self { path: path.to_owned(), units }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.units.iter().map(|unit| Path::new(&unit.origin))
    }

    pub fn has_tests(&self) -> bool {
        self.units.iter().any(|unit| !unit.tests.is_empty())
    }

    /// Its units as they are with no other source, and the CRDs and snapshots among them.
    pub fn translated(mut self) -> (Vec<Contents>, Model) {
        let sources = std::slice::from_mut(&mut self.units);
        let model = translate::all(sources, &Setting::default());
        self.require_policy(false);
        (self.units, model)
    }

    /// Fails a source that defines nothing. If there are other sources (`are_others`), one that holds
    /// only what they use, such as templates, is fine.
    pub(super) fn require_policy(&mut self, are_others: bool) {
        let counts = |unit: &Contents| {
            !unit.definitions.is_empty()
                || !unit.exemptions.is_empty()
                || !unit.overlays.is_empty()
                || unit.error.is_some()
                || (are_others && unit.is_used)
        };
        if !self.units.iter().any(counts) {
            self.units.push(Contents::failed(&self.path, SourceError::NoPolicy));
        }
    }
}

/// The names within `root` of the files that are only inputs to the unit's tests. A file in a
/// directory above the test is not among them: a test there may well name the real parameters.
fn fixtures(unit: &Contents, root: &Path) -> Vec<PathBuf> {
    let file = Path::new(&unit.origin);
    let own = unit.tests.iter().flat_map(|each| each.test.files(&each.file));
    let foreign = unit.others.iter().flat_map(tollgate_foreign::fixtures);
    let named = own.chain(foreign.map(|name| file.with_file_name(name)));
    let test = inside(root, file).unwrap_or_default();
    let is_above = |name: &PathBuf| test.ancestors().skip(2).any(|it| Some(it) == name.parent());
    named.filter_map(|path| inside(root, &path)).filter(|name| !is_above(name)).collect()
}
