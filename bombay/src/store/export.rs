//! Exports a whole store as one stream of bytes, and imports such a stream into an empty store.
//!
//! An export is a magic line, the format number, and then frames, each a length followed by CBOR. The last frame holds
//! a hash of all the frames before it. An import checks the whole export before it writes anything, unless it comes
//! through a pipe. Either way the store is marked as unfinished until the hash has matched and everything is stored.

use std::io::{self, BufReader, BufWriter, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::Xxh3;

use super::format::Format;
use super::pages::{LogPages, TablePages};
use super::port::Entry;
use super::port::{Commit, CommitError, Port, Read, Record, Table};
use super::{Access, FormatChange, Store};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::{Error, Position};

const MAGIC: &[u8; 14] = b"bombay export\n";
/// An import refuses a longer key or stream name. Bombay writes none this long, and a store might fail on one.
const MAX_KEY_BYTES: usize = 4_096;
/// The same limit for PostgreSQL, where an entry of an index takes at most 2,704 bytes, with its header and the table's
/// number or the version.
#[cfg(feature = "postgres")]
const MAX_POSTGRES_KEY_BYTES: usize = 2_680;
/// An import commits each time that it has read this many bytes.
const COMMIT_BYTES: usize = 4 << 20;
/// This key is in [`Table::Marks`] from an import's first commit until its last, so an interrupted import is noticed.
const IMPORTING: &[u8] = b"importing";

/// What whoever writes or restores an export is told, if there are blobs.
pub(crate) const LACKS_BLOBS: &str =
    "an export lists the blobs and does not hold their bytes; the blob store needs a backup of its own, taken after it";

#[derive(Serialize, Deserialize)]
enum Frame {
    Record(Record),
    Cell(Table, ByteBuf, ByteBuf),
    End(u64),
}

fn io_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
        io::ErrorKind::WouldBlock => Error::Store("the export: the other side has stalled".into()),
        _ => Error::Store(format!("the export: {cause}")),
    }
}

fn damaged(how: &str) -> Error {
    Error::Unreadable(format!("the export: {how}"))
}

/// Writes an export: first its records, in the order of their positions, and then its table entries.
pub(crate) struct Exporter<W: Write> {
    output: BufWriter<W>,
    hash: Box<Xxh3>,
    has_blobs: bool,
}

impl<W: Write> Exporter<W> {
    pub(crate) fn begin(output: W, format: Format) -> Result<Self, Error> {
        let mut output = BufWriter::new(output);
        output.write_all(&[&MAGIC[..], &(format as u32).to_be_bytes()].concat()).map_err(io_error)?;
        Ok(Self { output, hash: Box::default(), has_blobs: false })
    }

    pub(crate) fn record(&mut self, record: Record) -> Result<(), Error> {
        self.write(&Frame::Record(record))
    }

    pub(crate) fn cell(&mut self, table: Table, (key, value): Entry) -> Result<(), Error> {
        self.has_blobs |= table == Table::Blobs;
        self.write(&Frame::Cell(table, key.into(), value.into()))
    }

    pub(crate) fn end(mut self) -> Result<(), Error> {
        if self.has_blobs {
            tracing::warn!("{LACKS_BLOBS}");
        }
        self.write(&Frame::End(self.hash.digest()))?;
        self.output.flush().map_err(io_error)
    }

    fn write(&mut self, frame: &Frame) -> Result<(), Error> {
        let bytes = codec::encode(frame)?;
        let length = u32::try_from(bytes.len()).map_err(|_| Error::TooLarge(bytes.len()))?;
        self.hash.update(&bytes);
        self.output.write_all(&length.to_be_bytes()).and_then(|()| self.output.write_all(&bytes)).map_err(io_error)
    }
}

pub(crate) async fn export(store: &dyn Port, output: impl Write) -> Result<(), Error> {
    let (store, format) = (store.freeze().await?, store.format());
    // An export of half an import would have a matching hash, and pass for a whole store.
    refuse_unfinished_import(&*store).await?;
    let (mut exporter, mut log) = (Exporter::begin(output, format)?, LogPages::after(Position::ZERO));
    while let Some(records) = log.next(&*store).await? {
        records.into_iter().try_for_each(|record| exporter.record(record))?;
    }
    for table in Table::ALL {
        let mut pages = TablePages::of(table, KeyRange::default());
        while let Some(entries) = pages.next(&*store).await? {
            entries.into_iter().try_for_each(|entry| exporter.cell(table, entry))?;
        }
    }
    exporter.end()
}

struct FrameReader<R> {
    input: BufReader<R>,
    hash: Box<Xxh3>,
    last: Position,
    format: Format,
    /// The length of the longest key or stream name so far.
    longest_key: usize,
}

impl<R: io::Read> FrameReader<R> {
    fn open(input: R) -> Result<Self, Error> {
        let mut frames = Self {
            input: BufReader::new(input),
            hash: Box::default(),
            last: Position::ZERO,
            format: Format::One,
            longest_key: 0,
        };
        if frames.array()? != *MAGIC {
            return Err(damaged("it does not start as a Bombay export does; unpack it first if it is compressed"));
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
        let (key, is_in_order) = match &frame {
            Frame::End(hash) if *hash != self.hash.digest() => return Err(damaged("its checksum does not match")),
            Frame::End(_) if self.read_up_to(1)?.is_empty() => return Ok(None),
            Frame::End(_) => return Err(damaged("something follows its end")),
            Frame::Cell(_, key, _) => (key.len(), true),
            Frame::Record(record) => {
                (record.stream.len(), std::mem::replace(&mut self.last, record.position) < record.position)
            }
        };
        let is_valid = is_in_order && key <= MAX_KEY_BYTES;
        self.longest_key = self.longest_key.max(key);
        self.hash.update(&bytes);
        if is_valid { Ok(Some((frame, bytes.len()))) } else { Err(damaged("a frame is damaged")) }
    }
}

impl Store {
    /// Fills this store, which must be empty, from an export that [`Bus::export`](crate::Bus::export) wrote.
    ///
    /// The export is read twice. If it is cut short or damaged, nothing is stored. If the import
    /// is interrupted, the store refuses to open and must be deleted.
    ///
    /// See [`Bus::export`](crate::Bus::export) for an example.
    #[doc(alias = "restore")]
    pub async fn import(&self, mut export: impl io::Read + Seek) -> Result<(), Error> {
        let start = export.stream_position().map_err(io_error)?;
        let mut frames = FrameReader::open(&mut export)?;
        while frames.next()?.is_some() {}
        self.check_key_length(frames.longest_key)?;
        export.seek(SeekFrom::Start(start)).map_err(io_error)?;
        self.import_once(export).await
    }

