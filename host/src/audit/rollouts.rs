//! `audit --rollouts` lists the owners whose next rollout a policy would refuse.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tollgate_api::review::Decision;
use tollgate_cluster::audit::{Breakage, Broken, Rollouts};
use tollgate_engine::routes::Routes;
use tollgate_engine::source::Source;

use super::output::{Format, sarif_location};
use super::policies::{self, Policies};
use super::{Args, Scope, progress_bar};
use crate::print;
use crate::sarif::Sarif;
use crate::style::{self, plain};

/// The SOURCE of `--against` that stands for what the replicas serve.
const SERVED: &str = "cluster";

/// Returns the number of owners that would break.
pub async fn run(args: &Args, scope: &Scope<'_>) -> Result<u64> {
    let baseline = baseline(args).await?;
    let Policies { routes, mut problems, exempt_namespaces } = policies::load(args).await?;
    for policy in routes.policies().filter(|policy| policy.spec.audit == Some(false)) {
        let name = &policy.name;
        tracing::warn!("policy {name} has `audit: false`, so it judges only what controllers make");
    }
    let is_exempt = |namespace: &str| exempt_namespaces.iter().any(|exempt| exempt == namespace);
    ensure!(
        !scope.namespace.is_some_and(is_exempt),
        "the webhooks leave that namespace out, so no policy can break a rollout there"
    );
    let (mut rollouts, mut targets) =
        Rollouts::new(routes, baseline, scope.namespace, &mut problems).await?;
    scope.narrow(&mut targets);

    let progress = progress_bar()?;
    for target in &targets {
        progress.set_message(target.resource.plural.clone());
        let mut pages = rollouts.pages(target, scope.namespace);
        while let Some(page) = pages.next().await.unwrap_or_else(|error| {
            problems.push(format!("{target}: {error}"));
            None
        }) {
            progress.set_length(progress.position() + page.len() as u64 + pages.remaining);
            for object in page.iter().filter(|object| !is_exempt(object.namespace())) {
                if let Err(error) = rollouts.judge(object, target).await {
                    let name = format!("{}/{}", object.namespace(), object.name());
                    problems.push(format!("{} {name}: {error}", target.resource.kind));
                }
            }
            progress.inc(page.len() as u64);
        }
    }
    progress.finish_and_clear();
    problems.extend(scope.doubt(rollouts.objects));
    print(|out| match args.output {
        Format::Table => write_table(&rollouts, !args.against.is_empty(), out),
        Format::Json => {
            writeln!(out, "{}", style::json(format_args!("{:#}", to_json(&rollouts, &problems))))
        }
        Format::Sarif => write_sarif(&rollouts, out),
    })?;
    scope.ensure_complete(&targets, &problems)?;
    Ok(rollouts.broken().count() as u64)
}

/// The policies of `--against`.
async fn baseline(args: &Args) -> Result<Option<Routes>> {
    if args.against.is_empty() {
        return Ok(None);
    }
    ensure!(
        policies::are_given(args)?,
        "--against names the policies before a change, so give those after it with -p; to try \
         files against what is served, write -p SOURCE --against {SERVED}"
    );
    let mut options = args.policies.clone();
    let sources = args.against.iter().filter(|text| *text != SERVED);
    options.sources = sources.map(|text| Source::from(text.as_str())).collect();
    let loaded = match args.against.iter().any(|text| text == SERVED) {
        true => policies::served(args, options).await,
        false => policies::given(args, options).await,
    };
    let Policies { routes, problems, .. } = loaded.context("cannot load --against")?;
    ensure!(problems.is_empty(), "cannot load --against:\n{}", problems.join("\n"));
    Ok(Some(routes))
}

fn write_table(rollouts: &Rollouts, has_baseline: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut row = |cells: [&str; 6]| {
        let [namespace, owner, policy, mode, kinds, message] = cells.map(plain);
        writeln!(out, "{namespace:<20} {owner:<32} {policy:<24} {mode:<8} {kinds:<26} {message}")
    };
    let count = rollouts.broken().count();
    if count > 0 {
        row(["NAMESPACE", "OWNER", "POLICY", "MODE", "REFUSES", "MESSAGE"])?;
    }
    for Broken { namespace, owner, breakages } in rollouts.broken() {
        let owner = format!("{}/{}", owner.kind, owner.name);
        for each in breakages {
            let mut message = each.verdict.outcome.message().unwrap_or_default();
            if each.verdict.outcome.name() == "fault" {
                message.insert_str(0, "fault: ");
            }
            if each.object != owner {
                message = format!("{}: {message}", each.object);
            }
            let kinds = each.kinds.join(",");
            row([namespace, &owner, &each.verdict.policy, &mode(each), &kinds, &message])?;
        }
    }
    let Rollouts { objects, known, .. } = rollouts;
    match has_baseline {
        true => writeln!(
            out,
            "{objects} objects rolled out, {count} owners would newly break; {known} violations \
             that are not new are left out"
        ),
        false => writeln!(out, "{objects} objects rolled out, {count} owners would break"),
    }
}

fn mode(breakage: &Breakage) -> String {
    if breakage.is_shadow { "shadow".into() } else { breakage.verdict.mode.to_string() }
}

fn to_json(rollouts: &Rollouts, problems: &[String]) -> Value {
    let result = |each: &Breakage| {
        let mut result = json!(each.verdict);
        result["mode"] = mode(each).into();
        result["object"] = json!(each.object);
        result["kinds"] = json!(each.kinds);
        result
    };
    let owner = |Broken { namespace, owner, breakages }: &Broken| {
        let mut entry = json!(owner);
        if !namespace.is_empty() {
            entry["namespace"] = json!(namespace);
        }
        entry["results"] = breakages.iter().map(result).collect();
        entry
    };
    json!({
        "owners": Vec::from_iter(rollouts.broken().map(owner)),
        "objects": rollouts.objects,
        "violations": rollouts.broken().map(|each| each.breakages.len()).sum::<usize>(),
        "known": rollouts.known,
        "problems": problems,
    })
}

fn write_sarif(rollouts: &Rollouts, out: &mut dyn Write) -> io::Result<()> {
    let mut sarif = Sarif::begin(out)?;
    for Broken { namespace, owner, breakages } in rollouts.broken() {
        let (path, location) = sarif_location(namespace, &owner.kind, &owner.name);
        for each in breakages {
            let mut decision = Decision::default();
            decision.outcomes.push(each.verdict.clone());
            let title = format!("{path}{}", if each.is_shadow { ", under the shadow" } else { "" });
            sarif.add(&title, &location, &decision, out)?;
        }
    }
    sarif.end(out)
}
