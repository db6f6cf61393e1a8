//! Measures a server: it has one core, and h2load has another.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tollgate_tests::{
    answer::Answer,
    cli::Tollgate,
    client::Endpoint,
    folder::Folder,
    process::{self, Output, Process},
    review::Review,
    server::Server,
    tools,
};

pub const REVIEW: &str = "pod-create-typical-restricted";
pub const SERVER_CPU: &str = "0";
const CLIENT_CPU: &str = "1";
const CONNECTIONS: u32 = 16;

/// A path on a running server, and the body to send to it.
pub struct Target {
    name: String,
    process_id: u32,
    endpoint: Endpoint,
    path: String,
    body: PathBuf,
    connections: u32,
    /// Requests each second; as many as it can take if none.
    rate: Option<u32>,
}

/// Each rate and time is the median of the runs.
pub struct Figures {
    /// The server's user and system time for one request.
    pub cpu_micros: f64,
    pub per_second: f64,
    pub p99_millis: f64,
    /// In all runs together.
    pub requests: usize,
}

impl Figures {
    pub fn over<'a>(runs: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            quantile(&mut runs.clone().map(figure).collect::<Vec<_>>(), 0.5)
        };
        Self {
            cpu_micros: median(|run| run.cpu_micros),
            per_second: median(|run| run.per_second),
            p99_millis: median(|run| run.p99_millis),
            requests: runs.map(|run| run.requests).sum(),
        }
    }
}

impl Target {
    pub fn new(
        name: &str,
        process: &Process,
        endpoint: &Endpoint,
        path: &str,
        body: &Path,
    ) -> Self {
        Self {
            name: name.into(),
            process_id: process.id(),
            endpoint: endpoint.clone(),
            path: path.into(),
            body: body.into(),
            connections: CONNECTIONS,
            rate: None,
        }
    }

    pub fn of(name: &str, server: &Server, path: &str, body: &Path) -> Self {
        Self::new(name, &server.process, &server.endpoint, path, body)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn over(self, connections: u32) -> Self {
        Self { connections, ..self }
    }

    pub fn at(self, rate: u32) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// One request, for checking the target's verdicts before it is measured.
    pub fn admit(&self, review: &Review) -> Answer {
        self.endpoint.client().admit(&self.path, review)
    }

    pub fn run(&self, seconds: u32) -> Figures {
        let folder = Folder::default();
        let mut h2load = tools::pinned(CLIENT_CPU, tools::path("h2load"));
        h2load.args(["--h1", "--header=Content-Type: application/json"]);
        h2load.args([format!("--clients={}", self.connections), format!("--duration={seconds}")]);
        h2load.args(self.rate.map(|rate| format!("--rps={}", rate / self.connections)));
        h2load.arg("--data").arg(&self.body).arg("--log-file").arg(folder.join("log"));
        h2load.arg(format!("https://{}{}", self.endpoint.address, self.path));

        let before = cpu_seconds(self.process_id);
        let report = process::run(h2load).exits(0).stdout;
        let cpu = cpu_seconds(self.process_id) - before;
        assert!(report.contains(" 0 failed, 0 errored, 0 timeout"), "{}: {report}", self.name);

        let mut micros = latencies(&fs::read_to_string(folder.join("log")).unwrap());
        let requests = micros.len();
        assert!(requests > 0, "{}: {report}", self.name);
        Figures {
            cpu_micros: cpu * 1e6 / requests as f64,
            per_second: requests as f64 / f64::from(seconds),
            p99_millis: quantile(&mut micros, 0.99) / 1e3,
            requests,
        }
    }
}

/// Warms the targets up and measures them in turns, so that a slow minute falls on all alike.
/// `TOLLGATE_BENCH_SECONDS` sets the length of a run.
pub fn compare(targets: &[Target]) -> Vec<Figures> {
    const RUNS: usize = 3;
    let seconds = env::var("TOLLGATE_BENCH_SECONDS").map_or(5, |text| text.parse().unwrap());
    let round = |seconds| targets.iter().map(|target| target.run(seconds)).collect::<Vec<_>>();
    round(1);
    let rounds = [(); RUNS].map(|()| round(seconds));
    (0..targets.len()).map(|row| Figures::over(rounds.iter().map(|round| &round[row]))).collect()
}

/// Prints a Markdown table, with requests per CPU second as a multiple of the first row's.
pub fn print_table(targets: &[Target], figures: &[Figures]) {
    println!("| Server | CPU per request | Requests/s | p99 | Against {} |", targets[0].name);
    println!("|---|---|---|---|---|");
    for (target, row) in targets.iter().zip(figures) {
        let Figures { cpu_micros, per_second, p99_millis, .. } = row;
        let ratio = figures[0].cpu_micros / cpu_micros;
        println!(
            "| {} | {cpu_micros:.0} µs | {per_second:.0} | {p99_millis:.2} ms | {ratio:.1}× |",
            target.name,
        );
    }
}

/// h2load logs a request as its start, its status and its duration in microseconds.
fn latencies(log: &str) -> Vec<f64> {
    let latency = |line: &str| {
        let columns: Vec<&str> = line.split('\t').collect();
        assert_eq!(columns[1], "200", "a request failed");
        columns[2].parse().unwrap()
    };
    log.lines().map(latency).collect()
}

pub fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * fraction).ceil() as usize - 1]
}

/// The user and system time of all threads of a process.
pub fn cpu_seconds(process_id: u32) -> f64 {
    seconds_in_stat(process_id, 14)
}

/// The same for all the child processes that have ended.
pub fn children_cpu_seconds() -> f64 {
    seconds_in_stat(std::process::id(), 16)
}

/// The sum of a field of /proc/PID/stat and the next, counting from 1.
fn seconds_in_stat(process_id: u32, field: usize) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat")).unwrap();
    // Field 2 is the name, in parentheses, and may hold spaces.
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    let ticks: f64 =
        fields.skip(field - 3).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
    // SAFETY: sysconf takes no pointers and changes nothing.
    ticks / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64
}

fn status_mebibytes(process_id: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// A field of /proc/PID/status, such as VmRSS, or VmHWM for its peak.
pub fn mebibytes(process_id: u32, field: &str) -> f64 {
    status_mebibytes(process_id, field).unwrap()
}

/// Forgets the peak that compiling made, and returns what is resident.
pub fn reset_peak_memory(process_id: u32) -> f64 {
    fs::write(format!("/proc/{process_id}/clear_refs"), "5").unwrap();
    mebibytes(process_id, "VmRSS")
}

/// Runs a command to its end. Returns its output, its time and its peak memory, as last sampled.
pub fn command(tollgate: Tollgate) -> (Output, Duration, f64) {
    let started = Instant::now();
    let mut running = tollgate.spawn();
    let mut peak = 0.0;
    while let Some(so_far) = status_mebibytes(running.process.id(), "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(2));
    }
    (running.process.finish(), started.elapsed(), peak)
}
