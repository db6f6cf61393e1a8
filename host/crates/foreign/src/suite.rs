//! Other engines' test formats. A format reads its files and grades the results, and leaves loading
//! and running policies to a [`Harness`], which the crates above this one supply.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use tollgate_api::document::{Document, DocumentError};
use tollgate_api::json::{ShapeError, TreeError};
use tollgate_api::review::{Fault, Operation, Request, ReviewError, Verdict};
use tollgate_kinds::Model;

use crate::input::Input;
use crate::translated::{Part, Reason, Translated};

/// One engine's test format.
pub trait Suites: Sync {
    /// The API version of its tests.
    fn api_version(&self) -> &'static str;

    /// Whether a document of this API version and kind is one of its tests.
    fn is_test(&self, api_version: &str, kind: &str) -> bool;

    /// The file name, less its extension, by which the engine's tool finds tests in a directory.
    /// It also looks in a hidden directory of that name. None if any file will do.
    fn file_stem(&self) -> Option<&'static str> {
        None
    }

    /// The files that hold a test's objects and not its policies.
    fn fixtures<'a>(&self, test: &'a Input) -> Vec<&'a str>;

    fn run(&self, test: &Value, run: &mut Run) -> Result<Vec<CaseResult>, SuiteError>;
}

/// What a test needs of Tollgate.
pub trait Harness {
    fn read(&mut self, path: &Path) -> Result<Vec<u8>, SuiteError>;

    /// The files of documents in and below a directory. Any other path stands for itself.
    fn files(&mut self, path: &Path) -> Result<Vec<PathBuf>, SuiteError>;

    /// Makes the kinds of these CRDs known for the rest of the test.
    fn learn(&mut self, definitions: &Model);

    /// What each document becomes.
    fn translate(&self, inputs: &[Input]) -> Vec<Result<Part, Reason>>;

    fn load(&mut self, policy: Translated) -> Result<Box<dyn LoadedPolicy>, SuiteError>;

    fn request(&self, submission: Submission) -> Result<Request, SuiteError>;
}

pub trait LoadedPolicy {
    /// None if the policy does not match the request. Look-ups find the objects of `context`.
    fn judge(&self, request: &Request, context: &[Document]) -> Result<Option<Verdict>, Fault>;
}

/// What a request is made from. Its objects are passed on as they are written.
pub struct Submission<'a> {
    /// Gives the kind and the names.
    pub document: &'a Document,
    pub object: Option<&'a [u8]>,
    pub old_object: Option<&'a [u8]>,
    pub operation: Operation,
    /// The namespace of an object that names none. It may be empty.
    pub namespace: &'a str,
    pub user_info: Option<Value>,
    pub sub_resource: Option<String>,
    /// The request's `resource`, where the kind does not tell it.
    pub resource: Option<Value>,
    /// May hold the CRD of the kind.
    pub context: &'a [Document],
}

/// One test that is being run.
pub struct Run<'a> {
    /// The test's own file, beside which are the files that it names.
    pub file: &'a Path,
    /// Only the cases whose "test/case" name holds this text are wanted.
    pub filter: Option<&'a str>,
    pub harness: &'a mut dyn Harness,
}

pub struct CaseResult {
    pub test: String,
    pub case: String,
    /// Empty for a pass.
    pub failures: Vec<Failure>,
    /// Whether no policy judged the case's object, which shows nothing either way.
    pub is_unmatched: bool,
    pub elapsed: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    Message(String),
    Object { expected: Value, actual: Value },
}

/// The test cannot be run, which is not the same as failing.
#[derive(Debug, thiserror::Error)]
pub enum SuiteError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Shape(#[from] ShapeError),
    #[error("{0}")]
    Document(#[from] DocumentError),
    #[error("an object is {0}")]
    Tree(#[from] TreeError),
    #[error("{0}")]
    Review(#[from] ReviewError),
    #[error("the policy failed: {0}")]
    Fault(#[from] Fault),
    #[error("{}: line {line}: {title}: {cause}", file.display())]
    Untranslated { file: PathBuf, line: usize, title: String, cause: Box<Reason> },
    #[error("{0}")]
    Harness(Box<dyn std::error::Error + Send + Sync>),
    #[error("{place}: {cause}")]
    Within { place: String, cause: Box<Self> },
}

impl SuiteError {
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self::Within { place: place.to_string(), cause: self.into() }
    }

    pub(crate) fn untranslated(file: &Path, input: &Input, cause: Reason) -> Self {
        let file = file.to_owned();
        Self::Untranslated { file, line: input.line, title: input.title(), cause: cause.into() }
    }
}

pub(crate) fn invalid<T>(why: impl Into<String>) -> Result<T, SuiteError> {
    Err(SuiteError::Invalid(why.into()))
}

impl Run<'_> {
    pub(crate) fn wants(&self, test: &str, case: &str) -> bool {
        self.filter.is_none_or(|text| format!("{test}/{case}").contains(text))
    }

    pub(crate) fn path(&self, name: &Path) -> PathBuf {
        self.file.with_file_name(name)
    }

    /// Reads and parses a file that the test names.
    pub(crate) fn read<T>(
        &mut self,
        name: &Path,
        parse: fn(&[u8]) -> Result<T, DocumentError>,
    ) -> Result<T, SuiteError> {
        self.parse(&self.path(name), parse)
    }

    fn parse<T>(
        &mut self,
        path: &Path,
        parse: fn(&[u8]) -> Result<T, DocumentError>,
    ) -> Result<T, SuiteError> {
        let contents = self.harness.read(path)?;
        parse(&contents).map_err(|error| SuiteError::from(error).within(path.display()))
    }

    /// The documents of a file or a directory that the test names, each with its line.
    fn documents(&mut self, name: &Path) -> Result<Vec<(usize, Value)>, SuiteError> {
        let mut all = Vec::new();
        for path in self.harness.files(&self.file.with_file_name(name))? {
            all.extend(self.parse(&path, tollgate_api::document::values)?);
        }
        Ok(all)
    }

    /// The documents of these files and directories.
    pub(crate) fn values(&mut self, names: &[PathBuf]) -> Result<Vec<Value>, SuiteError> {
        let mut all = Vec::new();
        for name in names {
            all.extend(self.documents(name)?.into_iter().map(|(_, value)| value));
        }
        Ok(all)
    }

    /// The documents of a file or a directory that holds policies.
    pub(crate) fn inputs(&mut self, name: &Path) -> Result<Vec<Input>, SuiteError> {
        let values = self.documents(name)?;
        if values.is_empty() {
            return invalid(format!("{}: it holds no document", self.path(name).display()));
        }
        Ok(values.into_iter().flat_map(|(line, it)| Input::new(line, it).flattened()).collect())
    }
}

/// The file names in these fields of `holder`. Each field holds one name or a list of them.
pub(crate) fn named_files<'a>(holder: &'a Value, fields: &[&str]) -> Vec<&'a str> {
    let values = fields.iter().map(|field| &holder[field]);
    let values =
        values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    values.filter_map(Value::as_str).collect()
}
