//! Figures as people read them. The summary and the dashboard both write through these.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ms,
    Count,
    PerSecond,
    /// From 0 to 1.
    Share,
}

impl Unit {
    pub fn format(self, value: f64) -> String {
        self.format_with(value, 0)
    }

    /// With as many digits as it takes not to look equal to a `limit` that it differs from.
    pub fn format_beside(self, value: f64, limit: f64) -> String {
        let differs = |extra: &usize| self.format_with(value, *extra) != self.format_with(limit, *extra);
        self.format_with(value, (0..7).find(differs).unwrap_or(0))
    }

    fn format_with(self, value: f64, extra_digits: usize) -> String {
        match self {
            Self::Ms => match value {
                ..0.000_999_5 => format!("{:.0}ns", value * 1e6),
                ..0.999_5 => significant(value * 1e3, extra_digits) + "µs",
                ..999.5 => significant(value, extra_digits) + "ms",
                _ => significant(value / 1e3, extra_digits) + "s",
            },
            Self::Count => grouped(value as u64),
            Self::PerSecond if value >= 999.5 && extra_digits == 0 => grouped(value.round() as u64) + "/s",
            Self::PerSecond => significant(value, extra_digits) + "/s",
            // One failure in a million must not read as none, nor one success in a million as all.
            Self::Share if extra_digits == 0 && value > 0.0 && value < 0.000_05 => "<0.01%".to_owned(),
            Self::Share if extra_digits == 0 && (0.999_95..1.0).contains(&value) => ">99.99%".to_owned(),
            Self::Share => format!("{:.*}%", 2 + extra_digits, value * 100.0),
        }
    }
}

/// Three significant figures, without trailing zeros.
fn significant(value: f64, extra_digits: usize) -> String {
    let magnitude = if value > 0.0 { value.log10().floor() } else { 0.0 };
    let digits = format!("{value:.*}", (2.0 - magnitude).max(0.0) as usize + extra_digits);
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.').to_owned() } else { digits }
}

/// `1,234,567`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// `1.23M`, for where there is no room for every digit.
pub fn compact(value: f64) -> String {
    let scales = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, suffix) = scales.into_iter().find(|(scale, _)| value >= scale * 0.9995).unwrap_or((1.0, ""));
    significant(value / scale, 0) + suffix
}

/// `310ns`, `42µs`, `1.2ms`, `30s`.
pub fn duration(duration: Duration) -> String {
    Unit::Ms.format(duration.as_secs_f64() * 1e3)
}

/// `01:05`, or `2:01:05` from an hour up.
pub fn clock(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match seconds / 3600 {
        0 => format!("{:02}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn picks_the_unit_that_fits() {
        let shown = [0.0, 0.000_31, 0.042, 0.9996, 1.2, 50.0, 999.7, 120_000.0].map(|ms| Unit::Ms.format(ms));
        assert_eq!(shown, ["0ns", "310ns", "42µs", "1ms", "1.2ms", "50ms", "1s", "120s"]);
        assert_eq!([0.0167, 0.5, 2000.4].map(|rate| Unit::PerSecond.format(rate)), ["0.0167/s", "0.5/s", "2,000/s"]);
        assert_eq!([0.0, 999.0, 999_600.0, 12_345_678_901.0].map(compact), ["0", "999", "1M", "12.3G"]);
        assert_eq!(clock(Duration::from_secs(7265)), "2:01:05");
    }

    #[test]
    fn rounding_hides_neither_a_failure_nor_a_broken_limit() {
        let shown = [0.0, 1e-6, 0.999_999, 1.0].map(|share| Unit::Share.format(share));
        assert_eq!(shown, ["0.00%", "<0.01%", ">99.99%", "100.00%"]);
        assert_eq!(Unit::Ms.format_beside(50.02, 50.0), "50.02ms");
        assert_eq!(Unit::Ms.format_beside(50.0, 50.0), "50ms");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_time_reads_back_within_half_a_percent(nanos in 1_u64..1 << 50, shift in 0..50_u32) {
            let time = Duration::from_nanos((nanos >> shift).max(1));
            let read = humantime::parse_duration(&duration(time).replace('µ', "u")).unwrap();
            prop_assert!(read.abs_diff(time).as_secs_f64() <= time.as_secs_f64() * 0.005_001);
        }

        #[test]
        fn grouping_keeps_every_digit(count: u64) {
            prop_assert_eq!(grouped(count).replace(',', ""), count.to_string());
        }
    }
}
