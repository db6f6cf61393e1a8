//! Rego's builtins, under their caller's limits.
