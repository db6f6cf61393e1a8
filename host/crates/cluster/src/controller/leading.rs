//! This module switches a replica between following and leading, and sets its readiness to match.

use std::convert::Infallible;

use tokio::sync::watch;
use tokio::time::timeout;
use tollgate_engine::metrics::METRICS;

use super::context::{Context, Standby};
use super::error::InitTimeout;
use super::reconcile::{FirstReconcile, Reconciler};
use super::replicas::Replicas;
use super::term::Term;
use super::{endpoints, observe};

/// The readiness check that fails until a replica knows whether it leads and, if so, has reconciled once.
pub const LEADER_CHECK: &str = "leader";
const SERVICE_CHECK: &str = "service";

pub async fn run(
    context: &Context,
    replicas: &Replicas,
    term: Term,
    holder: watch::Receiver<Option<String>>,
) -> InitTimeout {
    let (lacks_endpoint, lack) =
        watch::channel(Some("its endpoints are not listed yet".to_owned()));
    tokio::select! {
        never = report_service(context, lacks_endpoint) => match never {},
        never = stand_by(context, holder) => match never {},
        late = take_turns(context, replicas, term, lack) => late,
    }
}

async fn take_turns(
    context: &Context,
    replicas: &Replicas,
    mut term: Term,
    mut lack: watch::Receiver<Option<String>>,
) -> InitTimeout {
    let health = &context.health;
    term.decided().await;
    loop {
        if !term.is_running() {
            health.pass_check(SERVICE_CHECK);
            health.pass_check(LEADER_CHECK);
            term.begun().await;
        }
        let _leading = Leading::begin(context);
        let (progress, reported) = watch::channel(FirstReconcile::default());
        let reconciler = Reconciler::new(context, replicas, term.clone());
        tokio::select! {
            biased;
            () = term.ended() => {}
            Some(late) = become_ready(context, reported, &mut lack) => return late,
            never = reconciler.run(progress) => match never {},
        }
    }
}

/// Passes the leader's readiness checks after its first reconcile. Only a replica that has never been ready can
/// time out, since a slow reconcile must not end one that serves.
async fn become_ready(
    context: &Context,
    mut progress: watch::Receiver<FirstReconcile>,
    lack: &mut watch::Receiver<Option<String>>,
) -> Option<InitTimeout> {
    let Context { health, options, .. } = context;
    if options.service.is_none() || health.was_ready() {
        return None;
    }
    health.fail_check(LEADER_CHECK, "it leads, and its first reconcile is not done");
    let reconciled = async {
        while let Some(reason) = { progress.borrow_and_update().unfinished() } {
            health.fail_check(
                LEADER_CHECK,
                &format!("it leads, and its first reconcile is not done: {reason}"),
            );
            observe::changed(Some(&mut progress)).await;
        }
    };
    if timeout(options.init_timeout, reconciled).await.is_err() {
        let reason = progress.borrow().unfinished().unwrap_or_default();
        return Some(InitTimeout { limit: options.init_timeout, reason });
    }
    while let Some(reason) = { lack.borrow_and_update().clone() } {
        health.fail_check(SERVICE_CHECK, &reason);
        health.pass_check(LEADER_CHECK);
        observe::changed(Some(&mut *lack)).await;
    }
    health.pass_check(SERVICE_CHECK);
    health.pass_check(LEADER_CHECK);
    None
}

async fn report_service(context: &Context, lack: watch::Sender<Option<String>>) -> Infallible {
    let Some(service) = &context.options.service else { return std::future::pending().await };
    let mut slices = endpoints::watch(context, service);
    loop {
        let trouble = endpoints::trouble(&slices.borrow_and_update(), service);
        context.health.report("service", trouble.iter().cloned().collect());
        lack.send_replace(trouble);
        observe::changed(Some(&mut slices)).await;
    }
}

/// Keeps a non-leader unready under `--readiness leader-only`. It goes by the last holder seen, so
/// losing the API server changes nothing.
async fn stand_by(context: &Context, mut holder: watch::Receiver<Option<String>>) -> Infallible {
    loop {
        let is_active = holder.borrow_and_update().as_ref() == Some(&context.options.pod);
        context.health.set_standby(context.options.standby == Some(Standby::Unready) && !is_active);
        observe::changed(Some(&mut holder)).await;
    }
}

/// A guard that shows a term as leader in the log, the metrics and `/health`, however it ends.
struct Leading<'a>(&'a Context);

impl<'a> Leading<'a> {
    fn begin(context: &'a Context) -> Self {
        tracing::info!("leading");
        METRICS.leader.set(1);
        Self(context)
    }
}

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        tracing::info!("no longer leading");
        METRICS.leader.set(0);
        self.0.health.report("reconcile", Vec::new());
    }
}
