//! Two threads keep the routes current, away from requests: one loads and one plans.
//!
//! If either thread dies, the server keeps its current routes and says so in `/health`. Exiting
//! would be worse, since the same cause would probably end every replica.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tollgate_api::json::TREE_STACK_BYTES;
use tollgate_engine::health::Health;
use tollgate_engine::load::{Reloader, StartError};
use tollgate_engine::serving::{Catalog, Publisher};

/// Starts both threads. The receiver learns when the first routes are published, or why not.
pub fn start(
    mut reloader: Reloader,
    mut publisher: Publisher,
    catalog: watch::Receiver<Arc<Catalog>>,
    health: Arc<Health>,
) -> io::Result<oneshot::Receiver<Result<(), StartError>>> {
    let (report, started) = oneshot::channel();
    let (loaded, first_load) = oneshot::channel();
    let own_health = health.clone();
    supervise("reload", health.clone(), async move || {
        let started = reloader.start().await;
        if started.is_err() | loaded.send(started).is_err() {
            return;
        }
        reloader.run(&own_health, || catalog.borrow().plan.obstacle.is_some()).await;
    })?;
    supervise("plan", health, async move || {
        let Ok(started) = first_load.await else { return };
        let started: Result<(), _> = started.map(|()| publisher.step());
        if started.is_err() | report.send(started).is_err() {
            return;
        }
        publisher.run().await;
    })?;
    Ok(started)
}

fn supervise(
    name: &'static str,
    health: Arc<Health>,
    work: impl AsyncFnOnce() + Send + 'static,
) -> io::Result<std::thread::JoinHandle<()>> {
    let runtime = Handle::current();
    std::thread::Builder::new().name(name.into()).stack_size(TREE_STACK_BYTES).spawn(move || {
        if catch_unwind(AssertUnwindSafe(|| runtime.block_on(work()))).is_err() {
            let error = format!(
                "the {name} thread has died, so no change takes effect; restart this replica"
            );
            tracing::error!(error, "cannot follow changes");
            health.report_while_down(name, Some(error));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_thread_that_dies_shows_in_health() {
        let health = Arc::new(Health::default());
        supervise("reload", health.clone(), async || panic!("a fault in loading"))
            .unwrap()
            .join()
            .unwrap();
        assert!(health.parts()["reload"][0].contains("has died"));
    }
}
