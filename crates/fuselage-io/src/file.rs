//! A path with its format, and the one place that picks a reader or a writer for it.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::blocks::Blocks;
use crate::convert::{to_dense, to_sparse};
use crate::error::{Error, Result};
use crate::source::Source;
use crate::stored::Array;
use crate::{
    Dense, Opened, Peek, ReadOptions, Setting, Staged, Stored, Value, csv, libsvm, market, npy, npz,
    write_delimited,
};

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One NumPy array.
    Npy,
    /// A SciPy sparse matrix, or an archive of one NumPy array.
    Npz,
    /// A table, written with commas.
    Csv,
    /// A table, written with tabs.
    Tsv,
    /// Matrix Market, coordinate or array.
    MatrixMarket,
    /// LIBSVM's labelled sparse rows.
    Libsvm,
}

/// Each serves as an extension and as a prefix.
const NAMES: [(&str, Format); 8] = [
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("mtx", Format::MatrixMarket),
    ("mm", Format::MatrixMarket),
    ("libsvm", Format::Libsvm),
    ("svm", Format::Libsvm),
];

impl Format {
    fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, format)| format)
    }
}

/// What a file held.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Contents {
    /// The matrix.
    pub value: Value,
    /// The labels of a LIBSVM file, as a column.
    pub labels: Option<Dense>,
    /// What the reader passed over or filled in, for the user to see.
    pub notes: Vec<String>,
}

impl From<Value> for Contents {
    fn from(value: Value) -> Self {
        Self { value, labels: None, notes: Vec::new() }
    }
}

/// A file that holds, or will hold, a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatrixFile {
    path: PathBuf,
    format: Format,
}

fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

impl MatrixFile {
    /// The file that `name` stands for. A prefix such as `libsvm:` gives the format, or else the extension does.
    pub fn new(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let prefixed = name.to_str().and_then(|name| name.split_once(':'));
        if let Some((prefix, path)) = prefixed
            && let Some(format) = Format::named(prefix)
        {
            return Self::with_format(path, format);
        }
        let inner = if is_gzip(name) { name.with_extension("") } else { name.to_owned() };
        let Some(format) = inner.extension().and_then(|extension| Format::named(extension.to_str()?)) else {
            let known = NAMES.map(|(name, _)| format!(".{name}")).join(" ");
            let message =
                format!("unknown format; use one of the extensions {known}, or a prefix such as `csv:`");
            return Err(Error::unsupported(message).in_file(name));
        };
        Self::with_format(name, format)
    }

    /// The file at `path` in a given format. It is compressed if the path ends in `.gz`.
    fn with_format(path: impl Into<PathBuf>, format: Format) -> Result<Self> {
        let path = path.into();
        if is_gzip(&path) && matches!(format, Format::Npy | Format::Npz) {
            return Err(Error::unsupported("only the text formats may be gzipped").in_file(&path));
        }
        Ok(Self { path, format })
    }

    /// The path, without any prefix.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Reads the whole file.
    pub fn read(&self, options: &ReadOptions) -> Result<Contents> {
        let mut contents = self.watched(options, |source| self.decode(source, options))?;
        contents.notes.extend(self.skipped_lines_note(options));
        Ok(contents)
    }

    /// The shape of a `.npy` file, from its header. `None` for the formats that must be read to learn it.
    pub fn peek(&self) -> Result<Option<Peek>> {
        let header = || {
            let mut source = Source::open(&self.path, None)?;
            let size = source.size;
            npy::Header::read(&mut source, size)?.peek()
        };
        (self.format == Format::Npy).then(header).transpose().map_err(|error| error.in_file(&self.path))
    }

    /// Leaves the matrix on disk, to be read some rows at a time. A format other than `.npy` is first decoded into
    /// temporary files, in the folder of `TMPDIR`.
    pub fn open(&self, options: &ReadOptions) -> Result<Opened> {
        let mut opened = self.watched(options, |source| self.store(source, options))?;
        opened.notes.extend(self.skipped_lines_note(options));
        Ok(opened)
    }

