//! This module reads recordings and audit logs a line at a time, so their size does not matter.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::Deserialize;
use tollgate_api::config::Phase;
use tollgate_api::review;

use crate::harness::{Subject, SubjectError};
use crate::rollout::audit_log::{AuditLine, Body, Event, Gap, Sightings};
use crate::rollout::record::{self, Record};
use crate::rollout::replay::Past;

/// Enough for the largest body that the server accepts, with its answer.
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not a file; replay reads its input twice", .0.display())]
    NotAFile(PathBuf),
    #[error("{place}: {cause}")]
    Line { place: String, cause: LineError },
}

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("the line is over 64 MiB")]
    TooLong,
    #[error("expected one uncompressed JSON object on each line ({0})")]
    NotJson(serde_json::Error),
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error("the record has version {0}, and this Tollgate reads {known}; upgrade Tollgate", known = record::VERSION)]
    Version(u32),
    #[error("it is neither a record nor a Kubernetes audit event")]
    Unknown,
    #[error(transparent)]
    Subject(#[from] SubjectError),
}

type Result<T, E = HistoryError> = std::result::Result<T, E>;

fn unreadable(path: &Path) -> impl Fn(io::Error) -> HistoryError {
    move |cause| HistoryError::Io { path: path.to_owned(), cause }
}

pub enum Line {
    /// Several, for the deletion of a collection.
    Past(Vec<Past>),
    /// A request of which only the names are known.
    Bodiless(Box<Subject>, Gap),
    Irrelevant,
}

/// The fields that tell a record from an audit event, and say which paths a record is about.
#[derive(Deserialize)]
struct Head {
    version: Option<u32>,
    #[serde(rename = "apiVersion")]
    api_version: Option<String>,
    kind: Option<String>,
    path: Option<String>,
    #[serde(default)]
    paths: Vec<String>,
    phase: Option<Phase>,
}

/// A directory gives its files in order of name, which for a recording is the order of time.
pub fn files(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        if !input.is_dir() {
            let is_file = fs::metadata(input).map_err(unreadable(input))?.is_file();
            if !is_file {
                return Err(HistoryError::NotAFile(input.clone()));
            }
            files.push(input.clone());
            continue;
        }
        let first = files.len();
        for entry in fs::read_dir(input).map_err(unreadable(input))? {
            let entry = entry.map_err(unreadable(input))?;
            if entry.path().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                files.push(entry.path());
            }
        }
        files[first..].sort();
    }
    Ok(files)
}

/// Whether the file starts with a record or an audit event, as opposed to a manifest.
pub fn is_history(path: &Path) -> bool {
    let head = || Reader { quiet: true, ..Reader::open(path).ok()? }.head().ok()?;
    // A pipe can be read only once.
    path.is_file()
        && head().is_some_and(|head| {
            let is_record = head.version.is_some() && head.phase.is_some();
            let is_audited = head.api_version.is_none_or(|it| it.starts_with("audit.k8s.io/"));
            is_record || (is_audited && head.kind.as_deref() == Some("Event"))
        })
}

pub fn recorded_paths(files: &[PathBuf]) -> Result<BTreeMap<String, Phase>> {
    let mut paths = BTreeMap::new();
    for file in files {
        let mut reader = Reader { quiet: true, ..Reader::open(file)? };
        while let Some(head) = reader.head()? {
            let Some((path, phase)) = head.path.zip(head.phase) else { continue };
            paths.extend(record::own_paths(path, head.paths).into_iter().map(|path| (path, phase)));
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
    seen: Sightings,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = File::open(path).map_err(unreadable(path))?;
        Ok(Self {
            path,
            file: BufReader::with_capacity(64 << 10, file),
            line: Vec::new(),
            number: 0,
            quiet: false,
            seen: Sightings::default(),
        })
    }

    pub fn next_entry(&mut self) -> Result<Option<Line>> {
        let Some(head) = self.head()? else { return Ok(None) };
        let mut seen = std::mem::take(&mut self.seen);
        let line = entry(&head, self.text(), &mut seen);
        self.seen = seen;
        line.map_err(|cause| self.at_line(cause)).map(Some)
    }

    fn head(&mut self) -> Result<Option<Head>> {
        loop {
            self.line.clear();
            self.number += 1;
            let read = self.file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            match read.map_err(unreadable(self.path))? as u64 {
                0 => return Ok(None),
                MAX_LINE_BYTES => return Err(self.at_line(LineError::TooLong)),
                _ if self.text().is_empty() => continue,
                _ => {}
            }
            self.line = review::as_text(&std::mem::take(&mut self.line).into()).into();
            return match serde_json::from_slice(self.text()) {
                Ok(head) => Ok(Some(head)),
                // The last line is cut short: its writer was stopped, or is still writing.
                Err(error)
                    if error.is_eof()
                        && self.text().len() > 1
                        && self.file.fill_buf().map_err(unreadable(self.path))?.is_empty() =>
                {
                    if !self.quiet {
                        tracing::warn!(
                            "{}: the last line is incomplete, and is left out",
                            self.place()
                        );
                    }
                    Ok(None)
                }
                Err(error) => Err(self.at_line(LineError::NotJson(error))),
            };
        }
    }

    fn text(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    fn at_line(&self, cause: LineError) -> HistoryError {
        HistoryError::Line { place: self.place(), cause }
    }

    /// The file and line of the last entry.
    pub fn place(&self) -> String {
        format!("{}: line {}", self.path.display(), self.number)
    }
}

fn entry(head: &Head, line: &[u8], seen: &mut Sightings) -> Result<Line, LineError> {
    let mut is_redacted = false;
    let (call, reviews, answer) = match (head.version, head.kind.as_deref()) {
        (Some(record::VERSION), _) => {
            let Record { path, paths, phase, redacted, answer, review, .. } =
                serde_json::from_slice(line)?;
            is_redacted = redacted;
            (
                Some((record::own_paths(path.into_owned(), paths), phase)),
                vec![Body::stored(Bytes::copy_from_slice(review.get().as_bytes()))],
                answer,
            )
        }
        (Some(other), _) => return Err(LineError::Version(other)),
        (None, Some("Event")) => match serde_json::from_slice::<Event>(line)?.read(seen) {
            AuditLine::Writes(reviews, answer) => (None, reviews, answer),
            AuditLine::Bodiless(review, gap) => {
                return Ok(Line::Bodiless(Subject::from_review(review)?.into(), gap));
            }
            AuditLine::Irrelevant => return Ok(Line::Irrelevant),
        },
        _ => return Err(LineError::Unknown),
    };
    let past = |Body { json, is_manifest }| {
        Ok(Past {
            call: call.clone(),
            subject: Subject::from_review(json)?,
            is_manifest,
            is_redacted,
            answer: answer.clone(),
        })
    };
    reviews.into_iter().map(past).collect::<Result<_, _>>().map(Line::Past)
}
