//! Asks a server for its schema.

use std::collections::BTreeMap;

use hyper::HeaderMap;
use hyper::http::uri::PathAndQuery;
use prost_reflect::DescriptorPool;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use tonic::Code;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, ServerReflectionResponse};

use super::wire::{self, Outgoing};
use crate::action::call::connection::Connection;
use crate::model::{Cause, Failure};
use crate::net::Server;

/// The two have the same messages, and many servers have only the older.
const VERSIONS: [&str; 2] = [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
];

struct Mirror<'a> {
    connection: &'a mut Connection<tonic::body::Body>,
    server: &'a Server,
    metadata: &'a HeaderMap,
    versions: &'static [&'static str],
}

/// The file that defines `service`, and all that it imports.
pub async fn schema(
    connection: &mut Connection<tonic::body::Body>,
    server: &Server,
    metadata: &HeaderMap,
    service: &str,
) -> Result<DescriptorPool, Failure> {
    let mut mirror = Mirror { connection, server, metadata, versions: &VERSIONS };
    let Some(first) = mirror.files(MessageRequest::FileContainingSymbol(service.to_owned())).await? else {
        return Err(mirror.lacks(service).await?);
    };
    let (mut files, mut schema) = (BTreeMap::from_iter(first), DescriptorPool::global());
    loop {
        let mut imports = files.values().flat_map(|file| &file.dependency);
        let is_missing = |name: &&String| !files.contains_key(*name) && schema.get_file_by_name(name).is_none();
        let Some(name) = imports.find(is_missing).cloned() else { break };
        files.extend(mirror.files(MessageRequest::FileByFilename(name.clone())).await?.into_iter().flatten());
        if !files.contains_key(&name) {
            return Err(mirror.unusable(format!("it imports `{name}`, which the server does not give")));
        }
    }
    schema.add_file_descriptor_protos(files.into_values()).map_err(|error| mirror.unusable(error))?;
    Ok(schema)
}

impl Mirror<'_> {
    /// By name. `None` if the server has none for this request.
    async fn files(&mut self, request: MessageRequest) -> Result<Option<Vec<(String, FileDescriptorProto)>>, Failure> {
        let Some(MessageResponse::FileDescriptorResponse(found)) = self.ask(request).await? else { return Ok(None) };
        let named = |file: FileDescriptorProto| (file.name().to_owned(), file);
        let files = found.file_descriptor_proto.iter().map(|file| FileDescriptorProto::decode(&**file).map(named));
        files.collect::<Result<_, _>>().map(Some).map_err(|error| self.unusable(error))
    }

    async fn lacks(&mut self, service: &str) -> Result<Failure, Failure> {
        let known = match self.ask(MessageRequest::ListServices(String::new())).await? {
            Some(MessageResponse::ListServicesResponse(list)) => list.service.into_iter().map(|it| it.name).collect(),
            _ => Vec::new(),
        };
        let why = format!("{} has no service `{service}`; it has: {}", self.server.label(), known.join(", "));
        Ok(Failure::new(Cause::UnknownMethod, why))
    }

    async fn ask(&mut self, request: MessageRequest) -> Result<Option<MessageResponse>, Failure> {
        let request = ServerReflectionRequest { host: String::new(), message_request: Some(request) }.encode_to_vec();
        while let [version, older @ ..] = self.versions {
            let (path, metadata, mut answer) = (PathAndQuery::from_static(version), self.metadata.clone(), None);
            let outgoing = Outgoing { path, metadata, request: request.clone().into(), is_kept: true };
            let status = wire::call(self.connection, self.server, outgoing, |it| answer = Some(it)).await?.status;
            match (status.code(), answer) {
                (Code::Unimplemented, _) => self.versions = older,
                (_, Some(answer)) => {
                    let answer = ServerReflectionResponse::decode(answer).map_err(|error| self.unusable(error))?;
                    return Ok(answer.message_response);
                }
                (Code::Ok | Code::NotFound, None) => return Ok(None),
                (code, None) => {
                    return Err(wire::unexpected(code, &format!("{} (on reflection)", status.message()), Code::Ok));
                }
            }
        }
        Err(self.unusable("it has no reflection"))
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Failure {
        let label = self.server.label();
        Failure::new(Cause::Schema, format!("cannot get the schema of {label}: {why}; give `proto` instead"))
    }
}
