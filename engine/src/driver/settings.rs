//! What a driver is made from.

use super::{Fields, Files, Node, Problem};
use crate::net::{Endpoint, Scheme, Server, Tls};

#[derive(Debug, Clone, Copy)]
pub struct Settings<'a> {
    /// The step's `with`, which holds the `url`.
    pub with: Fields<'a>,
    /// Known to have only keys among [`Driver::OPTIONS`](super::Driver::OPTIONS).
    pub options: Option<Fields<'a>>,
    pub files: &'a Files,
    /// No other process has it. The names of the groups end with it, unless they are shared.
    pub run_id: &'a str,
    /// `--run-id`, which other processes have too. The names of the groups end with it.
    pub shared_run_id: Option<&'a str>,
}

impl<'a> Settings<'a> {
    pub fn option(self, key: &str) -> Option<&'a Node> {
        self.options?.get(key)
    }

    /// Decodes an option, if it is given.
    pub fn read<T>(self, key: &str, read: impl FnOnce(&'a Node) -> Result<T, Problem>) -> Result<Option<T>, Problem> {
        self.option(key).map(read).transpose()
    }

    /// An option that is off unless it is given.
    pub fn flag(self, key: &str) -> Result<bool, Problem> {
        Ok(self.read(key, Node::boolean)? == Some(true))
    }

    /// Whether other processes may be using what this run makes on the broker, so that it must stay.
    pub fn is_shared(self) -> bool {
        self.names_its_group() || self.shared_run_id.is_some()
    }

    /// Whether the user has said exactly which group to join.
    pub fn names_its_group(self) -> bool {
        self.option("group_id").is_some()
    }

    /// Reads `url` with `parse`.
    pub(crate) fn url<T>(
        self,
        scheme: Scheme,
        parse: impl FnOnce(&str, Scheme) -> Result<T, String>,
    ) -> Result<T, Problem> {
        let url = self.with.require("url").and_then(|url| url.parse("a URL", |text| parse(text, scheme)));
        let (name, port) = scheme.plain;
        url.map_err(|problem| problem.hint(format!("this driver needs one such as `{name}://127.0.0.1:{port}`")))
    }

    /// `endpoint` with the `tls` option.
    pub(crate) fn server(self, endpoint: Endpoint, scheme: Scheme) -> Result<Server, Problem> {
        let tls = Tls::read(self.option("tls"), endpoint.is_secure, self.files)?;
        Ok(Server::new(endpoint, tls, scheme))
    }
}
