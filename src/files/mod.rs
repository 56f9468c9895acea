//! Reads Kubernetes' objects from files, as `kubectl apply -f` takes them and `kubectl get` writes them.

mod documents;
mod objects;
mod packed;
mod snapshot;
mod usage;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use flate2::read::MultiGzDecoder;
use wattplan_api::Invalid;

pub use objects::{Objects, Sourced};
pub use packed::PackedPod;

/// 40,000 pods as kubectl writes them take under half of this.
const MAX_FILE_BYTES: u64 = 1 << 30;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {cause}")]
    File { file: String, cause: String },
    #[error("{file}: {object}: {fault}")]
    Object { file: String, object: String, fault: Invalid },
}

impl Error {
    fn file(file: impl ToString, cause: impl ToString) -> Self {
        Self::File { file: file.to_string(), cause: cause.to_string() }
    }
}

/// Reads files, the YAML and JSON files directly in folders, and standard input for `-`.
pub fn read(paths: &[PathBuf]) -> Result<Objects, Error> {
    let mut objects = Objects::default();
    for path in paths {
        for file in files_at(path).map_err(|cause| Error::file(path.display(), cause))? {
            objects.add(&label(&file), &read_text(&file)?)?;
        }
    }
    Ok(objects)
}

/// The text of a file, or of standard input for `-`: UTF-8, unless a byte order mark says UTF-16.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = read_bytes(path).map_err(|cause| Error::file(label(path), cause))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(Error::file(
            label(path),
            format_args!("is not {} text; if it is compressed, unpack it first", encoding.name()),
        )),
    }
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = if is_stdin(path) { 0 } else { fs::metadata(path)?.len() };
    if size <= MAX_FILE_BYTES {
        let source: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        // The Parallel Workloads Archive publishes its traces gzipped.
        let source = if has_extension(path, "gz") { Box::new(MultiGzDecoder::new(source)) } else { source };
        bytes.try_reserve_exact(size as usize)?;
        if source.take(MAX_FILE_BYTES).read_to_end(&mut bytes)? < MAX_FILE_BYTES as usize {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("is too large: a file must be under {} GiB", MAX_FILE_BYTES >> 30)))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|given| given.eq_ignore_ascii_case(extension))
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn label(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if is_stdin(path) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        let known = EXTENSIONS.iter().any(|known| has_extension(file, known));
        // Editors and archivers leave hidden files with the same extensions.
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        known && !hidden && !file.is_dir()
    });
    files.sort();
    if files.is_empty() { Err(io::Error::other("holds no .yaml, .yml or .json file")) } else { Ok(files) }
}
