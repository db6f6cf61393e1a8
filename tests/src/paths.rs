//! Where the checkout and the build's products are.

use std::{
    env,
    path::{Path, PathBuf},
};

/// A path relative to the root of the checkout.
pub fn root(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(relative)
}

/// `TOLLGATE_BINARY`, or the `tollgate` of the profile that this test was built in.
pub fn binary() -> PathBuf {
    let path = env::var_os("TOLLGATE_BINARY").map_or_else(
        || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("tollgate"),
        PathBuf::from,
    );
    built(path)
}

/// The module built from `tests/guests/<name>`, or for `kubewarden/<name>` from `tests/kubewarden`.
pub fn guest(name: &str) -> PathBuf {
    built(root(&format!("target/test-guests/{name}.wasm")))
}

/// `TOLLGATE_LAST_RELEASE`, or the binary that `make test-upgrade` builds. Its chart lies beside it.
pub fn last_release() -> PathBuf {
    let given = env::var_os("TOLLGATE_LAST_RELEASE").map(PathBuf::from);
    built(given.unwrap_or_else(|| root("target/last-release/tollgate")))
}

fn built(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing: run `make debug`", path.display());
    path
}
