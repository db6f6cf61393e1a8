//! This module lends the loader and the harness to other engines' test formats.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;
use tollgate_api::document::{Document, MAX_FILE_BYTES};
use tollgate_api::json;
use tollgate_api::review::{Fault, Request, Verdict};
use tollgate_engine::harness::{self, Circumstances, Cluster, Form, Subject};
use tollgate_engine::load::{Load, Loader};
use tollgate_engine::policy::Policy;
use tollgate_engine::source::Definition;
use tollgate_foreign::suite::{
    CaseResult, Harness, LoadedPolicy, Run, Submission, SuiteError, Suites,
};
use tollgate_foreign::{Input, Options, Part, Purpose, Reason, Translated, Translator};
use tollgate_kinds::Model;
use tollgate_sandbox::{GuestReport, watch_guests};

use super::coverage::Tally;
use crate::guests;

/// One test of another engine's.
pub struct ForeignTest {
    pub format: &'static dyn Suites,
    pub file: PathBuf,
    pub document: Document,
}

struct Lent<'a> {
    loader: &'a mut Loader,
    load: &'a mut Load,
    tally: &'a mut Tally,
    /// The test's own.
    file: &'a Path,
    /// The CRDs that the test names.
    definitions: Model,
}

struct Loaded(Arc<Policy>);

impl ForeignTest {
    pub fn run(
        &self,
        filter: Option<&str>,
        loader: &mut Loader,
        load: &mut Load,
        tally: &mut Tally,
    ) -> Result<Vec<CaseResult>, SuiteError> {
        let test = json::tree(&self.document.json)?;
        let file = &self.file;
        let of_the_folder = loader.models().of_files();
        let harness = &mut Lent { loader, load, tally, file, definitions: Model::default() };
        let mut run = Run { file, filter, harness };
        // The formats are plain functions, so the harness blocks on the engine's futures.
        let results = tokio::task::block_in_place(|| self.format.run(&test, &mut run));
        loader.models().set_files(of_the_folder);
        results
    }
}

impl Harness for Lent<'_> {
    fn read(&mut self, path: &Path) -> Result<Vec<u8>, SuiteError> {
        self.load.reading.files.read(path, MAX_FILE_BYTES).map_err(failed)
    }

    fn files(&mut self, path: &Path) -> Result<Vec<PathBuf>, SuiteError> {
        let files = &mut self.load.reading.files;
        if !files.is_directory(path) {
            return Ok(vec![path.to_owned()]);
        }
        let mut found = files.list(path).map_err(failed)?;
        for directory in files.subdirectories(path).map_err(failed)? {
            found.extend(self.files(&directory)?);
        }
        Ok(found)
    }

    fn learn(&mut self, definitions: &Model) {
        let models = self.loader.models();
        models.set_files(models.of_files().with_files_of(definitions));
        self.definitions = definitions.clone();
    }

    fn translate(&self, inputs: &[Input]) -> Vec<Result<Part, Reason>> {
        let options = Options {
            has_capability: tollgate_sandbox::has_capability,
            purpose: Purpose::Test,
            model: self.definitions.clone(),
            namespace: None,
            // Kyverno's CLI honours every exception.
            trusted_exceptions: vec!["*".into()],
        };
        let mut translator = Translator::new(inputs, options);
        inputs.iter().map(|input| translator.translate(input)).collect()
    }

    fn load(&mut self, policy: Translated) -> Result<Box<dyn LoadedPolicy>, SuiteError> {
        let definition = Definition::translated(policy).map_err(failed)?;
        let loaded = Handle::current().block_on(self.loader.policy(&definition, self.load));
        let loaded = loaded.map_err(failed)?;
        self.tally.add(&loaded, Some(self.file));
        Ok(Box::new(Loaded(loaded)))
    }

    fn request(&self, submission: Submission) -> Result<Request, SuiteError> {
        let circumstances = Circumstances {
            operation: submission.operation,
            namespace: submission.namespace.into(),
            user_info: submission.user_info.unwrap_or(Circumstances::default().user_info),
            sub_resource: submission.sub_resource,
            resource: submission.resource,
            form: Form::Verbatim,
        };
        let objects = [submission.object, submission.old_object];
        let cluster = Cluster::verbatim(submission.context);
        let subject = Subject::from_objects(submission.document, objects, &circumstances, &cluster);
        Ok(subject.map_err(failed)?.request)
    }
}

impl LoadedPolicy for Loaded {
    fn judge(&self, request: &Request, context: &[Document]) -> Result<Option<Verdict>, Fault> {
        let judging = watch_guests(harness::verdict(&self.0, request, context));
        let (verdict, reports) = Handle::current().block_on(judging);
        let Err(fault) = verdict else {
            reports.iter().for_each(GuestReport::write_to_the_log);
            return verdict;
        };
        // The formats know a fault only by its text, so the logs and the stack go into that.
        let mut lines = vec![fault.to_string()];
        lines.extend(reports.iter().flat_map(guests::lines));
        Err(Fault::Error(lines.join("\n")))
    }
}

fn failed(error: impl Error + Send + Sync + 'static) -> SuiteError {
    SuiteError::Harness(error.into())
}
