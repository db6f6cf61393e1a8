//! Child processes that do not outlive their test.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::wait;

/// A running program. It is killed when this is dropped, or if the test's process dies.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

    pub fn spawn_with_input(command: Command, input: &[u8]) -> Self {
        Self::spawn_with(command, input, None)
    }

    pub fn spawn_with(mut command: Command, input: &[u8], other_stderr: Option<Stdio>) -> Self {
        let [stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new().unwrap());
        fs::write(&stdin, input).unwrap();
        let open = |file: &NamedTempFile| Stdio::from(file.reopen().unwrap());
        command.stdin(open(&stdin)).stdout(open(&stdout));
        command.stderr(other_stderr.unwrap_or_else(|| open(&stderr)));
        let name = command.get_program().display().to_string();
        let child = spawn_tied(command).unwrap_or_else(|error| panic!("{name}: {error}"));
        Self { name, child, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: libc::c_int) {
        self.assert_running();
        // SAFETY: kill takes no pointers. The child is not reaped, so the id is still its own.
        assert_eq!(unsafe { libc::kill(self.id().cast_signed(), signal) }, 0);
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert_eq!(self.status(), None, "{} has exited", self.name);
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// What it has written to its standard output so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// What it has written to its standard error so far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.finish_within(wait::PATIENCE)
    }

    #[track_caller]
    pub fn finish_within(&mut self, patience: Duration) -> Output {
        let status = wait::within(patience, &format!("{} exits", self.name), || self.status());
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.stderr();
            eprintln!("--- the last lines from {}", self.name);
            for line in log.lines().skip(log.lines().count().saturating_sub(15)) {
                eprintln!("{line:.500}");
            }
        }
    }
}

impl Output {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        // A panic off the main thread leaves the status as it was.
        assert!(!self.stderr.contains("\nthread '"), "a thread panicked: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }
}

/// Runs a program to its end.
#[track_caller]
pub fn run(command: Command) -> Output {
    Process::spawn(command).finish()
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// Linux sends the parent-death signal when the spawning thread ends, so every child is spawned by
/// one thread that lasts as long as the process.
fn spawn_tied(mut command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                reply.send(command.spawn()).unwrap();
            }
        });
        sender
    });

    // SAFETY: the closure makes one system call and allocates nothing, as is required after a fork.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).unwrap();
    child.recv().unwrap()
}
