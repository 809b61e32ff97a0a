//! The flags that make a process one of several.

use std::time::{Duration, SystemTime};

use clap::Args;
use perfscale_engine::Fleet;
use perfscale_engine::model::{RunId, Shard};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

#[derive(Debug, Args)]
#[command(next_help_heading = "On several machines")]
pub struct FleetArgs {
    /// Run part I of N of the load, counting from 0, and leave the gates to `perfscale merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// Processes with the same id are one run, and share its consumer groups. Use a new one each time
    #[arg(long, value_name = "ID")]
    run_id: Option<RunId>,

    /// Connect, then start the load at this time: 2030-01-31T12:00:00Z, or Unix seconds
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    start_at: Option<SystemTime>,

    /// Serve the live metrics at http://ADDR/metrics, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDR")]
    pub prometheus: Option<String>,
}

impl FleetArgs {
    pub fn fleet(&self) -> Fleet {
        Fleet { shard: self.shard, run_id: self.run_id.clone(), start_at: self.start_at }
    }
}

/// A time without its zone would be a different one on each machine.
fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok().and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it)),
        Err(_) => OffsetDateTime::parse(text.trim(), &Rfc3339).ok().map(SystemTime::from),
    };
    time.ok_or("give a date and time with its zone, such as 2030-01-31T12:00:00Z, or Unix seconds")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_however_it_is_written() {
        let noon = Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(1_896_091_200_500));
        for text in ["2030-01-31T12:00:00.5Z", "2030-01-31 15:30:00.500+03:30", " 1896091200.5\n"] {
            assert_eq!(parse_time(text), noon, "{text}");
        }
        for text in ["2030-01-31T12:00:00", "12:00", "-1", "NaN", "1e30", ""] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
