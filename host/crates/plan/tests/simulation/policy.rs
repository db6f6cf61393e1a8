//! A policy as its author means it, and the version that loading makes of it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde_json::{from_value, json};
use tollgate_api::config::{Mode, Phase, PolicyDocument, Rule, Selector};
use tollgate_api::digest::Digest;
use tollgate_plan::Version;

use crate::probes::{self, FAMILIES, NAMESPACES, Probes, RESOURCES};

/// The module that needs no registry.
pub const BUILT_IN: &str = "std:check";
/// The API server refuses a configuration in which a rule names this resource.
const REFUSED_RESOURCE: &str = "refused";

/// The namespace of a team, or None for the cluster.
pub type Owner = Option<&'static str>;
pub const OWNERS: [Owner; 3] = [None, Some(NAMESPACES[0]), Some(NAMESPACES[1])];

/// One for each namespace, which selects it alone.
pub static SELECTORS: LazyLock<[Selector; 2]> = LazyLock::new(|| {
    let selector = |name| json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    NAMESPACES.map(|name| from_value(selector(name)).unwrap())
});

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Policy {
    pub name: String,
    pub family: usize,
    /// Which of its family's flaws it denies.
    pub flaws: &'static [usize],
    pub resources: &'static [&'static str],
    /// The position of the one namespace that it selects.
    pub selects: Option<usize>,
    pub excludes: Option<&'static str>,
    pub mutates: bool,
    pub fails_open: bool,
    pub audits: bool,
    /// Policies with the same number, phase and selector form a chain.
    pub path: Option<usize>,
    pub module: String,
    /// A setting that changes nothing but the revision.
    pub stamp: u32,
    /// It loads, but the API server refuses its rules.
    pub is_refused: bool,
    pub defect: Option<Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Defect {
    DoesNotLoad,
    /// It loads, and would deny everything.
    FailsItsTest,
}

/// Families 0 to 2 are Policy resources, 3 to 5 are in files, and each team has two.
pub fn is_in_files(family: usize) -> bool {
    (3..6).contains(&family)
}

pub fn owner_of(family: usize) -> Owner {
    family.checked_sub(6).map(|at| NAMESPACES[at / 2])
}

pub fn probes_of(owner: Owner) -> Probes {
    probes::union((0..FAMILIES).filter(|family| owner_of(*family) == owner).map(probes::of_family))
}

impl Policy {
    pub fn plain(name: String, family: usize) -> Self {
        Self {
            name,
            family,
            flaws: &[0],
            resources: &RESOURCES[..1],
            selects: None,
            excludes: None,
            mutates: false,
            fails_open: false,
            audits: false,
            path: None,
            module: BUILT_IN.into(),
            stamp: 0,
            is_refused: false,
            defect: None,
        }
    }

    pub fn owner(&self) -> Owner {
        owner_of(self.family)
    }

    /// Clears what the policy may not have.
    pub fn confine(&mut self) {
        if let Some(team) = self.owner() {
            self.selects = NAMESPACES.iter().position(|name| *name == team);
            self.excludes = None;
            self.path = None;
            self.module = BUILT_IN.into();
        }
        // A refusal is of a whole chain, so one that is refused has a chain to itself.
        if self.is_refused {
            self.path = self.path.map(|_| FAMILIES + self.family);
        }
    }

    /// The probes that it finds fault with, whatever its mode.
    pub fn objections(&self) -> Probes {
        let own = self.flaws.iter().map(|at| probes::with_flaw(self.family, *at));
        self.matches() & if self.defect.is_some() { probes::ALL } else { probes::union(own) }
    }

    /// The probes that it would patch, whatever its mode.
    pub fn patches(&self) -> Probes {
        if self.mutates { self.matches() & probes::marked_by(self.family) } else { 0 }
    }

    pub fn mode(&self) -> Mode {
        if self.audits { Mode::Audit } else { Mode::Enforce }
    }

