//! Numbers, switches and durations, read from their text so that quoting them changes nothing.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::model::limits;
use crate::model::units::grouped;

pub fn number(text: &str) -> Result<f64, String> {
    let parsed = text.trim().replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
    parsed.ok_or_else(|| format!("expected a number, found `{text}`"))
}

pub fn integer(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let spelt_as_float = || number(text).ok().filter(|number| number.fract() == 0.0 && number.abs() <= EXACT);
    let whole = text.trim().replace('_', "").parse::<i128>().ok().or_else(|| Some(spelt_as_float()? as i128));
    match whole.ok_or_else(|| format!("expected a whole number, found `{text}`"))? {
        low if low < i128::from(*range.start()) => Err(format!("must be at least {}, not {low}", range.start())),
        high if high > i128::from(*range.end()) => {
            Err(format!("{high} is over the limit of {}", grouped(*range.end())))
        }
        whole => Ok(whole as u64),
    }
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("expected `true` or `false`, found `{text}`")),
    }
}

/// A bare number of `unit`s, as under a key that ends in `_ms`.
pub fn time_in(unit: Duration, text: &str) -> Result<Duration, String> {
    match number(text)? * unit.as_secs_f64() {
        ..0.0 => Err(format!("a time cannot be negative, found `{text}`")),
        seconds => within_limit(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX), text),
    }
}

pub fn milliseconds(text: &str) -> Result<Duration, String> {
    time_in(Duration::from_millis(1), text)
}

/// In milliseconds, as a template renders it.
pub fn rendered_ms(text: &[u8]) -> Result<Duration, String> {
    milliseconds(&String::from_utf8_lossy(text))
}

pub fn timeout(text: &[u8]) -> Result<Duration, String> {
    let timeout = rendered_ms(text)?;
    if timeout.is_zero() { Err("a timeout must be more than 0".to_owned()) } else { Ok(timeout) }
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    time_in(Duration::from_secs(1), text)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    if number(text).is_ok() {
        return seconds(text);
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let is_digit = |character: char| character.is_ascii_digit();
    // humantime would read `5M` as five months and `1 5s` as fifteen seconds, and can overflow on long numbers.
    let months = text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M");
    let split_number =
        words.array_windows().any(|[left, right]| left.ends_with(is_digit) && right.starts_with(is_digit));
    if months {
        return Err(format!("`{text}` is ambiguous: minutes are a small `m`"));
    }
    if text.len() > 64 || text.split(|character| !is_digit(character)).any(|digits| digits.len() > 12) {
        return within_limit(Duration::MAX, text);
    }
    match humantime::parse_duration(&text.replace(['µ', 'μ'], "u")) {
        Ok(duration) if !split_number => within_limit(duration, text),
        _ => Err(format!("expected a duration such as `30s`, `1m30s` or `500ms`, found `{text}`")),
    }
}

/// `2000/s`, `120/m`, `10/h` or a bare number a second.
pub fn rate(text: &str) -> Result<f64, String> {
    let (count, per) = text.split_once('/').unwrap_or((text, "s"));
    let seconds = match per.trim() {
        "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    match number(count).ok().zip(seconds).map(|(count, seconds)| count / seconds) {
        Some(rate) if rate > limits::RATE => Err(format!("`{text}` is over the limit of 1,000,000,000 a second")),
        Some(rate) if rate >= 0.0 => Ok(rate),
        _ => Err(format!("expected a rate such as `2000/s`, `120/m` or `0.5`, found `{text}`")),
    }
}

fn within_limit(duration: Duration, text: &str) -> Result<Duration, String> {
    if duration > limits::RUN { Err(format!("`{text}` is over the limit of 30 days")) } else { Ok(duration) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_durations_as_people_write_them() {
        for (text, millis) in [("30s", 30_000), ("1m30s", 90_000), ("1m 30s", 90_000), ("1.5s", 1500), ("0.25", 250)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(duration("200µs"), Ok(Duration::from_micros(200)));
    }

    #[test]
    fn refuses_durations_that_would_be_misread() {
        for (text, why) in
            [("5M", "small `m`"), ("1 5s", "such as"), ("31d", "30 days"), ("-1", "negative"), ("", "such as")]
        {
            assert!(duration(text).unwrap_err().contains(why), "{text}");
        }
        assert!(duration("18446744073709551615s 1000ms").is_err());
    }

    #[test]
    fn reads_whole_numbers_in_their_usual_spellings() {
        for text in ["1000", " 1000 ", "1_000", "1e3", "1000.0", "01000"] {
            assert_eq!(integer(text, 1..=1000), Ok(1000), "{text}");
        }
        assert!(["1001", "0", "-1", "1.5", "1,000", "nan"].iter().all(|text| integer(text, 1..=1000).is_err()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_a_bounded_duration_or_an_error(text in "[0-9 .smhdyMnµ_e-]{0,40}") {
            prop_assert!(duration(&text).unwrap_or_default() <= limits::RUN);
        }

        #[test]
        fn every_spelling_of_a_time_agrees(millis in 0_u64..100_000_000) {
            let expected = Ok(Duration::from_millis(millis));
            prop_assert_eq!(&duration(&format!("{millis}ms")), &expected);
            prop_assert_eq!(&duration(&format!("{}.{:03}", millis / 1000, millis % 1000)), &expected);
            prop_assert_eq!(&milliseconds(&millis.to_string()), &expected);
        }

        #[test]
        fn every_spelling_of_a_rate_agrees(per_second in 0..100_000_u32, noise in "[-0-9./smh e]{0,9}") {
            for text in [format!("{per_second}"), format!("{per_second} / s"), format!("{}/m", per_second * 60)] {
                prop_assert_eq!(rate(&text), Ok(per_second.into()));
            }
            prop_assert!((0.0..=limits::RATE).contains(&rate(&noise).unwrap_or_default()));
        }

        #[test]
        fn integers_read_back_exactly(whole: u64) {
            prop_assert_eq!(integer(&whole.to_string(), 0..=u64::MAX), Ok(whole));
        }
    }
}
