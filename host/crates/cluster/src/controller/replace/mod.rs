//! Under `--follow ENGINE=replace`, the leader does the engine's own writing: each resource's
//! status, Gatekeeper's Constraint CRDs, and the removal of the engine's finalizers.
//!
//! It begins once the engine's webhook configurations are gone. Until then the engine may still be
//! running, and the two would undo each other's writes without end.

mod constraint_crds;
mod leftovers;
mod standings;
mod writes;

use futures_util::future::{OptionFuture, select_all};
use tollgate_engine::load::Watched;
use tollgate_engine::load::followed::{FollowedResource, Role, Stage};
use tollgate_foreign::replace::{REPLACEABLE, Replaceable};
use tollgate_plan::{Peers, Roster};

use self::constraint_crds::ConstraintCrds;
use self::leftovers::Leftovers;
use self::standings::Standings;
use self::writes::Writes;
use super::context::Context;
use super::pass::Pass;
use super::register::Omissions;
use super::term::Term;

/// The leader's work in the place of every engine that it replaces.
pub struct Replacements<'a>(Vec<Replacement<'a>>);

struct Replacement<'a> {
    context: &'a Context,
    watched: &'a Watched,
    engine: &'static Replaceable,
    leftovers: Leftovers,
    /// None for an engine that has no templates.
    constraint_crds: Option<ConstraintCrds>,
    writes: Writes,
}

impl<'a> Replacements<'a> {
    pub fn new(context: &'a Context) -> Self {
        let Some(watched) = &context.options.resources else { return Self(Vec::new()) };
        let is_replaced = |engine: &&Replaceable| {
            watched.followed.follow.stage(engine.name) == Some(Stage::Replace)
        };
        let replacement = |engine: &'static Replaceable| Replacement {
            context,
            watched,
            engine,
            leftovers: Leftovers::watch(&context.client, engine),
            constraint_crds: ConstraintCrds::watch(&context.client, engine),
            writes: Writes::default(),
        };
        Self(REPLACEABLE.into_iter().filter(is_replaced).map(replacement).collect())
    }

    pub async fn changed(&mut self) {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.0.iter_mut().map(|each| Box::pin(each.changed()))).await;
    }

    pub async fn keep(
        &mut self,
        term: &Term,
        peers: &Roster,
        omissions: &Omissions,
        pass: &mut Pass,
    ) {
        for replacement in &mut self.0 {
            replacement.keep(term, peers, omissions, pass).await;
        }
    }
}

impl Replacement<'_> {
    async fn changed(&mut self) {
        let crds = self.constraint_crds.as_mut().map(ConstraintCrds::changed);
        tokio::select! {
            () = self.leftovers.changed() => {}
            Some(()) = OptionFuture::from(crds) => {}
        }
    }

    async fn keep(&mut self, term: &Term, peers: &Roster, omissions: &Omissions, pass: &mut Pass) {
        if !self.leftovers.is_engine_gone(pass) {
            return;
        }
        let Self { context, watched, engine, .. } = *self;
        let catalog = context.catalog.borrow().clone();
        let peers = Peers::read(peers, &catalog.plan.announcement);
        let standings = Standings::new(&catalog, &peers, omissions);
        let may_have_status =
            |it: &&FollowedResource| it.engine == engine.name && it.role != Role::Exception;
        let mut findings = Vec::new();
        for resource in catalog.loaded.followed.iter().filter(may_have_status) {
            let Some(object) = watched.followed.object(resource) else { continue };
            let mut standing = standings.of(resource);
            if let Some(crds) = &mut self.constraint_crds
                && resource.role == Role::Template
            {
                crds.keep(term, resource, &object, &mut standing, pass).await;
            }
            findings.push((resource, object, standing));
        }
        if let Some(crds) = &mut self.constraint_crds {
            crds.forget_the_rest();
        }
        let site = writes::Site { context, watched, engine, term };
        self.writes.keep(&site, findings, pass).await;
    }
}
