//! `audit --watch` reloads its policies as a server does, and hands each load to the watcher.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::{NamedTempFile, TempDir};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tollgate_api::json::TREE_STACK_BYTES;
use tollgate_cluster::installation::Installation;
use tollgate_cluster::{Caches, audit, resources};
use tollgate_engine::findings::Interception;
use tollgate_engine::health::Health;
use tollgate_engine::load::{Reloader, StartError, Tolerance};
use tollgate_engine::source::Source;

use super::{Args, policies};
use crate::check::cluster::{Served, find};
use crate::{Finding, print};

/// The key of the chart's ConfigMap that holds its policies.
const CONFIG_FILE: &str = "policies.yaml";
const CONFIG_POLL: Duration = Duration::from_secs(2);

pub async fn run(args: Args) -> Result<Finding> {
    // The first process of a container is not ended by a signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // The copy of the ConfigMap, if one is needed.
    let folder = (!policies::are_given(&args)?).then(TempDir::new).transpose()?;
    tokio::select! {
        failed = watch(&args, folder.as_ref().map(TempDir::path)) => failed,
        _ = terminate.recv() => Ok(Finding::Clean),
        _ = interrupt.recv() => Ok(Finding::Clean),
    }
}

/// With a `folder`, the policies are those that the replicas serve. It returns only if it fails.
async fn watch(args: &Args, folder: Option<&Path>) -> Result<Finding> {
    let mut options = args.policies.clone();
    let (sources, watched, launch) = match folder {
        None => {
            options.expand_chart_values()?;
            let launch = policies::launch(args, &options)?;
            let watched = resources::watch_as(&launch);
            if let Some(watched) = &watched {
                watched.listed().await?;
            }
            (std::mem::take(&mut options.sources), watched, launch)
        }
        Some(folder) => {
            let Served { mut sources, watched, launch, installation, .. } =
                find(&mut options, args.service.as_ref()).await?;
            ensure!(
                sources.len() == launch.sources.len(),
                "the replicas serve files that only they have; give all their sources with -p"
            );
            if let Some(installation) = installation {
                follow_config(installation, &mut sources, folder)?;
            }
            (sources, watched, launch)
        }
    };
    let exempt_namespaces = launch.exempt_namespaces.into_iter().collect();
    let loader = options
        .load
        .loader_polling(Some(args.poll_interval))?
        .with_lookups(Arc::new(Caches::default()))
        .intercepting(Interception { exempt_namespaces })
        .bounding_teams(launch.teams);
    let reloader = Reloader::new(loader, sources, watched, Tolerance::Everything);
    let loaded = reloader.loaded();
    let (started, ended) = start(reloader)?;
    started.await.context("loading panicked")??;
    let on_current = |objects| {
        drop(print(|out| writeln!(out, "{objects} objects audited, and the reports are current")))
    };
    tokio::select! {
        failed = audit::watch(loaded, args.resync_interval, on_current) => {
            match failed.context("cannot list the Namespaces")? {}
        }
        _ = ended => bail!("reloading panicked"),
    }
}

type Started = oneshot::Receiver<Result<(), StartError>>;

/// Loading blocks, so it has a thread. The second receiver wakes if that thread ends.
fn start(mut reloader: Reloader) -> std::io::Result<(Started, oneshot::Receiver<()>)> {
    let (report, started) = oneshot::channel();
    let (alive, ended) = oneshot::channel::<()>();
    let runtime = tokio::runtime::Handle::current();
    let thread = std::thread::Builder::new().name("reload".into()).stack_size(TREE_STACK_BYTES);
    thread.spawn(move || {
        let _alive = alive;
        runtime.block_on(async {
            let result = reloader.start().await;
            let has_started = result.is_ok();
            // A policy whose look-ups cannot answer yet would fault on every object.
            let loaded = reloader.loaded().borrow().clone();
            for grants in loaded.policies.iter().filter_map(|policy| policy.grants()) {
                grants.ready().await.ok();
            }
            drop(loaded);
            if report.send(result).is_ok() && has_started {
                reloader.run(&Health::default(), || false).await;
            }
        })
    })?;
    Ok((started, ended))
}

/// Puts a file in place of the text of the chart's ConfigMap, and keeps it current as a kubelet would.
fn follow_config(installation: Installation, sources: &mut [Source], folder: &Path) -> Result<()> {
    let mut texts = sources.iter_mut().filter(|source| matches!(source, Source::Text { .. }));
    let path = folder.join(CONFIG_FILE);
    let copy = Source::Documents(path.clone());
    let Some(Source::Text { mut text, name }) = texts.next().map(|it| std::mem::replace(it, copy))
    else {
        return Ok(());
    };
    replace(&path, &text).with_context(|| format!("cannot keep a copy of {name}"))?;
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(CONFIG_POLL).await;
            // The watcher already says when the API server cannot be reached.
            let Ok(Some(latest)) = installation.config_file(CONFIG_FILE).await else { continue };
            if latest != text {
                match replace(&path, &latest) {
                    Ok(()) => text = latest,
                    Err(error) => tracing::warn!("cannot keep a copy of {name}: {error}"),
                }
            }
        }
    });
    Ok(())
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    std::fs::write(&draft, text)?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}
