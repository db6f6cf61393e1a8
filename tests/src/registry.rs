//! A real registry on loopback, with oras and cosign.

use std::{
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    process::Command,
};

use crate::{
    cli::Tollgate,
    folder::Folder,
    port::Port,
    process::{self, Output, Process},
    proxy::Proxy,
    tools, wait,
};

pub struct Registry {
    _process: Process,
    port: Port,
    /// Tollgate pulls through this; everything else goes straight to the registry.
    pub proxy: Proxy,
    /// The working directory of oras and cosign. Blobs are under `blobs`.
    pub folder: Folder,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Bundle,
    Older,
}

impl Registry {
    /// None if the test must be skipped.
    pub fn start() -> Option<Self> {
        if tools::skip_without(&["crane", "oras", "cosign"]) {
            return None;
        }
        let port = Port::reserve();
        let folder = Folder::default();
        std::fs::create_dir(folder.join("blobs")).unwrap();
        let mut crane = tools::command("crane");
        crane
            .args(["registry", "serve", "--address", &port.address().to_string(), "--disk"])
            .arg(folder.join("blobs"));
        Some(Self::run(crane, port, folder))
    }

    /// Any registry that listens on the port.
    pub fn run(command: Command, port: Port, folder: Folder) -> Self {
        let mut process = Process::spawn(command);
        wait::until("the registry listens", || {
            process.assert_running();
            TcpStream::connect(port.address()).is_ok()
        });
        Self { _process: process, proxy: Proxy::start(&[port.address()]), port, folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// For oras, cosign and crane.
    pub fn name(&self, repository: &str) -> String {
        format!("{}/{repository}", self.port.address())
    }

    /// For Tollgate, by way of the proxy.
    pub fn reference(&self, repository: &str) -> String {
        format!("oci://{}/{repository}", self.proxy.address)
    }

    /// Lets a command speak plain HTTP to this registry, with no credentials.
    pub fn allow(&self, tollgate: Tollgate) -> Tollgate {
        let hosts = format!("{},{}", self.proxy.address, self.port.address());
        tollgate.env("TOLLGATE_INSECURE_REGISTRY", hosts).env("DOCKER_CONFIG", self.folder.path())
    }

    /// `tollgate push`, whether or not a bundle's tests pass. Returns the digest.
    pub fn push(&self, path: PathBuf, repository: &str) -> String {
        let pushed = self
            .allow(Tollgate::new("push"))
            .arg("--skip-tests")
            .arg(path)
            .arg(format!("oci://{}", self.name(repository)))
            .run();
        pushed.exits(0).stdout.trim().rsplit_once('@').unwrap().1.to_owned()
    }

    pub fn push_module(&self, wasm: impl AsRef<[u8]>, repository: &str) -> String {
        self.push(self.folder.write("module.wasm", wasm), repository)
    }

    #[track_caller]
    pub fn tool(&self, program: &str, arguments: &[&str]) -> Output {
        process::run(self.command(program, arguments)).exits(0)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = tools::command(program);
        command.current_dir(self.folder.path()).args(arguments);
        command
            .env("HOME", self.folder.path())
            .env("DOCKER_CONFIG", self.folder.path())
            .env("COSIGN_PASSWORD", "");
        command
    }

    #[track_caller]
    pub fn oras(&self, arguments: &[&str]) -> Output {
        self.tool("oras", &[arguments, &["--plain-http"]].concat())
    }

    pub fn tag(&self, repository: &str, digest: &str, tag: &str) {
        self.oras(&["tag", &self.name(&format!("{repository}@{digest}")), tag]);
    }

    /// Makes `NAME.key`, and returns the path of `NAME.pub`.
    pub fn generate_key(&self, name: &str) -> PathBuf {
        self.tool("cosign", &["generate-key-pair", "--output-key-prefix", name]);
        self.folder.join(&format!("{name}.pub"))
    }

    pub fn sign(&self, key: &str, repository: &str, digest: &str, format: Format) {
        process::run(self.cosign("sign", key, &format!("{repository}@{digest}"), format)).exits(0);
    }

    /// `cosign sign` or `cosign attest`, with flags that keep it from calling any public service.
    pub fn cosign(&self, verb: &str, key: &str, image: &str, format: Format) -> Command {
        self.command(
            "cosign",
            &[
                verb,
                "--yes",
                "--use-signing-config=false",
                "--tlog-upload=false",
                "--allow-http-registry",
                &format!("--new-bundle-format={}", matches!(format, Format::Bundle)),
                &format!("--key={key}.key"),
                &self.name(image),
            ],
        )
    }
}
