//! What makes two runs the same workload: the load and the messages, and not the address, the account, the length of
//! the run, its gates, or how the file is laid out.
//!
//! Users compare with summaries that earlier releases wrote, so what goes into it must not change.

use sha2::{Digest, Sha256};

use super::Pool;
use crate::action::{Action, Kind};
use crate::load::{Load, Rate, Size, Stages};
use crate::model::Secrets;
use crate::sizing::SearchPlan;
use crate::spec::{Node, Value};

/// Under `with` or `options`, the keys that say where the target is and who we are to it.
const INCIDENTAL: &[&str] = &[
    "url",
    "tls",
    "insecure",
    "skipTLSVerify",
    "user",
    "sasl_username",
    "sasl_mechanism",
    "security_protocol",
    "client_id",
    "group_id",
    "inbox_prefix",
    "reflection",
    "proto",
    "descriptor_set",
];

/// A step's settings, in a form that does not depend on how they were laid out. One that only observes has none.
pub fn canonical(kind: &Kind, with: &Node, action: &dyn Action, as_real_clients: bool) -> String {
    let mut text = String::new();
    if !["check", "log"].contains(&kind.name) {
        text += &format!("{} {as_real_clients} {} ", kind.name, action.path());
        write(with, Place::Settings, &mut text);
    }
    text
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Settings,
    Headers,
    /// Here a key such as `user` or `token` is data.
    Message,
}

fn write(node: &Node, place: Place, text: &mut String) {
    match &node.value {
        Value::Scalar(..) | Value::Template(_) => *text += &format!("{:?}", node.written()),
        Value::List(items) => {
            for item in items {
                write(item, Place::Message, text);
                text.push(',');
            }
        }
        Value::Map(entries) => {
            let is_left_out = |key: &str| {
                (place == Place::Settings && INCIDENTAL.contains(&key))
                    || (place != Place::Message && Secrets::is_secret_name(key))
            };
            let mut entries: Vec<_> = entries.iter().filter(|(key, _)| !is_left_out(key.key())).collect();
            entries.sort_by_key(|(key, _)| key.key());
            for (key, value) in entries {
                let inside = match (place, key.key()) {
                    (Place::Settings, "options") => Place::Settings,
                    (Place::Settings, "headers" | "metadata") => Place::Headers,
                    _ => Place::Message,
                };
                let start = text.len();
                write(value, inside, text);
                // Options or headers that are all left out are the same as none.
                if text.len() > start || inside == Place::Message {
                    *text += &format!("={:?};", key.key());
                }
            }
        }
    }
}

/// No secret goes into it, so none can be guessed from it.
pub fn of(scenarios: &[Pool], search: Option<&SearchPlan>, secrets: &Secrets) -> String {
    let mut hash = Sha256::new();
    let mut by_name: Vec<_> = scenarios.iter().collect();
    by_name.sort_by_key(|pool| &pool.name);
    for Pool { name, part, steps, .. } in by_name {
        let Load { size, rate, poisson, max_vus, duration, .. } = &part.whole;
        // How much of a ramp is run changes its average.
        let ramps = |stages: &Stages| {
            let each = stages.0.iter().map(|stage| format!("{}:{},", stage.duration.as_nanos(), stage.target));
            each.chain(duration.map(|duration| duration.as_nanos().to_string())).collect::<String>()
        };
        let size = match size {
            Size::Fixed(vus) => vus.to_string(),
            Size::Ramped(stages, _) => ramps(stages),
        };
        let rate = match rate {
            None => String::new(),
            Some(Rate::Steady(rate)) => format!("{rate} {poisson} {max_vus}"),
            Some(Rate::Ramped(stages)) => format!("{} {poisson} {max_vus}", ramps(stages)),
        };
        hash.update(format!("{name:?} {size} {rate}\n"));
        steps.iter().for_each(|step| hash.update(secrets.mask_known(&step.canonical)));
    }
    search.inspect(|search| hash.update(format!("{} {}", search.target as u8, scenarios[search.pool].name)));
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
