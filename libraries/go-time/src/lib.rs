//! Go's layouts of time, which now live in `tollgate_go::time`.

pub use tollgate_go::time::{format, parse};
