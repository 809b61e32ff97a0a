//! Messages as the entries of a stream: the payload in one field, and each header in another.

use redis::{Cmd, Value};

use crate::driver::{Bytes, Cause, Failure, Message, Outgoing, Stamp, Time};

const PAYLOAD: &str = "payload";

pub fn add_fields(command: &mut Cmd, message: &Outgoing<'_>) -> Result<(), Failure> {
    command.arg(PAYLOAD).arg(message.payload.as_slice());
    for (name, value) in message.headers() {
        if name == PAYLOAD {
            return Err(Failure::new(
                Cause::Template,
                "on Redis no header can be called `payload`, which holds the message",
            ));
        }
        command.arg(name).arg(&*value);
    }
    Ok(())
}

fn items(value: Value) -> std::vec::IntoIter<Value> {
    value.into_sequence().unwrap_or_default().into_iter()
}

fn bytes(value: Option<Value>) -> Option<Bytes> {
    if let Value::BulkString(bytes) = value? { Some(bytes.into()) } else { None }
}

/// The entries in the answer to a read of one stream, each with its id.
pub fn read(answer: Value) -> impl Iterator<Item = (Bytes, Message)> {
    items(answer).filter_map(|stream| items(stream).nth(1)).flat_map(in_range)
}

pub fn in_range(entries: Value) -> impl Iterator<Item = (Bytes, Message)> {
    items(entries).filter_map(|entry| {
        let mut entry = items(entry);
        let (id, mut fields) = (bytes(entry.next())?, items(entry.next()?));
        Some((id, message(std::iter::from_fn(|| bytes(fields.next()).zip(bytes(fields.next()))).collect())))
    })
}

/// Another program's entry, with no `payload`, is its fields as a JSON object.
fn message(fields: Vec<(Bytes, Bytes)>) -> Message {
    let field = |wanted: &str| fields.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.clone());
    let as_json = || {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        serde_json::Value::from_iter(fields.iter().map(|(name, value)| (text(name), text(value)))).to_string().into()
    };
    Message::new(
        field(PAYLOAD).unwrap_or_else(as_json),
        field(Stamp::HEADER).and_then(|it| Stamp::decode(&it)),
        Time::now(),
    )
}
