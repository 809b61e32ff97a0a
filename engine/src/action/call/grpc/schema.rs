//! A schema that the test itself holds: `proto` or `descriptor_set`.

use std::path::PathBuf;

use prost_reflect::DescriptorPool;
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::action::call::from_base64;
use crate::model::limits;
use crate::spec::{Fields, Files, Node, Problem, read_text};

/// `None` if the server is to be asked.
pub fn read(with: Fields<'_>, files: &Files) -> Result<Option<DescriptorPool>, Problem> {
    let reflection = with.read("reflection", |node| Ok(node.boolean()?.then_some(node)))?.flatten();
    match (reflection, with.get("proto"), with.get("descriptor_set")) {
        (Some(_), None, None) => Ok(None),
        (None, Some(file), None) => compile(file, files).map(Some),
        (None, None, Some(set)) => set.parse("base64", decode).map(Some),
        (None, None, None) => {
            let problem = with.node().problem("the step needs a schema");
            Err(problem.hint("give `reflection: true`, a `proto` file or a `descriptor_set`"))
        }
        (_, Some(second), _) | (_, _, Some(second)) => {
            Err(second.problem("give only one of `reflection`, `proto` and `descriptor_set`"))
        }
    }
}

fn decode(text: &str) -> Result<DescriptorPool, String> {
    // It starts with the well-known types.
    let (bytes, mut schema) = (from_base64(text.as_bytes())?, DescriptorPool::global());
    schema.decode_file_descriptor_set(&*bytes).map(|()| schema).map_err(|error| {
        format!("this is no whole descriptor set, as `protoc --include_imports --descriptor_set_out` writes: {error}")
    })
}

fn compile(file: &Node, files: &Files) -> Result<DescriptorPool, Problem> {
    // For the message that a file which cannot be read gets anywhere else.
    files.read_text(file, limits::FILE_BYTES)?;
    let path = files.path(file)?.canonicalize().map_err(|error| file.problem(error.to_string()))?;
    let mut compiler =
        protox::Compiler::with_file_resolver(Folders(path.ancestors().skip(1).map(Into::into).collect()));
    // The debug form has the file, the line and the column.
    compiler.open_file(path.file_name().unwrap_or_default()).map_err(|error| file.problem(format!("{error:?}")))?;
    Ok(compiler.descriptor_pool())
}

/// An import is named from the root of its project, which is the file's own folder or one above it.
struct Folders(Vec<PathBuf>);

impl FileResolver for Folders {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file()) {
            Some(path) => File::from_source(name, &read_text(&path, limits::FILE_BYTES).map_err(protox::Error::new)?),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}
