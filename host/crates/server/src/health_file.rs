//! `--health-file` keeps a file fresh for exec probes.

use std::path::PathBuf;
use std::time::Duration;

/// A file that is rewritten for as long as the async runtime makes progress, and removed on drop.
pub struct HealthFile(PathBuf, tokio::task::JoinHandle<()>);

impl HealthFile {
    pub fn keep(path: PathBuf, interval: Duration) -> std::io::Result<Self> {
        let target = path.clone();
        // Without truncating, so that a probe never finds it empty.
        let write = move || {
            let mut file =
                std::fs::File::options().create(true).write(true).truncate(false).open(&target)?;
            std::io::Write::write_all(&mut file, b"ok").and_then(|()| file.set_len(2))
        };
        write()?;
        let writer = tokio::spawn(async move {
            loop {
                tokio::time::sleep(interval).await;
                if let Err(error) = write() {
                    tracing::warn!(%error, "cannot write the health file");
                }
            }
        });
        Ok(Self(path, writer))
    }
}

impl Drop for HealthFile {
    fn drop(&mut self) {
        self.1.abort();
        std::fs::remove_file(&self.0).ok();
    }
}
