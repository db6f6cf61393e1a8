//! Rego's builtins: the signatures of all, and the code of the common ones.
//!
//! Where OPA reports an error, such as for an argument of the wrong type, the result is undefined.
//! That is how Gatekeeper runs them.

mod collections;
mod encoding;
mod float;
mod glob;
mod graphs;
mod numbers;
mod paths;
mod regex;
mod strings;
mod table;

use std::ops::Index;

pub(crate) use collections::merged;

pub(crate) use regex::Patterns;
pub(crate) use strings::printed;
pub(crate) use table::BUILTINS;

use crate::error::Error;
use crate::value::{Text, Value};

/// A builtin's result. None is Rego's undefined.
pub type Outcome<'a> = Option<Value<'a>>;

/// The arguments of one call, which are as many as the builtin's signature says.
pub(crate) struct Call<'c, 'a> {
    pub arguments: &'c [&'c Value<'a>],
    pub patterns: &'c Patterns<'a>,
}

impl<'a> Index<usize> for Call<'_, 'a> {
    type Output = Value<'a>;

    #[inline]
    fn index(&self, index: usize) -> &Value<'a> {
        self.arguments[index]
    }
}

impl<'a> Call<'_, 'a> {
    pub fn to_vec(&self) -> Vec<Value<'a>> {
        self.arguments.iter().copied().cloned().collect()
    }

    fn text(&self, index: usize) -> Option<&Text<'a>> {
        if let Value::String(text) = &self[index] { Some(text) } else { None }
    }

    fn str(&self, index: usize) -> Option<&str> {
        self[index].as_str()
    }
}

/// Who computes a builtin.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    Pure(for<'c, 'a> fn(&Call<'c, 'a>) -> Outcome<'a>),
    /// The host does, in the sandbox of the rare builtins.
    Rare,
    /// Gatekeeper's `external_data`, which the host is given as it is a rare one.
    ExternalData,
    Now,

    Print,
    /// Nobody does, for this reason.
    Refused(&'static str),
}

pub(crate) struct Builtin {
    pub name: &'static str,
    /// The type of each argument, then `>` and that of the result. `compile/types/signature.rs` has
    /// the notation.
    signature: &'static str,
    pub body: Body,
}

/// Rego v1 refuses these.
const DEPRECATED: [&str; 11] = [
    "all",
    "any",
    "cast_array",
    "cast_boolean",
    "cast_null",
    "cast_object",
    "cast_set",
    "cast_string",
    "net.cidr_overlap",
    "re_match",
    "set_diff",
];

impl Builtin {
    /// The builtin's index in [`BUILTINS`].
    pub fn find(name: &str) -> Option<usize> {
        BUILTINS.iter().position(|builtin| builtin.name == name)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.signature.split(' ').take_while(|types| *types != ">")
    }

    pub fn result(&self) -> &'static str {
        self.signature.rsplit(' ').next().unwrap_or_default()
    }

    pub fn is_deprecated(&self) -> bool {
        DEPRECATED.contains(&self.name)
    }
}

/// Runs a common builtin by its name. None if there is none of that name and arity.
pub fn call<'a>(name: &str, arguments: &[Value<'a>]) -> Option<Result<Outcome<'a>, Error>> {
    let builtin = &BUILTINS[Builtin::find(name)?];
    let Body::Pure(run) = builtin.body else { return None };
    let arguments = &arguments.iter().collect::<Vec<_>>();
    let call = Call { arguments, patterns: &Patterns::default() };
    let outcome = (builtin.parameters().count() == arguments.len()).then(|| run(&call))?;
    Some(call.patterns.check().map(|()| outcome))
}

/// Whether [`call`] runs the builtin of this name.
pub fn is_common(name: &str) -> bool {
    Builtin::find(name).is_some_and(|index| matches!(BUILTINS[index].body, Body::Pure(_)))
}

/// The names of the builtins that are left to [`crate::Host::call_builtin`].
pub fn rare() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().filter(|it| matches!(it.body, Body::Rare)).map(|it| it.name)
}
