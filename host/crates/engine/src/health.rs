//! `Health` holds readiness, for probes, and the errors of each part of the server, for people.
//!
//! A server that was once ready stays ready when a part fails, since it still has policies to
//! serve. The exception is a replica that alone has lost the API server.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

const STANDBY: &str = "it does not lead (--readiness leader-only)";

#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
    /// Why the other replicas are to take its requests, while they are. Every answer reads it.
    isolation: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct State {
    /// The conditions for readiness by name. One that fails holds the reason.
    checks: BTreeMap<&'static str, Option<String>>,
    /// Whether all checks have passed at once. After that none can fail again.
    was_ready: bool,
    shutting_down: bool,
    /// Under `--readiness leader-only`, while another replica leads.
    is_standby: bool,
    parts: BTreeMap<&'static str, Vec<String>>,
}

pub struct Readiness {
    pub ready: bool,
    pub checks: Vec<(&'static str, Option<String>)>,
}

impl Health {
    /// Holds readiness back until `check` passes. It has no effect once the server has been ready,
    /// so each check must fail for the first time before all the others have passed.
    pub fn fail_check(&self, check: &'static str, reason: &str) {
        let mut state = self.state();
        if !state.was_ready
            && state.checks.insert(check, Some(reason.into())).flatten().as_deref() != Some(reason)
        {
            // The log's field for a check is `gate`, which operators' queries rely on.
            tracing::info!(gate = check, reason, "not ready");
        }
    }

    pub fn pass_check(&self, check: &'static str) {
        let mut state = self.state();
        state.checks.insert(check, None);
        state.was_ready |= state.checks.values().all(Option::is_none);
    }

    pub fn was_ready(&self) -> bool {
        self.state().was_ready
    }

    pub fn set_standby(&self, is_standby: bool) {
        if !std::mem::replace(&mut self.state().is_standby, is_standby) && is_standby {
            tracing::info!(gate = "active", reason = STANDBY, "not ready");
        }
    }

    /// Makes the server unready for this reason, or with None, ready again.
    pub fn set_isolated(&self, reason: Option<String>) {
        match &reason {
            Some(reason) => tracing::warn!(gate = "connected", reason, "not ready"),
            None => tracing::info!(gate = "connected", "ready again"),
        }
        self.isolation.send_replace(reason);
    }

    pub fn is_isolated(&self) -> bool {
        self.isolation.borrow().is_some()
    }

    pub async fn wait_until_isolated(&self) {
        let mut isolation = self.isolation.subscribe();
        isolation.wait_for(Option::is_some).await.ok();
    }

    pub fn begin_shutdown(&self) {
        self.state().shutting_down = true;
    }

    pub fn readiness(&self) -> Readiness {
        let state = self.state();
        let shutdown = ("shutdown", state.shutting_down.then(|| "shutting down".to_owned()));
        let standby = state.is_standby.then(|| ("active", Some(STANDBY.to_owned())));
        let isolation = self.isolation.borrow().clone().map(|reason| ("connected", Some(reason)));
        let ready =
            state.was_ready && !state.shutting_down && !state.is_standby && isolation.is_none();
        let checks = state.checks.clone().into_iter();
        Readiness {
            ready,
            checks: checks.chain(standby).chain(isolation).chain([shutdown]).collect(),
        }
    }

    /// Sets the errors of a part, which is up if it has none. Returns whether they changed.
    pub fn report(&self, part: &'static str, errors: Vec<String>) -> bool {
        self.state().parts.insert(part, errors.clone()) != Some(errors)
    }

    /// Like [`Self::report`], for a part that is listed only while it is down.
    pub fn report_while_down(&self, part: &'static str, error: Option<String>) {
        match error {
            Some(error) => self.state().parts.insert(part, vec![error]),
            None => self.state().parts.remove(part),
        };
    }

    pub fn parts(&self) -> BTreeMap<&'static str, Vec<String>> {
        self.state().parts.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_ready_once_all_checks_pass_and_then_only_three_things_undo_that() {
        type Step = (&'static str, fn(&Health), bool);
        let steps: [Step; 11] = [
            ("a check is pending", |it| it.fail_check("policies", "loading"), false),
            ("another is", |it| it.fail_check("certificate", "none yet"), false),
            ("one passes", |it| it.pass_check("policies"), false),
            ("both pass", |it| it.pass_check("certificate"), true),
            ("a check fails later", |it| it.fail_check("policies", "broken"), true),
            ("a part fails", |it| it.report_while_down("reload", Some("panic".into())), true),
            ("it stands by", |it| it.set_standby(true), false),
            ("it leads", |it| it.set_standby(false), true),
            ("it is cut off", |it| it.set_isolated(Some("alone".into())), false),
            ("it is back", |it| it.set_isolated(None), true),
            ("it shuts down", Health::begin_shutdown, false),
        ];
        let health = Health::default();
        for (event, step, is_ready) in steps {
            step(&health);
            let readiness = health.readiness();
            assert_eq!(readiness.ready, is_ready, "{event}");
            assert_eq!(
                readiness.checks.iter().all(|(_, reason)| reason.is_none()),
                is_ready,
                "{event}"
            );
        }
    }
}