    pub fn phase(&self) -> Phase {
        if self.mutates { Phase::Mutate } else { Phase::Validate }
    }

    /// Remembered, since making a revision is the slowest part of a step.
    pub fn version(&self, has_loaded: bool) -> Arc<Version> {
        thread_local! {
            static MADE: RefCell<HashMap<(Policy, bool), Arc<Version>>> = RefCell::default();
        }
        let make = || {
            let module = has_loaded.then(|| Digest::of(&self.module));
            Version::new(self.document(), &[], [module, None])
        };
        MADE.with_borrow_mut(|made| {
            made.entry((self.clone(), has_loaded)).or_insert_with(make).clone()
        })
    }

    fn matches(&self) -> Probes {
        probes::union(self.resources.iter().map(|name| probes::for_resource(name)))
            & self.selects.map_or(probes::ALL, |at| probes::in_namespace(NAMESPACES[at]))
            & !self.excludes.map_or(0, probes::in_namespace)
    }

    fn document(&self) -> PolicyDocument {
        let phase = self.phase();
        // One path has one entry, so a new selector or phase there cannot be made before the old
        // one breaks. That is a known limit, and here such a change moves the path as well.
        let selected = self.selects.map_or("all", |at| NAMESPACES[at]);
        let refused = self.is_refused.then_some(&REFUSED_RESOURCE);
        let resources: Vec<_> = self.resources.iter().chain(refused).collect();
        let spec = json!({
            "module": self.module,
            "settings": [self.family, self.flaws, self.defect.is_some(), self.stamp],
            "phase": phase,
            "path": self.path.map(|number| format!("/{phase}/{selected}-{number}")),
            "mode": self.mode(),
            "failurePolicy": if self.fails_open { "Ignore" } else { "Fail" },
            "rules": [{"apiGroups": [""], "resources": resources, "operations": ["CREATE"]}],
            "namespaceSelector": self.selects.map(|at| SELECTORS[at].clone()).unwrap_or_default(),
            "namespaces": self.owner().as_slice(),
            "excludeNamespaces": self.excludes.as_slice(),
        });
        PolicyDocument { name: self.name.clone(), spec: from_value(spec).unwrap() }
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, flaws, resources, module, .. } = self;
        let label = label(&self.version(true));
        write!(f, "{label} {module} flaws {flaws:?} of {}", resources.join("+"))?;
        let traits = [
            self.selects.map(|at| format!("only in {}", NAMESPACES[at])),
            self.excludes.map(|name| format!("not in {name}")),
            self.mutates.then(|| "mutates".into()),
            self.fails_open.then(|| "fails open".into()),
            self.path.map(|number| format!("path {number}")),
            self.is_refused.then(|| "is refused".into()),
            self.defect.map(|defect| format!("{name} {defect:?}")),
        ];
        traits.iter().flatten().try_for_each(|each| write!(f, ", {each}"))
    }
}

pub fn family_of(version: &Version) -> usize {
    version.spec.settings[0].as_u64().unwrap() as usize
}

/// The probes that a version's module denies if it is asked.
pub fn denials_of(version: &Version) -> Probes {
    let settings = &version.spec.settings;
    let flaws = settings[1].as_array().unwrap().iter().map(|at| at.as_u64().unwrap() as usize);
    let own = probes::union(flaws.map(|at| probes::with_flaw(family_of(version), at)));
    if settings[2] == true { probes::ALL } else { own }
}

pub fn is_refused(rules: &[Rule]) -> bool {
    rules.iter().flat_map(|rule| &rule.resources).any(|name| name == REFUSED_RESOURCE)
}

/// How a trace names a version.
pub fn label(version: &Version) -> String {
    let audit = if version.enforces() { "" } else { "(audit)" };
    let fault = if version.is_available() { "" } else { "(faults)" };
    format!("{}@{}{audit}{fault}", version.name, &version.revision[..3])
}
