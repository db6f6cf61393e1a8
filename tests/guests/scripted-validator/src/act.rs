//! What the guest can be told to do.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use serde::Deserialize;
use wasip2::{
    cli::{environment, stderr, stdout},
    clocks::{monotonic_clock, wall_clock},
    filesystem::preopens,
    random::random,
    sockets::{
        instance_network::instance_network,
        network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress},
        tcp_create_socket::create_tcp_socket,
    },
};

use crate::tollgate::policy::log::{Level, log};

const FLOOD_LINES: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Act {
    Spin,
    /// Goes round a loop this many times.
    Work(u64),
    SleepMillis(u64),
    AllocateMebibytes(usize),
    Recurse,
    Panic,
    Fail(String),
    /// Fails before this second of the Unix epoch.
    FailUntil(u64),
    Log(String),
    Print(String),
    FloodLog,
    FloodStreams,
    /// Reports how often this instance has been called before.
    Count,
    /// Reports the clock and a random number.
    Observe,
    /// Reports the folders and the environment that it was given.
    LookAround,
    /// Reports whether it reached this port on 127.0.0.1.
    Connect(u16),
}

static COUNTER: AtomicU32 = AtomicU32::new(0);

impl Act {
    pub fn perform(&self) -> Result<Option<String>, String> {
        match self {
            Self::Spin => loop {
                black_box(());
            },
            Self::Work(rounds) => (0..*rounds).for_each(|round| _ = black_box(round)),
            Self::SleepMillis(millis) => {
                monotonic_clock::subscribe_duration(millis * 1_000_000).block();
            }
            Self::AllocateMebibytes(size) => drop(black_box(vec![1_u8; size << 20])),
            Self::Recurse => recurse(),
            Self::Panic => panic!("as scripted"),
            Self::Fail(why) => return Err(why.clone()),
            Self::FailUntil(second) if wall_clock::now().seconds < *second => {
                return Err("not yet".into());
            }
            Self::FailUntil(_) => {}
            Self::Log(text) => log(Level::Info, text),
            Self::Print(text) => stdout::get_stdout()
                .blocking_write_and_flush(text.as_bytes())
                .map_err(|error| error.to_string())?,
            Self::FloodLog => {
                let line = "x".repeat(100);
                (0..FLOOD_LINES).for_each(|_| log(Level::Info, &line));
            }
            Self::FloodStreams => flood_streams()?,
            Self::Count => return Ok(Some(format!("count={}", COUNTER.fetch_add(1, SeqCst)))),
            Self::Observe => {
                let now = wall_clock::now().seconds;
                let random = random::get_random_u64();
                return Ok(Some(format!("now={now} random={random}")));
            }
            Self::LookAround => {
                let folders = preopens::get_directories().len();
                let variables = environment::get_environment().len();
                return Ok(Some(format!("folders={folders} variables={variables}")));
            }
            Self::Connect(port) => {
                return Ok(Some(format!("connected={}", connect(*port).is_ok())));
            }
        }
        Ok(None)
    }
}

/// Keeps nothing in linear memory, so it is the engine's own stack that runs out.
#[inline(never)]
fn recurse() {
    if COUNTER.fetch_add(1, SeqCst) < u32::MAX {
        recurse();
        COUNTER.fetch_sub(1, SeqCst);
    }
}

fn flood_streams() -> Result<(), String> {
    let lines = "x\n".repeat(FLOOD_LINES);
    for stream in [stdout::get_stdout(), stderr::get_stderr()] {
        for _ in 0..50 {
            stream.blocking_write_and_flush(lines.as_bytes()).map_err(|error| error.to_string())?;
        }
    }
    Ok(())
}

fn connect(port: u16) -> Result<(), ErrorCode> {
    let socket = create_tcp_socket(IpAddressFamily::Ipv4)?;
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    socket.start_connect(&instance_network(), address)?;
    socket.subscribe().block();
    socket.finish_connect().map(drop)
}
