//! What it takes to run a program.

use std::fs;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

pub struct Cost {
    pub output: Output,
    pub wall: Duration,
    /// To a hundredth of a second.
    pub cpu: Duration,
    /// The most that was resident, as of the last look before the program ended.
    pub peak_bytes: u64,
}

impl Cost {
    /// No other child may be waited for meanwhile, or its CPU time would be added.
    pub fn of(command: &mut Command) -> Self {
        let (started, cpu_before) = (Instant::now(), cpu_of_children());
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let (pid, (running, has_ended)) = (child.id(), channel::<()>());
        let watcher = std::thread::spawn(move || {
            let mut peak = 0;
            while has_ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                peak = memory(pid, "VmHWM").unwrap_or(peak);
            }
            peak
        });
        let (output, wall) = (child.wait_with_output().unwrap(), started.elapsed());
        drop(running);
        Self { output, wall, cpu: cpu_of_children() - cpu_before, peak_bytes: watcher.join().unwrap() }
    }
}

/// One of the sizes in a process's `status`, in bytes.
pub fn memory(pid: u32, name: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().nth(1)?;
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}

/// `cutime` and `cstime`.
fn cpu_of_children() -> Duration {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    fields.skip(13).take(2).map(|ticks| Duration::from_millis(10) * ticks.parse().unwrap()).sum()
}
