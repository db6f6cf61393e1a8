//! This module sets up logging to standard error.
//!
//! A server must answer even if nobody reads its log, so it drops lines instead of waiting.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use tollgate_sandbox::Compiling;
use tollgate_server::log::{self, Log};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use crate::spinner::Spinner;
use crate::style;

/// kube warns with the whole body of an answer that it cannot parse, which may be a Secret.
const KUBE_CLIENT: &str = "kube_client";

static JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogOptions {
    /// How each line is written
    #[arg(long, env = "TOLLGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info, debug or trace; info logs each denial, patch and fault
    #[arg(long, env = "TOLLGATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn install(&self) -> std::io::Result<()> {
        log::start()?;
        // Libraries' debug logs can hold objects, which may be Secrets.
        let filter = Targets::new()
            .with_target("tollgate", self.log_level)
            .with_target(KUBE_CLIENT, self.log_level.min(LevelFilter::ERROR))
            .with_default(self.log_level.min(LevelFilter::WARN));
        let layer = tracing_subscriber::fmt::layer().with_target(false);
        let registry = tracing_subscriber::registry().with(filter);
        JSON.store(self.log_format == Format::Json, Ordering::Relaxed);
        match self.log_format {
            Format::Json => {
                registry.with(layer.with_writer(|| JsonLog).json().flatten_event(true)).init();
            }
            Format::Text => {
                let layer = layer.with_writer(|| Log).with_ansi(stderr().is_terminal());
                registry.with(layer.fmt_fields(fields(style::plain))).init();
            }
        }
        Ok(())
    }
}

/// Offline commands report decisions themselves, so they log only warnings and guests' output.
pub fn for_offline_commands() {
    let filter = Targets::new()
        .with_target("tollgate_sandbox::runtime::output", LevelFilter::INFO)
        .with_target("tollgate_engine::chain", LevelFilter::OFF)
        .with_target(Compiling::SPAN_TARGET, LevelFilter::DEBUG)
        .with_target(KUBE_CLIENT, LevelFilter::ERROR)
        .with_default(LevelFilter::WARN);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).without_time();
    tracing_subscriber::registry()
        .with(filter)
        .with(Spinner)
        .with(
            layer
                .with_ansi(stderr().is_terminal())
                .fmt_fields(fields(|text| style::block(text, ""))),
        )
        .init();
}

/// Writes an event's message and fields through `escape`, since any of them may hold users' text.
fn fields(escape: fn(&str) -> String) -> impl for<'a> FormatFields<'a> {
    let field = debug_fn(move |out, field, value| {
        let text = escape(&format!("{value:?}"));
        match field.name() {
            "message" => out.write_str(&text),
            name => write!(out, "{name}={text}"),
        }
    });
    field.delimited(" ")
}

/// The log, for lines of JSON.
struct JsonLog;

impl Write for JsonLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        if style::is_safe_json(line) {
            return Log.write(line);
        }
        Log.write_all(style::json(String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Log.flush()
    }
}

pub fn fatal(error: &anyhow::Error) {
    // Our own errors already quote their causes.
    let error =
        error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |all, cause| {
            if all.contains(&cause) { all } else { format!("{all}: {cause}") }
        });
    if JSON.load(Ordering::Relaxed) && tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!(error, "cannot go on");
    } else {
        let _ = Log.write_all(format!("error: {}\n", style::block(&error, "")).as_bytes());
    }
}
