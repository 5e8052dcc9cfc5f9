//! Exports a whole store as one stream of bytes, and imports such a stream into an empty store.
//!
//! An export is a magic line, the format number, and then frames, each a length followed by CBOR. The last frame holds
//! a hash of all the frames before it. An import checks the whole export before it writes anything.

use std::io::{self, BufReader, BufWriter, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::Xxh3;

use super::format::Format;
use super::port::{Commit, Port, Record, Table};
use super::{Access, FormatChange, Store};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::{Error, Position};

const MAGIC: &[u8; 14] = b"bombay export\n";
const PAGE: usize = 1_024;
/// An import refuses a longer key or stream name. Bombay writes none this long, and a store might fail on one.
const MAX_KEY_BYTES: usize = 4_096;
/// An import commits each time that it has read this many bytes.
const COMMIT_BYTES: usize = 4 << 20;
/// This key is in [`Table::Marks`] from an import's first commit until its last, so an interrupted import is noticed.
const IMPORTING: &[u8] = b"importing";

#[derive(Serialize, Deserialize)]
enum Frame {
    Record(Record),
    Cell(Table, ByteBuf, ByteBuf),
    End(u64),
}

fn io_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
        _ => Error::Store(format!("the export: {cause}")),
    }
}

fn damaged(how: &str) -> Error {
    Error::Unreadable(format!("the export: {how}"))
}

struct FrameWriter<W: Write> {
    output: BufWriter<W>,
    hash: Box<Xxh3>,
}

impl<W: Write> FrameWriter<W> {
    fn write(&mut self, frame: &Frame) -> Result<(), Error> {
        let bytes = codec::encode(frame)?;
        let length = u32::try_from(bytes.len()).map_err(|_| Error::TooLarge(bytes.len()))?;
        self.hash.update(&bytes);
        self.output.write_all(&length.to_be_bytes()).and_then(|()| self.output.write_all(&bytes)).map_err(io_error)
    }
}

pub(crate) async fn export(store: &dyn Port, output: impl Write) -> Result<(), Error> {
    let (store, format) = (store.freeze().await?, store.format());
    let mut frames = FrameWriter { output: BufWriter::new(output), hash: Box::default() };
    frames.output.write_all(&[&MAGIC[..], &(format as u32).to_be_bytes()].concat()).map_err(io_error)?;
    let (mut after, mut more) = (Position::ZERO, true);
    while more {
        let page = store.log(after, PAGE).await?;
        more = page.more;
        for record in page.items {
            after = record.position;
            frames.write(&Frame::Record(record))?;
        }
        bombay_runtime::platform::yield_now().await;
    }
    for table in Table::ALL {
        let (mut range, mut more) = (KeyRange::default(), true);
        while more {
            let page = store.scan(table, &range, PAGE).await?;
            more = page.more;
            for (key, value) in page.items {
                range.from = KeyRange::after(&key);
                frames.write(&Frame::Cell(table, key.into(), value.into()))?;
            }
            bombay_runtime::platform::yield_now().await;
        }
    }
    frames.write(&Frame::End(frames.hash.digest()))?;
    frames.output.flush().map_err(io_error)
}

struct FrameReader<R> {
    input: BufReader<R>,
    hash: Box<Xxh3>,
    last: Position,
    format: Format,
}

impl<R: io::Read> FrameReader<R> {
    fn open(input: R) -> Result<Self, Error> {
        let mut frames =
            Self { input: BufReader::new(input), hash: Box::default(), last: Position::ZERO, format: Format::One };
        if frames.array()? != *MAGIC {
            return Err(damaged("it does not start as a Bombay export does"));
        }
        let format = Format::numbered(u32::from_be_bytes(frames.array()?))?;
        frames.format = format.ok_or_else(|| damaged("its format number is damaged"))?;
        Ok(frames)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        io::Read::read_exact(&mut self.input, &mut bytes).map_err(io_error)?;
        Ok(bytes)
    }

