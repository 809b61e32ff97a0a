//! One clock for stamps and deadlines: monotonic in this process, and comparable with other processes' clocks.

use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds since the Unix epoch: the wall clock as it was at the start, plus the monotonic time since.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub(crate) u64);

/// How late a timer may fire on an idle machine. Lateness up to this is no one's latency.
pub const TIMER_GRANULARITY: Duration = Duration::from_millis(2);

struct Origin {
    instant: Instant,
    time: Time,
    monotonic: u64,
}

static ORIGIN: LazyLock<Origin> = LazyLock::new(|| {
    let read_all = |_| {
        let (before, wall) = (monotonic(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        (monotonic() - before, Origin { instant: Instant::now(), time: Time(0) + wall, monotonic: before })
    };
    // Being descheduled between the reads would shift every latency measured across processes.
    let mut readings = [0; 3].map(read_all);
    readings.sort_by_key(|(gap, _)| *gap);
    let [(_, tightest), ..] = readings;
    tightest
});

/// What `Instant` reads, without the arithmetic that would add half again to its cost.
#[inline]
fn monotonic() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn now() -> Self {
        let origin = &*ORIGIN;
        Self(origin.time.0 + (monotonic() - origin.monotonic))
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) fn instant(self) -> tokio::time::Instant {
        (ORIGIN.instant + self.since(ORIGIN.time)).into()
    }

    pub(crate) fn rfc3339(self) -> humantime::Rfc3339Timestamp {
        humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0))
    }
}

#[inline]
fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}
