//! `Watcher` notices that files have changed, however they were replaced.
//!
//! Kernel events and a poll only prompt a comparison of the files' stamps. The comparison decides,
//! so a missed event delays a change but cannot lose it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, EventKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::Files;

/// How long files must be still before they are read. It is most of the time that an edit takes.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// The pause after an event that changed none of the files. It doubles while such events go on.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_secs(1);
/// Files that keep changing are read anyway after this many debounces.
const MAX_DEBOUNCES: usize = 20;

pub struct Watcher {
    kernel: Option<RecommendedWatcher>,
    directories: BTreeSet<PathBuf>,
    prompt: Arc<Notify>,
}

impl Default for Watcher {
    fn default() -> Self {
        let prompt = Arc::new(Notify::new());
        let sender = prompt.clone();
        let kernel = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let is_closing = |kind| kind == EventKind::Access(AccessKind::Close(AccessMode::Write));
            if !event.is_ok_and(|event| event.kind.is_access() && !is_closing(event.kind)) {
                sender.notify_one();
            }
        })
        .inspect_err(|error| tracing::warn!(%error, "cannot watch files; polling only"));
        Self { kernel: kernel.ok(), directories: BTreeSet::new(), prompt }
    }
}

impl Watcher {
    /// Returns once any of `files` needs reading again and has stopped changing.
    pub async fn changed(&mut self, files: &Files) {
        self.watch(files.directories());
        let mut pause = FIRST_PAUSE;
        while !files.need_reading() {
            if timeout(POLL, self.prompt.notified()).await.is_err() {
                pause = FIRST_PAUSE;
            } else if !files.need_reading() {
                // A busy neighbour, such as a log file, must not keep this loop spinning.
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
        for _ in 0..MAX_DEBOUNCES {
            let before = files.restamped();
            sleep(DEBOUNCE).await;
            if !before.differ() {
                return;
            }
        }
    }

    fn watch(&mut self, directories: BTreeSet<PathBuf>) {
        let Some(kernel) = &mut self.kernel else { return };
        // The poll covers whatever cannot be watched, such as a directory that is gone.
        for directory in self.directories.difference(&directories) {
            kernel.unwatch(directory).ok();
        }
        for directory in &directories {
            kernel.watch(directory, RecursiveMode::NonRecursive).ok();
        }
        self.directories = directories;
    }
}
