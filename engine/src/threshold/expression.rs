//! `p(95) < 50ms`: an aggregate, an operator and a number.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use crate::model::units::Unit;
use crate::model::{Metric, MetricKind};
use crate::spec::{Node, Problem, scalar};

/// Each with the outcomes of a comparison that satisfy it. Longer spellings come first.
const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("==", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    (">", &[Greater]),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aggregate {
    Percentile(f64),
    Avg,
    Min,
    Max,
    Count,
    Rate,
}

impl Aggregate {
    /// Of a counter or a rate. Only a counter has a count without samples.
    pub fn of(self, metric: &Metric) -> Option<f64> {
        match (self, metric) {
            (Self::Count, Metric::Rate { count: 0, .. }) => None,
            (Self::Count, _) => Some(metric.count() as f64),
            _ => metric.headline(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Expression {
    pub written: String,
    pub aggregate: Aggregate,
    accepts: &'static [Ordering],
    pub limit: f64,
    pub unit: Unit,
}

impl Expression {
    pub fn read(written: &Node, kind: MetricKind) -> Result<Self, Problem> {
        Self::parse(written.text()?, kind).map_err(|problem| problem.at(written.origin))
    }

    pub fn parse(written: &str, kind: MetricKind) -> Result<Self, Problem> {
        let (aggregate, rest) = written.split_at(written.find(['<', '>', '=', '!']).unwrap_or(written.len()));
        let operator = OPERATORS.iter().find_map(|(sign, accepts)| Some((rest.strip_prefix(sign)?, *accepts)));
        let Some((limit, accepts)) = operator else {
            let problem = Problem::new(format!("`{written}` has none of the operators < <= > >= == !="));
            return Err(problem.hint("a gate reads like `p(95)<50`, `rate<1%` or `count>=1000`"));
        };
        let aggregate = parse_aggregate(aggregate.trim(), kind)?;
        let unit = match (aggregate, kind) {
            (Aggregate::Count, _) => Unit::Count,
            (_, MetricKind::Counter) => Unit::PerSecond,
            (_, MetricKind::Rate) => Unit::Share,
            (_, MetricKind::Histogram) => Unit::Ms,
        };
        let limit = parse_limit(limit.trim(), unit)?;
        Ok(Self { written: written.trim().to_owned(), aggregate, accepts, limit, unit })
    }

    pub fn holds_for(&self, actual: f64) -> bool {
        actual.partial_cmp(&self.limit).is_some_and(|outcome| self.accepts.contains(&outcome))
    }

    pub fn is_upper_limit(&self) -> bool {
        self.holds_for(0.0) && !self.accepts.contains(&Greater)
    }
}

fn parse_aggregate(name: &str, kind: MetricKind) -> Result<Aggregate, Problem> {
    let percentile = name.strip_prefix('p').map(|rest| rest.trim_start_matches('(').trim_end_matches(')'));
    match (kind, name, percentile.and_then(|rank| scalar::number(rank).ok())) {
        (_, "count", _) => Ok(Aggregate::Count),
        (MetricKind::Counter | MetricKind::Rate, "rate", _) => Ok(Aggregate::Rate),
        (MetricKind::Counter | MetricKind::Rate, ..) => Err(Problem::unknown("aggregate", name, ["rate", "count"])),
        (_, "avg", _) => Ok(Aggregate::Avg),
        (_, "med", _) => Ok(Aggregate::Percentile(50.0)),
        (_, "min", _) => Ok(Aggregate::Min),
        (_, "max", _) => Ok(Aggregate::Max),
        (_, _, Some(rank)) if rank > 0.0 && rank < 1.0 => {
            Err(Problem::new(format!("`{name}` is below the first percentile"))
                .hint("the 95th is `p(95)`, not `p(0.95)`"))
        }
        (_, _, Some(rank @ 0.0..=100.0)) => Ok(Aggregate::Percentile(rank)),
        (_, _, Some(_)) => {
            Err(Problem::new(format!("`{name}` is no percentile")).hint("they go up to 100, as in `p(99.9)`"))
        }
        _ => Err(Problem::unknown("aggregate", name, ["p(95)", "avg", "med", "min", "max", "count"])),
    }
}

fn parse_limit(text: &str, unit: Unit) -> Result<f64, Problem> {
    let (suffixes, example): (&[(&str, i32)], _) = match unit {
        Unit::Ms => (&[("ns", -6), ("us", -3), ("µs", -3), ("μs", -3), ("ms", 0), ("s", 3)], "50`, `50ms` or `1s"),
        Unit::Share => (&[("%", -2)], "0.01` or `1%"),
        Unit::PerSecond => (&[("/s", 0)], "2000` or `2000/s"),
        Unit::Count => (&[], "10000"),
    };
    let suffixed = suffixes.iter().find_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, *power)));
    let (digits, power) = suffixed.unwrap_or((text, 0));
    // Moving the point in the text makes `0.7%` exactly `0.007`.
    let limit = scalar::number(digits).and_then(|number| scalar::number(&format!("{number}e{power}")));
    match limit {
        Ok(share) if unit == Unit::Share && share > 1.0 => {
            Err(Problem::new(format!("a share goes from 0 to 1, so `{text}` can never be reached"))
                .hint(format!("write `{example}`")))
        }
        Ok(limit) if limit >= 0.0 => Ok(limit),
        _ => Err(Problem::new(format!("`{text}` is no limit for this gate")).hint(format!("write it as `{example}`"))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::MetricKind::{Counter, Histogram, Rate};

    #[test]
    fn reads_every_documented_form() {
        for (written, kind, aggregate, limit) in [
            ("p(95)<50", Histogram, Aggregate::Percentile(95.0), 50.0),
            ("p95 < 50ms", Histogram, Aggregate::Percentile(95.0), 50.0),
            ("p(99.9)<1s", Histogram, Aggregate::Percentile(99.9), 1000.0),
            ("med <= 250 µs", Histogram, Aggregate::Percentile(50.0), 0.25),
            ("rate<0.7%", Rate, Aggregate::Rate, 0.007),
            ("rate>2000/s", Counter, Aggregate::Rate, 2000.0),
            ("count>=10_000", Counter, Aggregate::Count, 10_000.0),
        ] {
            let expression = Expression::parse(written, kind).unwrap();
            assert_eq!((expression.aggregate, expression.limit), (aggregate, limit), "{written}");
        }
    }

    #[test]
    fn refuses_gates_that_would_not_mean_what_they_say() {
        let on_rates =
            ["rate<5", "rate<1ms", "p(95)<50", "rate=0", "rate<", "rate>-1", "rate<nan"].map(|text| (text, Rate));
        let on_times =
            ["p999<50", "p(0.95)<50", "rate<1", "p95<1%", "count<1s", "max<inf", ""].map(|text| (text, Histogram));
        for (written, kind) in on_rates.into_iter().chain(on_times) {
            assert!(Expression::parse(written, kind).is_err(), "{written}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn operators_compare_as_they_do_in_rust(actual in 0..5_u8, limit in 0..5_u8) {
            let holds = |sign| Expression::parse(&format!("count{sign}{limit}"), Counter).unwrap().holds_for(actual.into());
            let expected = [actual < limit, actual <= limit, actual > limit, actual >= limit, actual == limit, actual != limit];
            prop_assert_eq!(["<", "<=", ">", ">=", "==", "!="].map(holds), expected);
        }

        #[test]
        fn any_text_gives_a_finite_limit_or_an_error(written in r"[p(9.)avg ]{0,6}[<>=!]{0,2}[-0-9e.%µms ]{0,8}") {
            prop_assert!(Expression::parse(&written, Histogram).map_or(true, |expression| expression.limit.is_finite()));
        }
    }
}