    /// The bytes of the file once it is decompressed. `None` for a gzipped file or a pipe, which must be read to
    /// learn that.
    pub fn unpacked_bytes(&self) -> Result<Option<u64>> {
        let bytes = || match self.path.metadata()? {
            metadata if !metadata.is_file() || is_gzip(&self.path) => Ok(None),
            _ if self.format == Format::Npz => npz::unpacked_bytes(Source::open(&self.path, None)?).map(Some),
            metadata => Ok(Some(metadata.len())),
        };
        bytes().map_err(|error| error.in_file(&self.path))
    }

    /// Whether it is compressed, or may be, so that its size says little of its matrix's.
    pub(crate) fn may_be_compressed(&self) -> bool {
        self.format == Format::Npz || is_gzip(&self.path)
    }

    /// Opens the file for `read`, and fails if it changes before that is done.
    fn watched<T>(&self, options: &ReadOptions, read: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let outcome =
            Source::open(&self.path, options.progress).and_then(|source| source.watch()?.check(read(source)));
        outcome.map_err(|error| error.in_file(&self.path))
    }

    fn skipped_lines_note(&self, options: &ReadOptions) -> Option<String> {
        let note = options.effect(
            Setting::SkipLines,
            format!("left out all above line {}", options.skip_lines.saturating_add(1)),
        );
        note.filter(|_| options.skip_lines > 0 && Setting::SkipLines.applies_to(self.format))
    }

    fn blocks<'a>(&self, source: Source<'a>) -> Blocks<'a> {
        if is_gzip(&self.path) { Blocks::new(MultiGzDecoder::new(source)) } else { Blocks::new(source) }
    }

    fn store(&self, mut source: Source, options: &ReadOptions) -> Result<Opened> {
        match (self.format, source.size) {
            (Format::Npy, size) => {
                let watch = Some(source.watch()?);
                let header = npy::Header::read(&mut source, size)?;
                let cells = match size {
                    Some(_) => Array { offset: source.done, file: source.file, header, watch },
                    None => Array::copied(header, &mut source)?,
                };
                Ok(Stored::of_array(cells)?.into())
            }
            (Format::Npz, _) => npz::store(source),
            (Format::Csv, _) => csv::store(self.blocks(source), b',', options),
            (Format::Tsv, _) => csv::store(self.blocks(source), b'\t', options),
            (Format::MatrixMarket, _) => market::store(self.blocks(source), options),
            (Format::Libsvm, _) => libsvm::store(self.blocks(source), options),
        }
    }

    fn decode(&self, source: Source, options: &ReadOptions) -> Result<Contents> {
        let size = source.size;
        let text = |source| self.blocks(source);
        match self.format {
            Format::Npy => Ok(Value::Dense(npy::read(source, size)?).into()),
            Format::Npz => npz::read(source),
            Format::Csv => csv::read(text(source), b',', options),
            Format::Tsv => csv::read(text(source), b'\t', options),
            Format::MatrixMarket => market::read(text(source), options),
            Format::Libsvm => libsvm::read(text(source), options),
        }
    }

    /// Writes `value`. On failure an earlier file stays as it was.
    pub fn write(&self, value: &Value) -> Result<()> {
        self.stage(value)?.commit()
    }

    /// Writes `value` beside the path, so that several files can all be written before any is replaced.
    pub fn stage(&self, value: &Value) -> Result<Staged> {
        Staged::with(&self.path, |out| self.encode(out, value))
    }

    pub(crate) fn encode(&self, out: &mut (impl Write + Seek), value: &Value) -> Result<()> {
        let separator = if self.format == Format::Tsv { '\t' } else { ',' };
        match self.format {
            Format::Npy => npy::write(out, &*to_dense(value)?),
            Format::Npz => npz::write(out, &*to_sparse(value)?),
            Format::MatrixMarket => self.text(out, |out| Ok(market::write(out, value)?)),
            Format::Libsvm => self.text(out, |out| Ok(libsvm::write(out, &*to_sparse(value)?, true)?)),
            Format::Csv | Format::Tsv => {
                self.text(out, |out| Ok(write_delimited(out, &*to_dense(value)?, separator)?))
            }
        }
    }

    /// Adds text, as a gzip member of its own if the file is compressed.
    pub(crate) fn text(
        &self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        if !is_gzip(&self.path) {
            return write(out);
        }
        let mut zipped = GzEncoder::new(out, Compression::fast());
        write(&mut zipped)?;
        Ok(zipped.try_finish()?)
    }
}