    /// Imports an export that can be read only once. If it turns out to be cut short or damaged, the store is left as
    /// by an interrupted import.
    pub(crate) async fn import_once(&self, export: impl io::Read) -> Result<(), Error> {
        // The export's start is read first, so that no store is created for something that is no export.
        let frames = FrameReader::open(export)?;
        let port = self.open_with(Access::ReadWrite, FormatChange::CreateIn(frames.format)).await?;
        let restored = restore(self, &*port, frames).await;
        port.close().await;
        restored
    }

    /// Fails if this kind of store cannot hold a key of `length` bytes.
    fn check_key_length(&self, length: usize) -> Result<(), Error> {
        let (store, limit) = match &self.backend {
            #[cfg(feature = "postgres")]
            super::Backend::Postgres(_) => ("PostgreSQL", MAX_POSTGRES_KEY_BYTES),
            _ => ("this store", MAX_KEY_BYTES),
        };
        if length > limit {
            return Err(Error::Invalid(format!(
                "the export has a key of {length} bytes, and {store} takes at most {limit}; Bombay writes none this long"
            )));
        }
        Ok(())
    }

    /// Exports a store without a bus, such as one of several [databases](crate::Options::database). It only reads, so
    /// nodes may go on working on the same PostgreSQL schema.
    ///
    /// ```
    /// # async fn example(store: bombay::Store) -> Result<(), bombay::BoxError> {
    /// let file = std::fs::File::create("library.export")?;
    /// store.export(&file).await?;
    /// file.sync_all()?;
    /// # Ok(()) }
    /// ```
    pub async fn export(&self, output: impl Write) -> Result<(), Error> {
        #[cfg_attr(not(feature = "postgres"), expect(unused_mut))]
        let mut store = self.clone();
        #[cfg(feature = "postgres")]
        if let super::Backend::Postgres(settings) = &mut store.backend {
            settings.reads_primary = true;
        }
        let port = store.open(Access::ReadOnly).await?;
        let exported = export(&*port, output).await;
        port.close().await;
        exported
    }

    /// Copies an export from `input` to `output`, and fails unless it is whole.
    #[cfg(all(feature = "service", unix))]
    pub(crate) fn copy_export(input: impl io::Read, mut output: impl Write) -> Result<(), Error> {
        struct Tee<R, W>(R, W);

        impl<R: io::Read, W: Write> io::Read for Tee<R, W> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                let length = self.0.read(buffer)?;
                self.1.write_all(&buffer[..length]).map(|()| length)
            }
        }

        let mut frames = FrameReader::open(Tee(input, &mut output))?;
        while frames.next()?.is_some() {}
        output.flush().map_err(io_error)
    }
}

async fn restore(store: &Store, port: &dyn Port, mut frames: FrameReader<impl io::Read>) -> Result<(), Error> {
    refuse_unfinished_import(port).await?;
    refuse_data(port).await?;
    port.format().require(frames.format, "this export")?;
    // The mark has a commit of its own. Otherwise an import that ends early would leave a store that opens as empty.
    let mut begin = Commit::default();
    begin.expect(Table::Marks, IMPORTING.to_vec(), None);
    begin.put(Table::Marks, IMPORTING.to_vec(), Vec::new());
    match port.commit(begin).await {
        Err(CommitError::Conflict) => return Err(not_empty()),
        begun => begun?,
    };
    // Another import may have run from start to end since the check above, and the mark must not stay on its data.
    if let Err(error) = refuse_data(port).await {
        let mut undo = Commit::default();
        undo.delete(Table::Marks, IMPORTING.to_vec());
        port.commit(undo).await?;
        return Err(error);
    }
    let (mut commit, mut bytes) = (Commit::default(), 0);
    while let Some((frame, size)) = frames.next()? {
        store.check_key_length(frames.longest_key)?;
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

fn not_empty() -> Error {
    Error::Invalid("an export can be imported only into an empty store".into())
}

/// Fails if the store holds anything but the mark of an import.
async fn refuse_data(port: &dyn Port) -> Result<(), Error> {
    let mut holds_data = port.refresh().await? != Position::ZERO;
    for table in Table::ALL {
        let entries = port.scan(table, &KeyRange::default(), 2).await?.items;
        holds_data |= entries.iter().any(|(key, _)| (table, &key[..]) != (Table::Marks, IMPORTING));
    }
    if holds_data { Err(not_empty()) } else { Ok(()) }
}

pub(crate) async fn refuse_unfinished_import(port: &dyn Read) -> Result<(), Error> {
    match port.get(Table::Marks, IMPORTING).await? {
        Some(_) => Err(Error::Store(
            "an import into it was interrupted; delete it and import again, unless that import still runs".into(),
        )),
        None => Ok(()),
    }
}
