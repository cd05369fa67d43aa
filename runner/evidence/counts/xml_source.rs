//! Feeds an XML parser with UTF-8, counts lines, and bounds what one piece of the document may hold.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// The encoding is told from this much of the start.
const SNIFFED_BYTES: u64 = 64 << 10;
const MAX_PIECE_MIB: usize = 16;

type Decoded<R> = DecodeReaderBytes<Chain<Cursor<Vec<u8>>, R>, Vec<u8>>;

pub struct XmlSource<R> {
    decoded: BufReader<Decoded<R>>,
    piece_bytes: usize,
    line: usize,
}

impl<R: Read> XmlSource<R> {
    /// Runners copy whatever bytes a test printed, so what cannot be decoded is replaced.
    pub fn new(mut source: R) -> io::Result<Self> {
        let mut start = Vec::new();
        source
            .by_ref()
            .take(SNIFFED_BYTES)
            .read_to_end(&mut start)?;
        let encoding = encoding_of(&start);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .build(Cursor::new(start).chain(source));
        Ok(Self {
            decoded: BufReader::new(decoded),
            piece_bytes: 0,
            line: 1,
        })
    }

    /// The parser holds a whole tag or text in memory, so each gets an allowance. Gives the line it starts on.
    pub fn start_piece(&mut self) -> usize {
        self.piece_bytes = 0;
        self.line
    }
}

fn encoding_of(start: &[u8]) -> &'static Encoding {
    match start {
        [0xff, 0xfe, ..] | [b'<', 0, ..] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, b'<', ..] => UTF_16BE,
        _ => {
            let first_tag = start.split(|&byte| byte == b'>').next().unwrap_or_default();
            let first_tag = String::from_utf8_lossy(first_tag).to_ascii_lowercase();
            let names_latin1 = ["8859-1", "latin1", "latin-1", "1252"]
                .iter()
                .any(|name| first_tag.contains(name));
            if first_tag.starts_with("<?xml") && names_latin1 {
                WINDOWS_1252
            } else {
                UTF_8
            }
        }
    }
}

impl<R: Read> BufRead for XmlSource<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece_bytes > MAX_PIECE_MIB << 20 {
            return Err(io::Error::other(format!(
                "one tag or text is larger than {MAX_PIECE_MIB} MiB"
            )));
        }
        self.decoded.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.line += self
            .decoded
            .buffer()
            .iter()
            .take(amount)
            .filter(|&&byte| byte == b'\n')
            .count();
        self.piece_bytes += amount;
        self.decoded.consume(amount);
    }
}

impl<R: Read> Read for XmlSource<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
