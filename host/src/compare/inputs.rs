//! `Run` takes requests from files or from a cluster, and compares a few at a time.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::JoinHandle;
use tollgate_api::document::Document;
use tollgate_api::review::Request;
use tollgate_cluster::audit::{Auditor, Target};
use tollgate_engine::compare::{Cause, Comparer, Comparison, Doubt, Input, Setting};
use tollgate_engine::harness::{Circumstances, Form, Subject};
use tollgate_engine::rollout::audit_log::Gap;
use tollgate_engine::rollout::history::{self, Line, Reader};

use super::report::{Place, Report};
use crate::check::manifests;
use crate::check::stored::Stored;
use crate::input;

/// The peer may be serving a cluster, so it is sent little at once.
const SIDE_BY_SIDE: usize = 4;

/// What the command line's files hold.
pub struct Inputs {
    pub manifests: Vec<(Arc<str>, Document)>,
    /// Recordings and audit logs, which are read a line at a time.
    histories: Vec<PathBuf>,
}

pub struct Run {
    comparer: Arc<Comparer>,
    report: Report,
    pending: VecDeque<(Place, JoinHandle<Comparison>)>,
    progress: ProgressBar,
}

impl Inputs {
    /// A directory holds either manifests, or recordings and audit logs.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut inputs = Self { manifests: Vec::new(), histories: Vec::new() };
        for path in paths {
            let path = std::slice::from_ref(path);
            let files = history::files(path).unwrap_or_default();
            match files.iter().any(|file| history::is_history(file)) {
                true => inputs.histories.extend(files),
                false => inputs.manifests.extend(input::read(path)?),
            }
        }
        Ok(inputs)
    }
}

impl Run {
    pub fn new(comparer: Arc<Comparer>, report: Report) -> Self {
        let style = ProgressStyle::with_template("{spinner} {pos} compared");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        let progress = ProgressBar::no_length().with_style(style);
        Self { comparer, report, pending: VecDeque::new(), progress }
    }

    pub async fn files(&mut self, inputs: Inputs, mut stored: Stored) -> Result<()> {
        let comparer = self.comparer.clone();
        let Setting { circumstances, cluster, .. } = &comparer.setting;
        // Every manifest is read before any is sent, so that a slip in the last costs no run.
        let mut requests = Vec::new();
        for (file, document) in inputs.manifests {
            let source = format!("{file}: line {}", document.line);
            let old = stored.replaced_by(&document, circumstances, cluster).await;
            let old = old.with_context(|| source.clone())?;
            let subject = manifests::subject(&document, old, circumstances, cluster);
            let subject = subject.with_context(|| source.clone())?;
            requests
                .push((source, Input { subject, manifest: Some(document), is_redacted: false }));
        }
        for (source, input) in requests {
            self.submit(source, input).await?;
        }
        for path in &inputs.histories {
            self.history(Reader::open(path)?).await?;
        }
        Ok(())
    }

    async fn history(&mut self, mut reader: Reader<'_>) -> Result<()> {
        while !self.report.is_stopped()
            && let Some(line) = reader.next_entry()?
        {
            match line {
                Line::Past(requests) => {
                    for mut past in requests {
                        past.decode(&self.comparer.setting.cluster);
                        let is_redacted = past.is_redacted;
                        let input = Input { subject: past.subject, manifest: None, is_redacted };
                        self.submit(reader.place(), input).await?;
                    }
                }
                Line::Bodiless(subject, gap) if self.comparer.may_judge(&subject.request) => {
                    self.leave_out(Place::of(reader.place(), &subject), &subject.request, gap);
                }
                Line::Bodiless(..) | Line::Irrelevant => {}
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, place: Place, request: &Request, gap: Gap) {
        let resource = &request.attributes.resource.resource;
        let detail = match gap {
            Gap::Level => format!(
                "the log lacks the object; in the audit policy, give {resource} the level \
                 RequestResponse"
            ),
            Gap::Unloggable => "no audit log has the object of a connection, or of a patch or \
                                deletion that was denied"
                .into(),
        };
        let doubt = Some(Doubt::new(Cause::NoBody, detail));
        self.report.add(place, Comparison { doubt, ..Comparison::default() });
    }

    /// Compares each object of a kind that either side is registered for.
    pub async fn cluster(&mut self) -> Result<()> {
        let comparer = self.comparer.clone();
        let mut listed = BTreeSet::new();
        for routes in [&comparer.setting.routes].into_iter().chain(comparer.peer.selection()) {
            let discovered = Auditor::new(routes.clone(), &mut self.report.problems).await;
            let (auditor, targets) = discovered.context("cannot reach the cluster")?;
            for target in &targets {
                let resource = &target.resource;
                if listed.insert((resource.api_version.clone(), resource.plural.clone()))
                    && let Err(error) = self.objects(&auditor, target).await
                {
                    let problem =
                        format!("{} of {}: {error:#}", resource.kind, resource.api_version);
                    self.report.problems.push(problem);
                }
            }
        }
        Ok(())
    }

    async fn objects(&mut self, auditor: &Auditor, target: &Target) -> Result<()> {
        let comparer = self.comparer.clone();
        let Setting { circumstances, cluster, .. } = &comparer.setting;
        let circumstances = Circumstances { form: Form::Stored, ..circumstances.clone() };
        let resource = &target.resource;
        let mut pages = auditor.pages(target, None);
        while !self.report.is_stopped()
            && let Some(page) = pages.next().await?
        {
            for object in page {
                let document = Document {
                    json: object.document(resource),
                    line: 1,
                    api_version: resource.api_version.clone(),
                    kind: resource.kind.clone(),
                };
                let subject = Subject::new(&document, &circumstances, cluster)?;
                let input = Input { subject, manifest: None, is_redacted: false };
                self.submit("the cluster".into(), input).await?;
            }
        }
        Ok(())
    }

    async fn submit(&mut self, source: String, input: Input) -> Result<()> {
        self.wait_for_all_but(SIDE_BY_SIDE - 1).await?;
        if !self.report.is_stopped() {
            let place = Place::of(source, &input.subject);
            let comparer = self.comparer.clone();
            let task = tokio::spawn(async move { Box::pin(comparer.compare(input)).await });
            self.pending.push_back((place, task));
        }
        Ok(())
    }

    /// The oldest go first, so that the report is in the order of the inputs.
    async fn wait_for_all_but(&mut self, count: usize) -> Result<()> {
        while self.pending.len() > count
            && let Some((place, task)) = self.pending.pop_front()
        {
            self.report.add(place, task.await?);
            self.progress.inc(1);
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Report> {
        self.wait_for_all_but(0).await?;
        self.progress.finish_and_clear();
        Ok(self.report)
    }
}
