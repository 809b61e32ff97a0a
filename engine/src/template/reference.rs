//! `${{ NAME.field }}`: names of outputs, resolved to step numbers at load.

use std::sync::OnceLock;

use bytes::Bytes;

use super::{Context, Output, Varies, Wanted};
use crate::model::{Cause, Failure, Secrets};
use crate::spec::Problem;

const LAST: &str = "__last__";

/// The outputs that the step being compiled can read. It notes what is read, so that the rest is never built.
#[derive(Debug, Default)]
pub struct Readable {
    steps: Vec<Declared>,
    config: Vec<Declared>,
    /// Whether a template of these steps so far holds `${stamp}`.
    pub has_stamp: bool,
}

#[derive(Debug, Clone)]
struct Declared {
    name: Option<String>,
    fields: &'static [&'static str],
    wanted: Wanted,
}

#[derive(Debug, Clone)]
pub struct Reference {
    in_config: bool,
    step: usize,
    path: Box<[String]>,
    written: String,
    /// What is in `config` never changes, so it is looked up once.
    found: OnceLock<Bytes>,
}

impl Readable {
    /// Adds the next step, stored as `name`, which has these `fields`.
    pub fn declare(&mut self, name: Option<&str>, fields: &'static [&'static str]) {
        self.steps.push(Declared { name: name.map(str::to_owned), fields, wanted: Wanted::default() });
    }

    /// What another list of steps can read, if the steps declared here are the `before` steps.
    pub fn as_config(&self) -> Self {
        Self { config: self.steps.clone(), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn wanted(&self, step: usize) -> Wanted {
        self.steps.get(step).map(|declared| declared.wanted).unwrap_or_default()
    }

    /// A field of an output, or a place inside one.
    pub fn field(&mut self, written: &str) -> Result<Reference, Problem> {
        let reference = self.output(Some(written))?;
        let Some(field) = reference.path.first() else {
            return Err(
                Problem::new(format!("`{written}` is a whole output")).hint(format!("name a field: `{written}.body`"))
            );
        };
        self.want(&reference, field)?;
        Ok(reference)
    }

    /// An output or a place inside one; by default, the output of the last step that has any.
    pub fn output(&self, written: Option<&str>) -> Result<Reference, Problem> {
        let written = written.unwrap_or(LAST);
        let (in_config, path) = written.strip_prefix("config.").map_or((false, written), |path| (true, path));
        let steps = if in_config { &self.config } else { &self.steps };
        let mut keys = path.split('.');
        let name = keys.next().unwrap_or_default();
        let is_meant =
            |step: &Declared| if name == LAST { !step.fields.is_empty() } else { step.name.as_deref() == Some(name) };
        match steps.iter().rposition(is_meant) {
            Some(step) => {
                let path = keys.map(str::to_owned).collect();
                Ok(Reference { in_config, step, path, written: written.to_owned(), found: OnceLock::new() })
            }
            None if name == LAST => Err(Problem::new("no earlier step has an output to read")),
            None => Err(self.unknown(name, steps)),
        }
    }

    fn unknown(&self, name: &str, steps: &[Declared]) -> Problem {
        let names = |steps: &[Declared]| steps.iter().filter_map(|step| step.name.clone()).collect::<Vec<_>>();
        let known = names(steps);
        let problem = Problem::unknown("output", name, known.iter().map(String::as_str));
        if names(&self.config).iter().any(|before| before == name) {
            problem.hint(format!("read the output of a `before` step as `config.{name}`"))
        } else if known.is_empty() {
            problem.hint(format!("an earlier step needs `outputs: {name}`; variables are read as `vars.NAME`"))
        } else {
            problem
        }
    }

    /// Notes that `field` of the output that `reference` points into is read.
    pub fn want(&mut self, reference: &Reference, field: &str) -> Result<(), Problem> {
        let declared = self.declared(reference);
        if !declared.fields.contains(&field) {
            return Err(Problem::unknown("output field", field, declared.fields.iter().copied()));
        }
        match field {
            "body" | "messages" => declared.wanted.messages = true,
            "headers" => declared.wanted.headers = true,
            _ => declared.wanted.fields = true,
        }
        Ok(())
    }

    pub fn expect_status(&mut self, reference: &Reference, status: u64) {
        self.declared(reference).wanted.status = Some(status);
    }

    fn declared(&mut self, reference: &Reference) -> &mut Declared {
        &mut (if reference.in_config { &mut self.config } else { &mut self.steps })[reference.step]
    }
}

impl Reference {
    pub(super) fn varies(&self) -> Varies {
        if self.in_config { Varies::ByVu } else { Varies::Always }
    }

    pub(super) fn steps_read(&self) -> usize {
        if self.in_config { 0 } else { self.step + 1 }
    }

    pub fn is_secret(&self) -> bool {
        self.path.last().is_some_and(|name| Secrets::is_secret_name(name))
    }

    pub(super) fn render_into(&self, context: &Context, out: &mut Vec<u8>) -> Result<(), Failure> {
        match self.found.get() {
            Some(found) => out.extend_from_slice(found),
            None if self.in_config => {
                out.extend_from_slice(&self.read(context).inspect(|it| drop(self.found.set(it.clone())))?)
            }
            None => out.extend_from_slice(&self.read(context)?),
        }
        Ok(())
    }

    /// Where inside the output it points; empty for the whole output.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    #[inline]
    pub fn output<'a>(&self, context: &'a Context) -> &'a Output {
        &(if self.in_config { &*context.config } else { &*context.outputs })[self.step]
    }

    pub fn read(&self, context: &Context) -> Result<Bytes, Failure> {
        let missing = || Failure::new(Cause::Template, format!("`{}` is missing from the step's output", self.written));
        self.output(context).read(&self.path).ok_or_else(missing)
    }
}
