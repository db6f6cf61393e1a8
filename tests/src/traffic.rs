//! Requests through the API server that must each get the right verdict.

use crate::{chart::Release, client::Failure, load::Load, review::pod_manifest};

impl Release {
    /// A harmless and a privileged pod in turn, each of which must get the right verdict.
    pub fn traffic(&self) -> Load {
        self.wait_until_enforced();
        let admin = self.cluster.admin();
        Load::start(3, move || {
            [false, true].into_iter().try_for_each(|is_privileged| {
                let pod = pod_manifest("load", is_privileged);
                let answer = admin.create("/api/v1/namespaces/default/pods?dryRun=All", &pod);
                let is_right = match is_privileged {
                    true => answer.status == 403 && answer.message().contains("is privileged"),
                    false => answer.status == 201,
                };
                let wrong = || {
                    let status = answer.status;
                    let message = answer.message();
                    Failure::Call(format!("privileged={is_privileged} got {status}: {message}"))
                };
                is_right.then_some(()).ok_or_else(wrong)
            })
        })
    }
}
