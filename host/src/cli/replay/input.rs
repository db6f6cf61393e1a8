//! Reading recordings and audit logs, a line at a time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;

use crate::config::Phase;
use crate::harness::Subject;
use crate::rollout::audit_log::{Event, Reading};
use crate::rollout::record::{self, Record};
use crate::rollout::replay::Past;

/// Room for the largest body that the server takes, with its answer.
const MAX_LINE_BYTES: u64 = 64 << 20;

pub enum Entry {
    Past(Box<Past>),
    Bodiless,
    Irrelevant,
}

/// Enough of a line to tell what it is.
#[derive(Deserialize)]
struct Head {
    version: Option<u32>,
    kind: Option<String>,
    path: Option<String>,
    phase: Option<Phase>,
}

/// A directory gives its files in order of name, which for a recording is the order of time.
pub fn files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        let unreadable = || format!("cannot read {}", input.display());
        if !input.is_dir() {
            let is_file = fs::metadata(input).with_context(unreadable)?.is_file();
            ensure!(is_file, "{} is not a file; replay reads its input twice", input.display());
            files.push(input.clone());
            continue;
        }
        let first = files.len();
        for entry in fs::read_dir(input).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            if entry.path().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                files.push(entry.path());
            }
        }
        files[first..].sort();
    }
    Ok(files)
}

pub fn recorded_paths(files: &[PathBuf]) -> Result<BTreeMap<String, Phase>> {
    let mut paths = BTreeMap::new();
    for file in files {
        let mut reader = Reader { quiet: true, ..Reader::open(file)? };
        while let Some(head) = reader.head()? {
            paths.extend(head.path.zip(head.phase));
        }
    }
    Ok(paths)
}

pub struct Reader<'a> {
    path: &'a Path,
    file: BufReader<File>,
    line: Vec<u8>,
    number: usize,
    quiet: bool,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path,
            file: BufReader::with_capacity(64 << 10, file),
            line: Vec::new(),
            number: 0,
            quiet: false,
        })
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        let Some(head) = self.head()? else { return Ok(None) };
        entry(&head, self.text()).with_context(|| self.place()).map(Some)
    }

    fn head(&mut self) -> Result<Option<Head>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            match read.with_context(|| self.place())? as u64 {
                0 => return Ok(None),
                MAX_LINE_BYTES => bail!("{}: the line is over 64 MiB", self.place()),
                _ if self.text().is_empty() => continue,
                _ => {}
            }
            return match serde_json::from_slice(self.text()) {
                Ok(head) => Ok(Some(head)),
                // A writer was stopped, or is still at it.
                Err(error)
                    if error.is_eof()
                        && self.text().len() > 1
                        && self.file.fill_buf()?.is_empty() =>
                {
                    if !self.quiet {
                        tracing::warn!(
                            "{}: the last line is incomplete, and is left out",
                            self.place()
                        );
                    }
                    Ok(None)
                }
                Err(error) => bail!(
                    "{}: expected one uncompressed JSON object on each line ({error})",
                    self.place()
                ),
            };
        }
    }

    fn text(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    fn place(&self) -> String {
        format!("{}: line {}", self.path.display(), self.number)
    }
}

fn entry(head: &Head, line: &[u8]) -> Result<Entry> {
    let (call, review, answer) = match (head.version, head.kind.as_deref()) {
        (Some(record::VERSION), _) => {
            let Record { path, phase, answer, review, .. } = serde_json::from_slice(line)?;
            (
                Some((path.into_owned(), phase)),
                Bytes::copy_from_slice(review.get().as_bytes()),
                answer,
            )
        }
        (Some(other), _) => bail!(
            "the record has version {other}, and this Tollgate reads {}; upgrade Tollgate",
            record::VERSION
        ),
        (None, Some("Event")) => match serde_json::from_slice::<Event>(line)?.read() {
            Reading::Write(review, answer) => (None, review, answer),
            Reading::Bodiless => return Ok(Entry::Bodiless),
            Reading::Irrelevant => return Ok(Entry::Irrelevant),
        },
        _ => bail!("it is neither a record nor a Kubernetes audit event"),
    };
    Ok(Entry::Past(Box::new(Past { call, subject: Subject::from_review(review)?, answer })))
}
