//! Running the `tollgate` binary.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Command, Stdio},
};

use crate::{
    documents::{Policy, yaml},
    folder::Folder,
    paths,
    process::{Output, Process},
    tools,
};

/// A command line under construction, with a state directory and a working directory of its own.
pub struct Tollgate {
    command: Command,
    pub state: Folder,
    pub work: Folder,
}

impl Tollgate {
    pub fn new(subcommand: &str) -> Self {
        Self::from_command(Command::new(paths::binary()), subcommand)
    }

    /// Runs only on these CPUs, given as to `taskset`.
    pub fn pinned(cpus: &str, subcommand: &str) -> Self {
        Self::from_command(tools::pinned(cpus, paths::binary()), subcommand)
    }

    /// For another binary, or one that a wrapper runs.
    pub fn from_command(mut command: Command, subcommand: &str) -> Self {
        let state = Folder::default();
        let work = Folder::default();
        // Tests share compiled code, as an unoptimised host takes seconds over each module.
        let cache = paths::root("target/test-cache");
        fs::create_dir_all(&cache).unwrap();
        symlink(cache, state.join("compiled")).unwrap();

        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"TOLLGATE_") {
                command.env_remove(name);
            }
        }
        command.arg(subcommand).current_dir(work.path());
        command.env("TOLLGATE_STATE_DIR", state.path()).env("XDG_CACHE_HOME", state.path());
        command.env_remove("RUST_BACKTRACE");
        Self { command, state, work }
    }

    /// Starts with nothing compiled.
    #[must_use]
    pub fn cold(self) -> Self {
        self.state.remove("compiled");
        self
    }

    #[must_use]
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    #[must_use]
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(name).arg(value)
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[must_use]
    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Writes a file into the working directory, and passes it as an argument.
    #[must_use]
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.work.write(name, content);
        self.arg(name)
    }

    /// Passes `policies.yaml`, holding these. A command that judges offline needs each to have rules.
    #[must_use]
    pub fn policies(self, policies: &[Policy]) -> Self {
        let is_offline = self.command.get_args().any(|word| word == "check" || word == "replay");
        let complete = |policy: &Policy| match is_offline {
            true => policy.clone().or_for_everything(),
            false => policy.clone(),
        };
        self.file("policies.yaml", yaml(&policies.iter().map(complete).collect::<Vec<_>>()))
    }

    #[must_use]
    pub fn tls(self, [certificate, key]: [PathBuf; 2]) -> Self {
        self.flag("--tls-cert", certificate).flag("--tls-key", key)
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.run_with_input("")
    }

    #[track_caller]
    pub fn run_with_input(self, input: impl AsRef<[u8]>) -> Output {
        Process::spawn_with_input(self.command, input.as_ref()).finish()
    }

    /// Spawns it with a standard error that is not the usual file.
    pub fn spawn_logging_to(self, stderr: impl Into<Stdio>) -> Running {
        let process = Process::spawn_with(self.command, b"", Some(stderr.into()));
        Running { process, state: self.state, work: self.work }
    }

    pub fn spawn(self) -> Running {
        Running { process: Process::spawn(self.command), state: self.state, work: self.work }
    }
}

/// A `tollgate` process, with the folders that must last as long as it does.
pub struct Running {
    pub process: Process,
    pub state: Folder,
    pub work: Folder,
}

/// `tollgate serve` on ports of the kernel's choosing, logging JSON. Flags override both.
pub fn serve() -> Tollgate {
    for_serving(Tollgate::new("serve"))
}

/// As `serve`, on these CPUs only.
pub fn serve_pinned(cpus: &str) -> Tollgate {
    for_serving(Tollgate::pinned(cpus, "serve"))
}

pub fn for_serving(tollgate: Tollgate) -> Tollgate {
    tollgate
        .env("TOLLGATE_LISTEN", "127.0.0.1:0")
        .env("TOLLGATE_HEALTH_LISTEN", "127.0.0.1:0")
        .env("TOLLGATE_LOG_FORMAT", "json")
}

/// `tollgate check` with these policies.
pub fn check(policies: &[Policy]) -> Tollgate {
    Tollgate::new("check").arg("-p").policies(policies)
}

/// `tollgate manifests` with these policies.
pub fn manifests(policies: &[Policy]) -> Tollgate {
    Tollgate::new("manifests").arg("-p").policies(policies)
}
