//! Feeds an XML parser with UTF-8, counts lines, and bounds what one piece of the document may hold.

use std::io::{self, BufRead, Read};

const CHUNK: u64 = 64 << 10;
const MAX_PIECE_MIB: usize = 16;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
    Latin1,
}

pub struct XmlSource<R> {
    source: R,
    encoding: Option<Encoding>,
    /// The start of a character that the last chunk did not finish.
    undecoded: Vec<u8>,
    decoded: String,
    consumed: usize,
    piece_bytes: usize,
    line: usize,
}

impl<R: Read> XmlSource<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            encoding: None,
            undecoded: Vec::new(),
            decoded: String::new(),
            consumed: 0,
            piece_bytes: 0,
            line: 1,
        }
    }

    /// The parser holds a whole tag or text in memory, so each gets an allowance. Gives the line it starts on.
    pub fn start_piece(&mut self) -> usize {
        self.piece_bytes = 0;
        self.line
    }

    fn refill(&mut self) -> io::Result<()> {
        let is_last = (self.source.by_ref().take(CHUNK).read_to_end(&mut self.undecoded)? as u64) < CHUNK;
        let bytes = self.undecoded.as_slice();
        let (text, used): (String, usize) = match *self.encoding.get_or_insert_with(|| encoding_of(bytes)) {
            Encoding::Latin1 => (bytes.iter().copied().map(char::from).collect(), bytes.len()),
            Encoding::Utf16(unit) => {
                let mut units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
                units.pop_if(|last| !is_last && (0xd800..0xdc00).contains(last));
                (String::from_utf16_lossy(&units), units.len() * 2)
            }
            // Runners copy whatever bytes a test printed.
            Encoding::Utf8 => {
                let unfinished = bytes.utf8_chunks().last().filter(|_| !is_last).map_or(0, |last| last.invalid().len());
                let whole = bytes.get(..bytes.len() - unfinished).unwrap_or_default();
                (String::from_utf8_lossy(whole).into_owned(), whole.len())
            }
        };
        self.undecoded.drain(..used);
        (self.decoded, self.consumed) = (text, 0);
        Ok(())
    }

    fn unread(&self) -> &[u8] {
        self.decoded.as_bytes().get(self.consumed..).unwrap_or_default()
    }
}

fn encoding_of(start: &[u8]) -> Encoding {
    match start {
        [0xff, 0xfe, ..] | [b'<', 0, ..] => Encoding::Utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, b'<', ..] => Encoding::Utf16(u16::from_be_bytes),
        _ => {
            let first_tag = start.split(|&byte| byte == b'>').next().unwrap_or_default();
            let first_tag = String::from_utf8_lossy(first_tag).to_ascii_lowercase();
            let names_latin1 = ["8859-1", "latin1", "latin-1", "1252"].iter().any(|name| first_tag.contains(name));
            if first_tag.starts_with("<?xml") && names_latin1 { Encoding::Latin1 } else { Encoding::Utf8 }
        }
    }
}

impl<R: Read> BufRead for XmlSource<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece_bytes > MAX_PIECE_MIB << 20 {
            return Err(io::Error::other(format!("one tag or text is larger than {MAX_PIECE_MIB} MiB")));
        }
        if self.unread().is_empty() {
            self.refill()?;
        }
        Ok(self.unread())
    }

    fn consume(&mut self, amount: usize) {
        self.line += self.unread().iter().take(amount).filter(|&&byte| byte == b'\n').count();
        self.consumed += amount;
        self.piece_bytes += amount;
    }
}

impl<R: Read> Read for XmlSource<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
