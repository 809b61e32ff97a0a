//! The generated values: `${seq}`, `${rand(1,6)}` and the rest.

use core::fmt::NumBuffer;
use std::io::Write;

use super::{Context, Varies};
use crate::message::Time;
use crate::model::limits;
use crate::spec::{Problem, scalar};

const FORMS: [(&str, &str); 11] = [
    ("seq", "${seq}"),
    ("vu", "${vu}"),
    ("iter", "${iter}"),
    ("rand", "${rand(1,100)}"),
    ("randf", "${randf(1,100,2)}"),
    ("choice", "${choice(a|b)}"),
    ("uuid", "${uuid}"),
    ("now_ms", "${now_ms}"),
    ("now_iso", "${now_iso}"),
    ("pad", "${pad(1024)}"),
    ("stamp", "${stamp}"),
];

#[derive(Debug, Clone)]
pub enum Token {
    Seq,
    Vu,
    Iter,
    /// A whole number from `low` to `high`, written with its last `places` digits after a point.
    Random {
        low: i64,
        high: i64,
        places: u32,
    },
    Choice(Box<[String]>),
    Uuid,
    NowMs,
    NowIso,
    Pad(usize),
    Stamp,
}

impl Token {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (name, arguments) = match text.strip_suffix(')').and_then(|call| call.split_once('(')) {
            Some((name, arguments)) => (name.trim_end(), Some(arguments)),
            None => (text, None),
        };
        let Some((_, form)) = FORMS.iter().find(|(known, _)| *known == name) else {
            let problem = Problem::unknown("token", name, FORMS.map(|(name, _)| name));
            let is_path = name.contains('.') && !name.contains('(');
            return Err(if is_path {
                problem.hint(format!("a path takes two braces: `${{{{ {name} }}}}`"))
            } else {
                problem
            });
        };
        let list: Vec<_> = arguments.map(|arguments| arguments.split(',').map(str::trim).collect()).unwrap_or_default();
        let token = match (name, list.as_slice(), arguments) {
            ("seq", [], _) => Ok(Self::Seq),
            ("vu", [], _) => Ok(Self::Vu),
            ("iter", [], _) => Ok(Self::Iter),
            ("uuid", [], _) => Ok(Self::Uuid),
            ("now_ms", [], _) => Ok(Self::NowMs),
            ("now_iso", [], _) => Ok(Self::NowIso),
            ("stamp", [], _) => Ok(Self::Stamp),
            ("rand", [low, high], _) => Self::random(low, high, "0"),
            ("randf", [low, high], _) => Self::random(low, high, "2"),
            ("randf", [low, high, places], _) => Self::random(low, high, places),
            ("pad", [bytes], _) => {
                scalar::integer(bytes, 0..=limits::MESSAGE_BYTES as u64).map(|n| Self::Pad(n as usize))
            }
            ("choice", _, Some(options)) if !options.is_empty() => {
                Ok(Self::Choice(options.split('|').map(|option| option.trim().to_owned()).collect()))
            }
            _ => Err("wrong arguments".to_owned()),
        };
        token.map_err(|why| Problem::new(format!("`${{{text}}}`: {why}")).hint(format!("write it as `{form}`")))
    }

    fn random(low: &str, high: &str, places: &str) -> Result<Self, String> {
        let places = scalar::integer(places, 0..=15)? as u32;
        // Moving the point in the text keeps 0.29 from becoming 28.999…, and whole numbers exact at any size.
        let scaled = |text: &str, round: fn(f64) -> f64| {
            let whole = text.parse::<i64>().ok().and_then(|whole| whole.checked_mul(10_i64.pow(places)));
            let shifted = round(scalar::number(&format!("{}e{places}", scalar::number(text)?))?);
            let fits = shifted.abs() < i64::MAX as f64;
            whole.or(fits.then_some(shifted as i64)).ok_or_else(|| format!("`{text}` has too many digits"))
        };
        match (scaled(low, f64::ceil)?, scaled(high, f64::floor)?) {
            (low, high) if low <= high => Ok(Self::Random { low, high, places }),
            _ => Err(format!("no such number lies from {low} up to {high}")),
        }
    }

    pub fn varies(&self) -> Varies {
        match self {
            Self::Pad(_) => Varies::Never,
            Self::Vu => Varies::ByVu,
            _ => Varies::Always,
        }
    }

    /// Whether its value never holds a character that parts a subject.
    pub fn is_one_word(&self) -> bool {
        match self {
            Self::Random { places, .. } => *places == 0,
            Self::Choice(options) => !options.iter().any(|option| option.contains(['.', '/'])),
            other => !matches!(other, Self::NowIso),
        }
    }

    #[inline]
    pub fn render(&self, context: &mut Context, out: &mut Vec<u8>) {
        match self {
            Self::Seq => write_whole(context.seq, out),
            Self::Vu => write_whole(context.vu.into(), out),
            Self::Iter => write_whole(context.iteration, out),
            Self::Random { low, high, places } => write_decimal(context.random.i64(low..=high), *places as usize, out),
            Self::Choice(options) => out.extend_from_slice(options[context.random.usize(..options.len())].as_bytes()),
            Self::Uuid => {
                // The generator has only 64 bits of state: the ticket keeps a long run from repeating a UUID.
                let bits = context.random.u128(..) ^ u128::from(context.ticket);
                let uuid = uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid();
                out.extend_from_slice(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()).as_bytes());
            }
            Self::NowMs => write_whole(Time::now().0 / 1_000_000, out),
            Self::NowIso => drop(write!(out, "{}", Time::now().rfc3339())),
            Self::Pad(bytes) => out.resize(out.len() + bytes, b'x'),
            Self::Stamp => context.stamp().append_to(out),
        }
    }
}

