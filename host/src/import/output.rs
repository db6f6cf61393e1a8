//! `Output` is the directory that `import` writes to, where the user may have files too.
//!
//! Each written file starts with a comment that has its origin and a checksum of its name and the
//! rest of it. So a file that was edited, copied or renamed is the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use tollgate_api::digest::Digest;

use super::origin::{Extent, Origin};

const NOTICE: &str =
    "# `tollgate import` wrote this, and replaces or removes it unless it is edited. Checksum: ";
const FROM: &str = "# From: ";

/// One Policy that is to be written.
pub struct Imported {
    pub origin: Origin,
    pub yaml: String,
}

pub struct Output<'a> {
    pub directory: &'a Path,
    pub extent: &'a Extent,
    /// By file name.
    pub files: &'a BTreeMap<String, Imported>,
}

/// Which files that differ may be replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Replace {
    Nothing,
    /// Those that an import of the same place wrote, and that nobody has edited.
    Own,
    Anything,
}

/// A file whose policy this import did not find where it came from.
pub struct Leftover {
    pub path: PathBuf,
    pub is_edited: bool,
}

/// A file that starts with the comment.
struct Stamped<'a> {
    origin: Origin,
    is_edited: bool,
    yaml: &'a str,
}

fn checksum(name: &str, rest: &str) -> String {
    Digest::of(format!("{name}\n{rest}")).short()
}

fn stamp(name: &str, origin: &Origin, yaml: &str) -> String {
    // JSON leaves some letters as they are that would end a comment in YAML.
    let escaped = |letter: char| match letter {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(letter))
        }
        _ => letter.to_string(),
    };
    let origin: String = serde_json::json!(origin).to_string().chars().map(escaped).collect();
    let rest = format!("{FROM}{origin}\n{yaml}");
    format!("{NOTICE}{}\n{rest}", checksum(name, &rest))
}

impl<'a> Stamped<'a> {
    fn read(name: &str, contents: &'a str) -> Option<Self> {
        let (written_checksum, rest) = contents.strip_prefix(NOTICE)?.split_once('\n')?;
        let (origin, yaml) = rest.strip_prefix(FROM)?.split_once('\n')?;
        let origin = serde_json::from_str(origin).ok()?;
        Some(Self { origin, is_edited: written_checksum != checksum(name, rest), yaml })
    }
}

impl Output<'_> {
    /// Writes all the files, or none if one that differs may not be replaced.
    pub fn write(&self, replace: Replace) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        fs::create_dir_all(self.directory).with_context(|| cannot_write(self.directory))?;
        let root = self.directory.canonicalize().with_context(|| cannot_write(self.directory))?;
        let mut changed = Vec::new();
        for (name, Imported { origin, yaml }) in self.files {
            let path = self.directory.join(name);
            let new = stamp(name, &origin.seen_from(&root), yaml);
            let old = text_of(&path);
            let stamped = Stamped::read(name, &old);
            // Earlier releases wrote no comment.
            let is_equal = stamped.as_ref().map_or(&*old, |it| it.yaml) == yaml;
            let is_own =
                stamped.is_some_and(|it| !it.is_edited && self.extent.covers(&it.origin, &root));
            ensure!(
                !path.exists()
                    || is_equal
                    || replace == Replace::Anything
                    || replace == Replace::Own && is_own,
                "{} exists and differs; add --force to replace it",
                path.display()
            );
            if old != new {
                changed.push((path, new));
            }
        }
        for (path, contents) in changed {
            write_whole(&path, &contents).with_context(|| cannot_write(&path))?;
        }
        Ok(())
    }

    /// Call it after [`Self::write`].
    pub fn leftovers(&self) -> Result<Vec<Leftover>> {
        if !self.directory.exists() {
            return Ok(Vec::new());
        }
        let cannot_read = || format!("cannot read {}", self.directory.display());
        let root = self.directory.canonicalize().with_context(cannot_read)?;
        let mut leftovers = Vec::new();
        for entry in fs::read_dir(self.directory).with_context(cannot_read)? {
            let entry = entry.with_context(cannot_read)?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let is_plain = entry.file_type().is_ok_and(|it| it.is_file());
            if !is_plain || !name.ends_with(".yaml") || self.files.contains_key(&name) {
                continue;
            }
            let path = entry.path();
            let contents = text_of(&path);
            if let Some(Stamped { origin, is_edited, .. }) = Stamped::read(&name, &contents)
                && self.extent.covers(&origin, &root)
            {
                leftovers.push(Leftover { path, is_edited });
            }
        }
        leftovers.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(leftovers)
    }
}

/// Empty if it cannot be read. Git on Windows changes the ends of lines, which is no edit.
fn text_of(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default().replace("\r\n", "\n")
}

/// A server may be watching the directory, and a full disk must not cost the old file.
fn write_whole(path: &Path, contents: &str) -> io::Result<()> {
    let target = path.canonicalize().unwrap_or(path.to_owned());
    let staged = target.with_file_name(format!(".import-{}", std::process::id()));
    let written = fs::write(&staged, contents).and_then(|()| fs::rename(&staged, &target));
    written.inspect_err(|_| _ = fs::remove_file(&staged))
}
