//! `Reading` is the documents that an import starts from. This module takes them from files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tollgate_engine::source::{Depth, Directory};
use tollgate_files::Files;
use tollgate_foreign::Input;

use super::origin::{Extent, Origin};
use crate::input;

pub struct Reading {
    pub inputs: Vec<Input>,
    /// One for each of `inputs`.
    pub places: Vec<Place>,
    pub extent: Extent,
}

pub struct Place {
    /// Names the document in a message.
    pub title: String,
    pub origin: Origin,
}

/// Each directory gives the files that it would as a SOURCE.
pub fn of_files(paths: &[PathBuf]) -> Result<Reading> {
    let mut directories = Vec::new();
    let mut named = Vec::new();
    for path in paths {
        if path.is_dir() {
            let root = path.canonicalize().with_context(|| path.display().to_string())?;
            for file in Directory::read(path, Depth::Tree, &mut Files::default()).files() {
                let file = PathBuf::from(file);
                let absolute = file.strip_prefix(path).ok().map(|rest| root.join(rest));
                named.push((file, absolute));
            }
            directories.push(root);
        } else {
            named.push((path.clone(), lasting(path)));
        }
    }
    let mut files = BTreeSet::new();
    let mut inputs = Vec::new();
    let mut places = Vec::new();
    for (path, absolute) in named {
        let origin = absolute.clone().map_or(Origin::Stream, Origin::File);
        input::each_file(&[path], |name, contents| {
            for input in tollgate_foreign::read(contents)? {
                let title = format!("{name}:{}: {}", input.line, input.title());
                places.push(Place { title, origin: origin.clone() });
                inputs.push(input);
                // A file with no document is what a failed `kubectl get >FILE` leaves, and says
                // nothing of which policies are gone.
                files.extend(absolute.clone());
            }
            Ok(())
        })?;
    }
    Ok(Reading { inputs, places, extent: Extent::Files { files, directories } })
}

/// The absolute path. None for standard input or a pipe.
fn lasting(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|it| path != "-" && it.is_file())
}