#[inline]
fn write_whole(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
}

#[inline]
fn write_decimal(scaled: i64, places: usize, out: &mut Vec<u8>) {
    let mut buffer = NumBuffer::new();
    let digits = scaled.unsigned_abs().format_into(&mut buffer).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    if scaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if places > 0 {
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;

    fn values(token: &str, count: u64) -> BTreeSet<String> {
        let (token, mut context) = (Token::parse(token).unwrap(), Context::new(1, 0, Arc::default()));
        let draw = |ticket| {
            let mut out = Vec::new();
            context.begin(7, ticket);
            token.render(&mut context, &mut out);
            String::from_utf8(out).unwrap()
        };
        (0..count).map(draw).collect()
    }

    #[test]
    fn random_values_include_both_ends() {
        assert!(values("rand(-1, 1)", 100).iter().eq(["-1", "0", "1"]));
        assert!(values("randf(0.28, 0.29)", 100).iter().eq(["0.28", "0.29"]));
        assert!(values("randf(-0.001,0.001,3)", 100).iter().eq(["-0.001", "0.000", "0.001"]));
        assert!(values("choice(a,b | c)", 100).iter().eq(["a,b", "c"]));
    }

    #[test]
    fn uuids_are_version_4_and_distinct() {
        let uuids = values("uuid", 10_000);
        assert_eq!(uuids.len(), 10_000);
        assert!(uuids.iter().all(|text| uuid::Uuid::parse_str(text).unwrap().get_version_num() == 4));
    }

    #[test]
    fn refuses_what_cannot_be_drawn() {
        for token in ["rand(5,1)", "rand(1)", "rand(0.2,0.8)", "randf(1,1e30)", "choice()", "seq(1)", "pad(67108865)"] {
            assert!(Token::parse(token).is_err(), "{token}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn randf_stays_in_range_with_exactly_its_places(low in -9999..9999_i32, width in 0..999_i32, places in 1..7_usize) {
            let (low, high) = (f64::from(low) / 10.0, f64::from(low + width) / 10.0);
            for text in values(&format!("randf({low},{high},{places})"), 20) {
                let value: f64 = text.parse().unwrap();
                prop_assert!((low..=high).contains(&value));
                prop_assert_eq!(format!("{value:.places$}"), text);
            }
        }

        #[test]
        fn any_arguments_give_a_value_or_an_error(token in r"(rand|randf|choice)\([-0-9e.|]{0,22}(,[-0-9e.]{0,22}){0,2}\)") {
            prop_assert!(Token::parse(&token).is_err() || !values(&token, 3).is_empty());
        }
    }
}
