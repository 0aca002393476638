//! The banner and the line of sizes.

use super::COMMENT;
use crate::ReadOptions;
use crate::blocks::Blocks;
use crate::error::{Error, Result, quoted};
use crate::memory::byte_size;
use crate::scan::{Commas, Words};

/// The banner is looked for in so many lines, since a title may stand above it.
const BANNER_WITHIN: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub coordinate: bool,
    pub pattern: bool,
    pub symmetry: Symmetry,
    pub commas: Commas,
}

pub(super) struct Header {
    pub banner: Banner,
    pub shape: (u64, u64),
    /// The entries or cells that the file must list.
    pub listed: u64,
    /// The line of the sizes.
    pub line: u64,
    /// The lines of text above the banner.
    pub titles: u64,
}

impl Banner {
    /// The banner, unless the line does not start like one.
    fn parse(line: u64, text: &[u8], options: &ReadOptions) -> Result<Option<Self>> {
        let unquoted: Vec<u8> = text.iter().copied().filter(|&byte| byte != b'"').collect();
        let commas = Commas::of(Words::new(line, &unquoted).word(), u8::is_ascii_alphabetic, options);
        let mut buffer = Vec::new();
        let mut words =
            Words::new(line, if commas == Commas::Gaps { commas.respell(text, &mut buffer) } else { text });
        let [magic, object, format, field, symmetry] = [(); 5].map(|()| words.word().to_ascii_lowercase());
        let unknown = |field: usize, word: &[u8], known: &str| {
            Err(Error::malformed(format!("expected {known}, found {}", quoted(word))).at_field(field))
        };
        if !matches!(&*magic, b"%%matrixmarket" | b"%matrixmarket") {
            return Ok(None);
        }
        if object != b"matrix" {
            return unknown(1, &object, "`matrix`");
        }
        let coordinate = match &*format {
            b"coordinate" => true,
            b"array" => false,
            other => return unknown(2, other, "`coordinate` or `array`"),
        };
        let pattern = match &*field {
            b"real" | b"double" | b"integer" | b"unsigned-integer" => false,
            b"pattern" if coordinate => true,
            b"complex" => return Err(Error::unsupported("complex matrices are not supported").at_field(3)),
            other => return unknown(3, other, "`real`, `integer` or, with coordinates, `pattern`"),
        };
        let symmetry = match &*symmetry {
            b"general" => Symmetry::General,
            b"symmetric" | b"hermitian" => Symmetry::Symmetric,
            b"skew-symmetric" => Symmetry::Skew,
            other => return unknown(4, other, "`general`, `symmetric` or `skew-symmetric`"),
        };
        Ok(Some(Self { coordinate, pattern, symmetry, commas }))
    }

    fn sizes(self, line: u64, text: &[u8], titles: u64) -> Result<Header> {
        let mut buffer = Vec::new();
        let mut words = Words::new(line, self.commas.respell(text, &mut buffer));
        let (rows, cols) = (words.index("the row count", false)?, words.index("the column count", false)?);
        if self.symmetry != Symmetry::General && rows != cols {
            return Err(words.error(format!("a symmetric matrix must be square, not {rows} x {cols}")));
        }
        let listed = if self.coordinate {
            byte_size(rows, cols, 1)?;
            words.index("the count of entries", false)?
        } else {
            byte_size(rows, cols, size_of::<f64>())?;
            match self.symmetry {
                Symmetry::General => rows * cols,
                Symmetry::Symmetric => (rows * rows + rows) / 2,
                Symmetry::Skew => (rows * rows - rows) / 2,
            }
        };
        words.finish(COMMENT)?;
        Ok(Header { banner: self, shape: (rows, cols), listed, line, titles })
    }
}

impl Header {
    pub fn read(blocks: &mut Blocks, options: &ReadOptions) -> Result<Self> {
        let (mut banner, mut titles, mut no_banner) = (None::<Banner>, 0, None);
        let header = blocks.find(|line, text| {
            let mut words = Words::new(line, text);
            match banner {
                _ if line <= options.skip_lines || words.peek().is_none() => {}
                Some(banner) if words.has_data(COMMENT) => {
                    return banner.sizes(line, text, titles).map(Some).map_err(|error| error.at_line(line));
                }
                Some(_) => {}
                None => {
                    banner = Banner::parse(line, text, options).map_err(|error| error.at_line(line))?;
                    titles += u64::from(banner.is_none());
                    let found = quoted(text.trim_ascii());
                    let message = format!("expected the banner `%%MatrixMarket matrix ...`, found {found}");
                    no_banner.get_or_insert(Error::malformed(message).at_line(line).at_field(0));
                }
            }
            no_banner.take_if(|_| titles >= BANNER_WITHIN).map_or(Ok(None), Err)
        })?;
        header.ok_or_else(|| match banner {
            Some(_) => Error::malformed("the file ends before its line of sizes"),
            None => no_banner.unwrap_or_else(|| Error::malformed("the file is empty")),
        })
    }
}
