//! This module defines the flags of `serve` for recording and for showing requests.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::BoolishValueParser;
use tollgate_api::config::parse_bytes;
use tollgate_engine::rollout::RecorderOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Rollout")]
pub struct RolloutOptions {
    /// Write requests with their answers to this directory, for `tollgate replay`
    #[arg(long, env = "TOLLGATE_RECORD", value_name = "DIR")]
    record: Option<PathBuf>,
    /// The share of requests to record, from 0 to 1
    #[arg(long, env = "TOLLGATE_RECORD_SAMPLE", value_name = "SHARE", default_value = "1", value_parser = share)]
    record_sample: f64,
    /// The size past which the oldest records go
    #[arg(long, env = "TOLLGATE_RECORD_MAX_SIZE", value_name = "SIZE", default_value = "256Mi", value_parser = size)]
    record_max_size: u64,
    /// Show the names, users and messages of requests on the health port, which anyone can read
    #[arg(long, env = "TOLLGATE_EXPOSE_DECISIONS", value_parser = BoolishValueParser::new())]
    pub expose_decisions: bool,
    /// Write no Event for a refusal, a would-be refusal or change, or a fault
    #[arg(long, env = "TOLLGATE_NO_EVENTS", value_parser = BoolishValueParser::new())]
    pub no_events: bool,
}

fn share(text: &str) -> Result<f64> {
    let share = text.parse()?;
    ensure!((0.0..=1.0).contains(&share), "give a share from 0 to 1, such as 0.1");
    Ok(share)
}

fn size(text: &str) -> Result<u64> {
    parse_bytes(text)
        .filter(|bytes| *bytes >= 64 << 10)
        .context("give a size of at least 64Ki, such as 1Gi")
}

impl RolloutOptions {
    pub fn recording(&self) -> Option<RecorderOptions> {
        let directory = self.record.clone()?;
        Some(RecorderOptions {
            directory,
            sample: self.record_sample,
            max_bytes: self.record_max_size,
        })
    }
}
