//! One method of a schema, and its messages to and from protobuf JSON.

use std::fmt;

use bytes::Bytes;
use hyper::http::uri::PathAndQuery;
use prost_reflect::prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};

use crate::model::{Cause, Failure};
use crate::spec::Problem;
use crate::template::{Context, Template};

pub struct Name {
    /// With its package.
    pub service: String,
    method: String,
}

impl Name {
    /// Tools write `pkg.Service/Method`, `/pkg.Service/Method` or `pkg.Service.Method`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        match text.trim_start_matches('/').rsplit_once(['/', '.']) {
            Some((service, method)) if service.split('.').all(is_word) && is_word(method) => {
                Ok(Self { service: service.to_owned(), method: method.to_owned() })
            }
            _ => Err(format!("`{text}` is not of the form `package.Service/Method`")),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.service, self.method)
    }
}

pub struct Method {
    pub path: PathAndQuery,
    /// Whether it may give any number of messages.
    pub streams: bool,
    input: MessageDescriptor,
    output: MessageDescriptor,
    /// The encoded request, if that never changes.
    constant: Option<Bytes>,
}

impl Method {
    /// Also checks `payload`, as far as that can be done before it is rendered.
    pub fn new(schema: &DescriptorPool, name: &Name, payload: &Template) -> Result<Self, Failure> {
        let unknown = |why: String| Failure::new(Cause::UnknownMethod, why);
        let service = schema.get_service_by_name(&name.service);
        let Some(found) = service.and_then(|service| service.methods().find(|it| it.name() == name.method)) else {
            let methods = schema.services().flat_map(|service| service.methods().collect::<Vec<_>>());
            let known: Vec<_> =
                methods.map(|it| format!("{}/{}", it.parent_service().full_name(), it.name())).collect();
            return Err(unknown(
                Problem::unknown("method", &name.to_string(), known.iter().map(|it| &**it)).in_words(),
            ));
        };
        if found.is_client_streaming() {
            return Err(unknown(format!("`{name}` takes a stream; only unary and server-streaming methods work")));
        }
        let path = format!("/{name}").try_into().map_err(|error| unknown(format!("`{name}`: {error}")))?;
        let mut method = Self {
            path,
            streams: found.is_server_streaming(),
            input: found.input(),
            output: found.output(),
            constant: None,
        };
        match method.encode(payload.sample().as_bytes()) {
            Ok(sample) => method.constant = payload.constant().map(|_| sample),
            // What stands in for an output may be of the wrong type, but it changes no field's name.
            Err(failure) if payload.reads_outputs() && !failure.message().contains("unrecognized field name") => {}
            Err(failure) => return Err(failure),
        }
        Ok(method)
    }

    pub fn request(&self, payload: &Template, context: &mut Context) -> Result<Bytes, Failure> {
        self.constant.clone().map_or_else(|| self.encode(&payload.render(context)?), Ok)
    }

    fn encode(&self, json: &[u8]) -> Result<Bytes, Failure> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let message = DynamicMessage::deserialize(self.input.clone(), &mut reader);
        message.and_then(|message| reader.end().map(|()| message.encode_to_vec().into())).map_err(|error| {
            let fields: Vec<_> = self.input.fields().map(|field| field.name().to_owned()).collect();
            // The place is in JSON that the user may never have seen.
            let before = String::from_utf8_lossy(
                json.split(|byte| *byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default(),
            );
            let key = before.get(..error.column()).and_then(|before| before.rsplit_once("\":")?.0.rsplit('"').next());
            let place = key.map(|key| format!(", at or after `{key}`")).unwrap_or_default();
            let (name, error) = (self.input.full_name(), error.to_string());
            let error = error.rsplit_once(" at line ").map_or(&*error, |(what, _)| what);
            Failure::new(
                Cause::Schema,
                format!("`payload` does not fit `{name}` ({}){place}: {error}", fields.join(", ")),
            )
        })
    }

    /// Unlike canonical protobuf JSON it has default values, and 64-bit integers as numbers, so that checks see them.
    pub fn as_json(&self, message: Bytes) -> Result<Bytes, Failure> {
        const OPTIONS: SerializeOptions =
            SerializeOptions::new().skip_default_fields(false).stringify_64_bit_integers(false);
        let misfit = |error: &dyn fmt::Display| {
            Failure::new(Cause::Schema, format!("the response does not fit `{}`: {error}", self.output.full_name()))
        };
        let message = DynamicMessage::decode(self.output.clone(), message).map_err(|error| misfit(&error))?;
        let mut json = serde_json::Serializer::new(Vec::new());
        message.serialize_with_options(&mut json, &OPTIONS).map_err(|error| misfit(&error))?;
        Ok(json.into_inner().into())
    }
}
