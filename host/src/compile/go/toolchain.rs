//! Runs the `go` command.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

const SDK: &str = "tollgate.dev/sdk/tollgate";
const MISSING: &str = "cannot run go; install Go 1.26 or later from https://go.dev/dl";

/// Kubernetes' generator of names, which seeds itself from the clock as the program starts.
const KUBERNETES_RAND: &str = "k8s.io/apimachinery/pkg/util/rand";
/// Joins a program that has that package, or every request would draw the same names.
const RESEED: &str = include_str!("reseed.go.in");

/// What `go list` says of the policy's package.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Package {
    dir: PathBuf,
    import_path: String,
    name: String,
    #[serde(default)]
    deps: Vec<String>,
}

impl Package {
    pub fn find(project: &Path) -> Result<Self> {
        let mut list = go(project);
        let listed = list.args(["list", "-json=Dir,ImportPath,Name,Deps"]).output();
        let listed = listed.context(MISSING)?;
        ensure!(listed.status.success(), "go could not read {}", project.display());
        let package: Self =
            serde_json::from_slice(&listed.stdout).context("cannot read the output of go list")?;
        ensure!(
            package.name == "main" && package.depends_on(SDK),
            "{} is no policy; it must be `package main`, and call tollgate.Run from {SDK}",
            project.display()
        );
        Ok(package)
    }

    /// The name that `go build` would give the program.
    pub fn name(&self) -> &str {
        let is_version = |part: &&str| {
            part.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok_and(|major| major > 1))
        };
        self.import_path.rsplit('/').find(|part| !is_version(part)).unwrap_or(&self.import_path)
    }

    /// The core module, for WASI 0.1.
    pub fn compile(&self) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let module = scratch.path().join("policy.wasm");
        let mut build = go(&self.dir);
        // The SDK reseeds the runtime's generator, for which Go has no public function.
        build.args(["build", "-buildmode=c-shared", "-trimpath", "-ldflags=-checklinkname=0"]);
        if self.depends_on(KUBERNETES_RAND) {
            build.arg("-overlay").arg(self.overlay_reseed(scratch.path())?);
        }
        let built = build.arg("-o").arg(&module).status().context(MISSING)?;
        ensure!(built.success(), "go could not build {}", self.dir.display());
        fs::read(&module).with_context(|| format!("cannot read {}", module.display()))
    }

    fn depends_on(&self, import_path: &str) -> bool {
        self.deps.iter().any(|dependency| dependency == import_path)
    }

    /// Writes an overlay by which the compiler sees [`RESEED`] in the package, and returns its path.
    fn overlay_reseed(&self, scratch: &Path) -> Result<PathBuf> {
        let source = scratch.join("reseed.go");
        let overlay = scratch.join("overlay.json");
        let seen_as = self.dir.join("tollgate_reseed.go");
        let replace = json!({"Replace": {seen_as.to_string_lossy(): source.to_string_lossy()}});
        fs::write(&source, RESEED)
            .and_then(|()| fs::write(&overlay, replace.to_string()))
            .with_context(|| format!("cannot write in {}", scratch.display()))?;
        Ok(overlay)
    }
}

fn go(directory: &Path) -> Command {
    let mut go = Command::new("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go.current_dir(directory).stderr(Stdio::inherit());
    go
}
