//! Tests of what followed resources become.
