//! The builtins for arrays, sets, objects and graphs.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_api::review::Fault;

use super::{Builtin, Call, MAX_ITEMS, Term, too_many};

/// The longest path through a graph, which bounds the recursion.
const MAX_PATH: usize = 256;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "object.subset" => {
            plain!(|call| includes(call.arguments.first()?, call.arguments.get(1)?)?)
        }
        "numbers.range_step" => |call| range(call).transpose(),
        "graph.reachable_paths" => |call| paths(call).transpose(),
        "cast_array" => |call| Ok(items(call).map(Term::Array)),
        "cast_set" => |call| Ok(items(call).map(|items| Term::Set(items.into_iter().collect()))),
        "cast_boolean" => |call| Ok(only(call, |it| matches!(it, Term::Bool(_)))),
        "cast_null" => |call| Ok(only(call, |it| matches!(it, Term::Null))),
        "cast_object" => |call| Ok(only(call, |it| matches!(it, Term::Object(_)))),
        "cast_string" => |call| Ok(only(call, |it| matches!(it, Term::String(_)))),
        _ => return None,
    })
}

fn only(call: &Call, is_wanted: fn(&Term) -> bool) -> Option<Term> {
    call.arguments.first().filter(|it| is_wanted(it)).cloned()
}

fn items(call: &Call) -> Option<Vec<Term>> {
    Some(call.arguments.first()?.items()?.into_iter().cloned().collect())
}

fn includes(whole: &Term, part: &Term) -> Option<bool> {
    Some(match (whole, part) {
        (Term::Object(whole), Term::Object(part)) => {
            part.iter().all(|(key, wanted)| match (whole.get(key), wanted) {
                (None, _) | (Some(Term::Array(_)), Term::Set(_)) => false,
                (Some(found), _) => found == wanted || includes(found, wanted) == Some(true),
            })
        }
        (Term::Set(whole), Term::Set(part)) => part.is_subset(whole),
        (Term::Array(whole), Term::Array(part)) => {
            part.is_empty() || whole.windows(part.len()).any(|run| run == part)
        }
        (Term::Array(whole), Term::Set(part)) => part.iter().all(|item| whole.contains(item)),
        _ => return None,
    })
}

fn range(call: &Call) -> Option<Result<Term, Fault>> {
    let [from, to, step] =
        [call.integer(0)?, call.integer(1)?, call.integer(2).filter(|it| *it > 0)?].map(i128::from);
    let count = (to - from).abs() / step + 1;
    if count > MAX_ITEMS as i128 {
        return Some(Err(too_many("numbers.range_step")));
    }
    Some(Ok(Term::Array(
        (0..count).map(|at| Term::integer(from + at * step * (to - from).signum())).collect(),
    )))
}

fn paths(call: &Call) -> Option<Result<Term, Fault>> {
    let [Term::Object(graph), roots] = call.arguments.as_slice() else { return None };
    let mut walk = Walk { graph, found: BTreeSet::new(), steps: 0 };
    for root in roots.items()?.into_iter().filter(|root| graph.contains_key(root)) {
        if let Err(fault) = walk.from(root, Vec::new(), &mut BTreeSet::new()) {
            return Some(Err(fault));
        }
    }
    Some(Ok(Term::Set(walk.found)))
}

struct Walk<'a> {
    graph: &'a BTreeMap<Term, Term>,
    found: BTreeSet<Term>,
    steps: usize,
}

impl<'a> Walk<'a> {
    fn from(
        &mut self,
        node: &'a Term,
        mut path: Vec<Term>,
        reached: &mut BTreeSet<&'a Term>,
    ) -> Result<(), Fault> {
        self.steps += path.len();
        if self.steps > MAX_ITEMS || path.len() > MAX_PATH {
            return Err(too_many("graph.reachable_paths"));
        }
        let edges = self.graph.get(node).map(|edges| edges.items().unwrap_or_default());
        path.extend(edges.is_some().then(|| node.clone()));
        reached.insert(node);
        let edges = edges.unwrap_or_default();
        if edges.is_empty() {
            self.found.insert(Term::Array(path.clone()));
        }
        for next in edges {
            match (reached.contains(next), path.len()) {
                // OPA keeps what has been reached apart for each edge of a root.
                (_, 1) => self.from(next, path.clone(), &mut [node].into())?,
                (true, _) => drop(self.found.insert(Term::Array(path.clone()))),
                (false, _) => self.from(next, path.clone(), reached)?,
            }
        }
        Ok(())
    }
}
