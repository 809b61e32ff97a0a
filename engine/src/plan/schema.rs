//! The key tables as a JSON Schema, of draft 7, which editors know best.

use serde_json::{Map, Value, json};

use super::steps::{GATE, full_name};
use super::{Catalogue, keys};
use crate::action::pubsub::OPTIONAL_DRIVERS;
use crate::model::names;
use crate::spec::{Form, Key};

/// What a string must hold to stand for a value of another type.
const HOLE: &str = r"\$\{";

impl Catalogue {
    /// For editors. It accepts every file that loads, and does not know all that would keep one from loading.
    pub fn schema(&self) -> Value {
        let mut schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "A perfscale test or config",
            "definitions": { "step": self.step(), "gates": gates() },
        });
        merge(&mut schema, self.map(keys::TOP));
        schema["type"] = "object".into();
        schema
    }

    fn describe(&self, form: &Form) -> Value {
        let quoted =
            |kind, pattern| json!({ "type": [kind, "string", "null"], "pattern": format!("{pattern}|{HOLE}") });
        let (number, scalar) = (r"^\s*[-+0-9_.eE]+\s*$", json!({ "type": ["string", "number", "boolean", "null"] }));
        match form {
            Form::Any | Form::Options => json!({}),
            Form::Text => scalar,
            Form::Whole(least) => with(quoted("integer", number), json!({ "minimum": least })),
            Form::UpTo(most) => with(self.describe(&Form::Whole(0)), json!({ "maximum": most })),
            Form::Number => with(quoted("number", number), json!({ "minimum": 0 })),
            Form::Flag => quoted(
                "boolean",
                r"^\s*([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])\s*$",
            ),
            Form::Duration => with(quoted("number", r"^\s*[+.0-9]"), json!({ "examples": ["30s", "1m30s", "500ms"] })),
            Form::Rate => quoted("number", r"^\s*[-+0-9_.eE]+\s*(/\s*(s|sec|m|min|h)\s*)?$"),
            Form::Choice(names) => one_of(names.iter().copied()),
            Form::Driver => one_of(self.drivers.iter().map(|driver| driver.name).chain(OPTIONAL_DRIVERS)),
            Form::Map(keys) => self.map(keys),
            Form::TextOr(keys) => json!({ "anyOf": [scalar, self.map(keys)] }),
            Form::Named(each) => with(or_hole("object"), json!({ "additionalProperties": self.describe(each) })),
            Form::List(each) => with(or_hole("array"), json!({ "items": self.describe(each) })),
            Form::OneOrMany(each) => json!({ "anyOf": [self.describe(each), self.describe(&Form::List(each))] }),
            Form::Step => json!({ "$ref": "#/definitions/step" }),
            Form::Gates => json!({ "allOf": [{ "$ref": "#/definitions/gates" }] }),
        }
    }

    fn map(&self, keys: &[Key]) -> Value {
        let property = |key: &Key| (key.name, with(self.describe(&key.form), json!({ "description": key.about })));
        let properties: Value = keys.iter().map(property).collect();
        let mut map = with(or_hole("object"), json!({ "properties": properties, "additionalProperties": false }));
        if keys.iter().any(|key| matches!(key.form, Form::Options)) {
            let drivers = self.drivers.iter().filter_map(|driver| Some((driver.name, driver.options?)));
            let options = |(name, options)| json!({ "if": has("driver", [name]), "then": { "properties": { "options": self.map(options) } } });
            map["allOf"] = drivers.map(options).collect();
        }
        map
    }

    fn step(&self) -> Value {
        let spellings = |short: &str| [short.to_owned(), full_name(short)];
        let case = |short: &str, keys, settings| {
            let is_it = ["use", "uses"].map(|key| has(key, spellings(short)));
            json!({ "if": { "anyOf": is_it }, "then": with(self.map(keys), json!({ "properties": { "with": settings } })) })
        };
        let actions = self.actions.iter().map(|kind| case(kind.name, keys::STEP, self.map(kind.keys)));
        let cases: Vec<_> = actions.chain([case(GATE, keys::GATE, self.describe(&Form::Gates))]).collect();
        let names: Vec<_> = self.actions.iter().map(|kind| kind.name).chain([GATE]).flat_map(spellings).collect();
        let action = one_of(names.iter().map(String::as_str));
        let step = json!({
            "properties": { "use": action, "uses": action },
            "anyOf": [{ "required": ["use"] }, { "required": ["uses"] }],
            "allOf": cases,
        });
        with(or_hole("object"), step)
    }
}

fn gates() -> Value {
    let gate =
        json!({ "type": "string", "pattern": format!("[<>]|[=!]=|{HOLE}"), "examples": ["p(95)<50", "rate<1%"] });
    let gates = json!({ "anyOf": [gate, { "type": "array", "items": gate, "minItems": 1 }] });
    let narrowed = format!(r"^({})\s*\{{", names::ALL.join("|"));
    let by_metric = json!({
        "properties": names::ALL.iter().map(|name| (*name, json!({ "$ref": "#/definitions/gates/definitions/each" }))).collect::<Value>(),
        "patternProperties": { narrowed: { "$ref": "#/definitions/gates/definitions/each" } },
        "additionalProperties": false,
        "definitions": { "each": gates },
    });
    with(or_hole("object"), by_metric)
}

/// A name that is a number, such as a version, may be written without quotes.
fn one_of<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    let spellings = names.flat_map(|name| [Some(Value::from(name)), name.parse::<f64>().ok().map(Value::from)]);
    let mut unique: Vec<Value> = Vec::new();
    spellings.flatten().for_each(|name| unique.extend((!unique.contains(&name)).then_some(name)));
    json!({ "anyOf": [{ "enum": unique }, { "type": ["string", "null"], "pattern": HOLE }] })
}

fn has<T: Into<Value>>(key: &str, values: impl IntoIterator<Item = T>) -> Value {
    json!({ "type": "object", "required": [key], "properties": { key: { "enum": Value::from_iter(values) } } })
}

fn or_hole(kind: &str) -> Value {
    json!({ "type": [kind, "string", "null"], "pattern": HOLE })
}

fn with(mut schema: Value, more: Value) -> Value {
    merge(&mut schema, more);
    schema
}

fn merge(schema: &mut Value, more: Value) {
    match (schema, more) {
        (Value::Object(known), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(known.entry(key).or_insert(Map::new().into()), value));
        }
        (schema, more) => *schema = more,
    }
}
