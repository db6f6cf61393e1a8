//! This module runs the validators over every object once, and prints its findings as they come.

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tollgate_api::config::Phase;
use tollgate_cluster::audit::{Auditor, Headings, Ledger, Target, audited, write_reports};

use super::output::Output;
use super::policies::{self, Policies};
use super::{Args, Scope, progress_bar};

struct Run {
    auditor: Auditor,
    output: Output,
    headings: Headings,
    /// None unless reports are to be written.
    ledger: Option<Ledger>,
    progress: ProgressBar,
}

/// Returns the number of violations.
pub async fn run(args: &Args, scope: &Scope<'_>) -> Result<u64> {
    let Policies { routes, mut problems, .. } = policies::load(args).await?;
    ensure!(
        routes.policies().any(|policy| policy.spec.phase == Phase::Validate),
        "there is no validating policy to audit with{}",
        problems.iter().map(|problem| format!("\n{problem}")).collect::<String>()
    );
    let validators = audited(&routes, &[Phase::Validate])?;
    let headings = Headings::of(&validators);
    let (auditor, mut targets) =
        Auditor::new(validators, &mut problems).await.context("cannot reach the cluster")?;
    scope.narrow(&mut targets);
    let mut run = Run {
        auditor,
        output: Output::begin(args.output)?,
        headings,
        ledger: args.write_reports.then(Ledger::default),
        progress: progress_bar()?,
    };
    for target in &targets {
        if let Err(error) = run.audit(target, scope.namespace).await {
            problems.push(format!("{target}: {error:#}"));
        }
    }
    run.progress.finish_and_clear();
    problems.extend(scope.doubt(run.output.objects()));
    let violations = run.output.end(&problems)?;
    if let Some(ledger) = &run.ledger {
        let written = write_reports(ledger, scope.namespace, problems.is_empty()).await;
        written.context("cannot write the reports")?;
    }
    scope.ensure_complete(&targets, &problems)?;
    Ok(violations)
}

impl Run {
    async fn audit(&mut self, target: &Target, namespace: Option<&str>) -> Result<()> {
        self.progress.set_message(target.resource.plural.clone());
        let mut pages = self.auditor.pages(target, namespace);
        while let Some(page) = pages.next().await? {
            self.progress
                .set_length(self.progress.position() + page.len() as u64 + pages.remaining);
            let mut judged = Vec::new();
            for object in page {
                judged.push(self.auditor.judge(&object, target).await?);
                self.progress.inc(1);
            }
            if let Some(ledger) = &mut self.ledger {
                for (object, decision) in &judged {
                    ledger.add(object, decision, &self.headings);
                }
            }
            self.progress.suspend(|| self.output.add(&judged))?;
        }
        Ok(())
    }
}