    /// Reads up to `length` bytes. The buffer grows as they arrive, so a damaged length cannot cause a huge allocation.
    fn read_up_to(&mut self, length: u32) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let mut part = io::Read::take(&mut self.input, length.into());
        io::Read::read_to_end(&mut part, &mut bytes).map_err(io_error)?;
        Ok(bytes)
    }

    /// The next frame and its size, or `None` at the end of the export if its checksum matches.
    fn next(&mut self) -> Result<Option<(Frame, usize)>, Error> {
        let length = u32::from_be_bytes(self.array()?);
        let bytes = self.read_up_to(length)?;
        if bytes.len() < length as usize {
            return Err(damaged("it is cut short"));
        }
        let frame = codec::decode(&bytes).map_err(|_| damaged("a frame is damaged"))?;
        let is_valid = match &frame {
            Frame::End(hash) if *hash != self.hash.digest() => return Err(damaged("its checksum does not match")),
            Frame::End(_) if self.read_up_to(1)?.is_empty() => return Ok(None),
            Frame::End(_) => return Err(damaged("something follows its end")),
            Frame::Cell(_, key, _) => key.len() <= MAX_KEY_BYTES,
            Frame::Record(record) => {
                let is_in_order = std::mem::replace(&mut self.last, record.position) < record.position;
                is_in_order && record.stream.len() <= MAX_KEY_BYTES
            }
        };
        self.hash.update(&bytes);
        if is_valid { Ok(Some((frame, bytes.len()))) } else { Err(damaged("a frame is damaged")) }
    }
}

impl Store {
    /// Fills this store, which must be empty, from an export that [`Bus::export`](crate::Bus::export) wrote.
    ///
    /// The export is read twice. If it is cut short or damaged, nothing is stored. If the import
    /// is interrupted, the store refuses to open and must be deleted.
    pub async fn import(&self, mut export: impl io::Read + Seek) -> Result<(), Error> {
        let start = export.stream_position().map_err(io_error)?;
        let mut frames = FrameReader::open(&mut export)?;
        while frames.next()?.is_some() {}
        let format = frames.format;
        export.seek(SeekFrom::Start(start)).map_err(io_error)?;

        let port = self.open_with(Access::ReadWrite, FormatChange::CreateIn(format)).await?;
        let restored = restore(&*port, export).await;
        port.close().await;
        restored
    }
}

async fn restore(port: &dyn Port, export: impl io::Read) -> Result<(), Error> {
    refuse_unfinished_import(port).await?;
    let mut holds_data = *port.head().borrow() != Position::ZERO;
    for table in Table::ALL {
        holds_data |= !port.scan(table, &KeyRange::default(), 1).await?.items.is_empty();
    }
    if holds_data {
        return Err(Error::Invalid("an export can be imported only into an empty store".into()));
    }
    let mut frames = FrameReader::open(export)?;
    port.format().require(frames.format, "this export")?;
    let (mut commit, mut bytes) = (Commit::default(), 0);
    commit.put(Table::Marks, IMPORTING.to_vec(), Vec::new());
    while let Some((frame, size)) = frames.next()? {
        match frame {
            Frame::Record(record) => commit.restored.push(record),
            Frame::Cell(table, key, value) => commit.put(table, key.into_vec(), value.into_vec()),
            Frame::End(_) => {}
        }
        bytes += size;
        if bytes >= COMMIT_BYTES {
            port.commit(std::mem::take(&mut commit)).await?;
            bytes = 0;
        }
    }
    commit.delete(Table::Marks, IMPORTING.to_vec());
    port.commit(commit).await?;
    Ok(())
}

pub(crate) async fn refuse_unfinished_import(port: &dyn Port) -> Result<(), Error> {
    match port.get(Table::Marks, IMPORTING).await? {
        Some(_) => Err(Error::Store("an import into it was interrupted; delete it and import again".into())),
        None => Ok(()),
    }
}
