//! The requests that every check sends, as bits, so that judging all of them takes a few operations.
//!
//! There is one probe for each flaw, resource and namespace. A family is a policy with all that it
//! is edited or renamed into. Each looks for two flaws of its own, so that none can hide another's
//! lapse. A mutator also appends its family's mark, which is counted on the probes of its first flaw.

pub type Probes = u128;

pub const FAMILIES: usize = 10;
pub const RESOURCES: [&str; 2] = ["pods", "services"];
pub const NAMESPACES: [&str; 2] = ["prod", "dev"];

/// The last flaw is that of a request which no policy objects to.
pub const ALL: Probes = (1 << (4 * (2 * FAMILIES + 1))) - 1;

pub fn with_flaw(family: usize, flaw: usize) -> Probes {
    0b1111 << (4 * (2 * family + flaw))
}

pub fn of_family(family: usize) -> Probes {
    with_flaw(family, 0) | with_flaw(family, 1)
}

pub fn marked_by(family: usize) -> Probes {
    with_flaw(family, 0)
}

pub fn for_resource(name: &str) -> Probes {
    let first = ALL / 0b1111 * 0b0011;
    RESOURCES.iter().position(|each| *each == name).map_or(0, |at| first << (2 * at))
}

pub fn in_namespace(name: &str) -> Probes {
    let first = ALL / 0b1111 * 0b0101;
    NAMESPACES.iter().position(|each| *each == name).map_or(0, |at| first << at)
}

pub fn union(all: impl IntoIterator<Item = Probes>) -> Probes {
    all.into_iter().fold(0, |union, each| union | each)
}

/// Names the first of them.
pub fn describe(probes: Probes) -> String {
    let bit = probes.trailing_zeros() as usize;
    let resource = RESOURCES[bit / 2 % 2];
    let namespace = NAMESPACES[bit % 2];
    match bit / 8 {
        FAMILIES => format!("flawless {resource} in {namespace}"),
        family => format!("{resource} in {namespace} with flaw {} of family {family}", bit / 4 % 2),
    }
}
