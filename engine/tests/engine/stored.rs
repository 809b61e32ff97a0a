//! Summaries that users have stored open whole. `format-1.json` is never edited: a new format gets a file of its own.

use perfscale_engine::model::{FormatError, Summary};
use serde_json::Value;

const FORMAT_1: &str = include_str!("format-1.json");

fn assert_holds(actual: &Value, stored: &Value) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_holds(actual.get(key).expect(key), value));
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&actual[index], item)),
        scalar => assert_eq!(actual, scalar),
    }
}

#[test]
fn format_1_loses_nothing() {
    let summary = Summary::from_json(FORMAT_1).unwrap();
    assert_holds(&serde_json::to_value(summary).unwrap(), &serde_json::from_str(FORMAT_1).unwrap());
}

#[test]
fn a_newer_format_is_refused_by_name() {
    std::assert_matches!(Summary::from_json(r#"{"format": 99}"#), Err(FormatError::TooNew(99)));
}
