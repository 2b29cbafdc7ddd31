//! One Parquet file, written row by row in bounded memory.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::{Bytes, BytesMut};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use crate::util::cores;

/// A row group ends once its texts and lists take this much memory.
const GROUP_BYTES: usize = 8 << 20;
/// Texts are cut from pieces of this size.
const ARENA_BYTES: usize = 64 << 10;

/// A column of one row group, as it stands in the file.
type Chunk = (Bytes, ColumnCloseResult);

/// The values of one column in the present row group.
struct Column {
    descriptor: ColumnDescPtr,
    /// The definition level of a value that is there.
    defined: i16,
    /// The bits of any value but a text.
    numbers: Vec<u64>,
    texts: Vec<ByteArray>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl Column {
    fn new(descriptor: &ColumnDescPtr) -> Self {
        let (numbers, texts, definitions, repetitions) = Default::default();
        let (descriptor, defined) = (Arc::clone(descriptor), descriptor.max_def_level());
        Self { descriptor, defined, numbers, texts, definitions, repetitions }
    }

    #[inline(always)]
    fn define(&mut self, is_there: bool) {
        if self.defined > 0 {
            self.definitions.push(if is_there { self.defined } else { 0 });
        }
    }

    /// Encodes the values, and forgets them.
    fn encode(&mut self, properties: &WriterPropertiesPtr) -> Result<Chunk> {
        let mut bytes = TrackedWrite::new(Vec::new());
        let pages = Box::new(SerializedPageWriter::new(&mut bytes));
        let mut writer = get_column_writer(Arc::clone(&self.descriptor), Arc::clone(properties), pages);
        let definitions = Some(&self.definitions[..]).filter(|levels| !levels.is_empty());
        let repetitions = Some(&self.repetitions[..]).filter(|levels| !levels.is_empty());
        let numbers = self.numbers.drain(..);
        macro_rules! write_as {
            ($writer:ident, $convert:expr) => {
                $writer.write_batch(&Vec::from_iter(numbers.map($convert)), definitions, repetitions)
            };
        }
        match &mut writer {
            ColumnWriter::BoolColumnWriter(writer) => write_as!(writer, |bits| bits != 0),
            ColumnWriter::Int32ColumnWriter(writer) => {
                write_as!(writer, |bits| bits.try_into().unwrap_or(i32::MAX))
            }
            // Some engines have no unsigned numbers.
            ColumnWriter::Int64ColumnWriter(writer) => {
                write_as!(writer, |bits| bits.try_into().unwrap_or(i64::MAX))
            }
            ColumnWriter::DoubleColumnWriter(writer) => write_as!(writer, f64::from_bits),
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                writer.write_batch(&self.texts, definitions, repetitions)
            }
            ColumnWriter::Int96ColumnWriter(_)
            | ColumnWriter::FloatColumnWriter(_)
            | ColumnWriter::FixedLenByteArrayColumnWriter(_) => {
                Err(ParquetError::NYI(self.descriptor.name().to_owned()))
            }
        }?;
        let closed = writer.close()?;
        self.texts.clear();
        self.definitions.clear();
        self.repetitions.clear();
        Ok((bytes.into_inner()?.into(), closed))
    }
}

fn properties(schema: &SchemaDescriptor) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_data_page_row_count_limit(1 << 16);
    for column in schema.columns() {
        let path = || column.path().clone();
        if matches!(column.physical_type(), Type::INT32 | Type::INT64) {
            properties = properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        } else if column.max_rep_level() > 0 || column.name() == "name" {
            // Any row group has nearly the first and the last of these, and comparing them takes long.
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    properties.build()
}

pub(super) struct Table<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    /// The texts that the first columns have in every row, and their chunks in the latest row group with its rows.
    constants: Vec<Option<ByteArray>>,
    constant_chunks: (usize, Vec<Chunk>),
    columns: Vec<Column>,
    arena: BytesMut,
    group_rows: usize,
    rows: usize,
    bytes: usize,
    /// The first failure. Later rows are dropped.
    error: Option<ParquetError>,
}

impl<W: Write + Send> Table<W> {
    /// `fields` are in the syntax of Parquet's schemas.
    pub(super) fn new(
        out: W,
        fields: &str,
        constants: Vec<Option<ByteArray>>,
        group_rows: usize,
    ) -> io::Result<Self> {
        let root =
            Arc::new(parse_message_type(&format!("message flightline {{ {fields} }}")).map_err(to_io)?);
        let schema = SchemaDescriptor::new(Arc::clone(&root));
        Ok(Self {
            writer: SerializedFileWriter::new(out, root, Arc::new(properties(&schema))).map_err(to_io)?,
            columns: schema.columns()[constants.len()..].iter().map(Column::new).collect(),
            constants,
            constant_chunks: (0, Vec::new()),
            arena: BytesMut::new(),
            group_rows,
            rows: 0,
            bytes: 0,
            error: None,
        })
    }

    /// Adds a row, whose values `fill` gives in the order of the columns.
    #[inline(always)]
    pub(super) fn row(&mut self, fill: impl FnOnce(&mut Row<'_>)) {
        if self.error.is_some() {
            return;
        }
        let mut row =
            Row { columns: self.columns.iter_mut(), arena: &mut self.arena, bytes: &mut self.bytes };
        fill(&mut row);
        debug_assert_eq!(row.columns.len(), 0);
        self.rows += 1;
        if self.rows == self.group_rows || self.bytes >= GROUP_BYTES {
            self.error = self.write_group().err();
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    #[inline(never)]
    fn write_group(&mut self) -> Result<()> {
        let (properties, rows) = (self.writer.properties(), std::mem::take(&mut self.rows));
        if self.constant_chunks.0 != rows {
            let chunk = |(descriptor, text): (&ColumnDescPtr, &Option<ByteArray>)| {
                let mut column = Column::new(descriptor);
                (0..rows).for_each(|_| column.define(text.is_some()));
                text.iter().for_each(|text| column.texts.resize(rows, text.clone()));
                column.encode(properties)
            };
            let chunks = self.writer.schema_descr().columns().iter().zip(&self.constants).map(chunk);
            self.constant_chunks = (rows, chunks.collect::<Result<_>>()?);
        }
        let jobs: Vec<_> = self.columns.iter_mut().map(Mutex::new).enumerate().collect();
        let encoded = cores::run_jobs(&jobs, rows / 4096, Vec::new, |chunks, (index, column)| {
            let chunk = column.lock().unwrap_or_else(PoisonError::into_inner).encode(properties);
            chunk.map(|chunk| chunks.push((*index, chunk)))
        })?;
        let mut chunks: Vec<_> = encoded.into_iter().flatten().collect();
        chunks.sort_unstable_by_key(|&(index, _)| index);
        let mut group = self.writer.next_row_group()?;
        for (bytes, closed) in
            self.constant_chunks.1.iter().cloned().chain(chunks.into_iter().map(|(_, chunk)| chunk))
        {
            group.append_column(&bytes, closed)?;
        }
        self.bytes = 0;
        group.close().map(drop)
    }

    /// Ends the file, and gives back what it was written to.
    pub(super) fn finish(mut self) -> io::Result<W> {
        match self.error.take() {
            Some(error) => Err(error),
            None if self.rows > 0 => self.write_group(),
            None => Ok(()),
        }
        .and_then(|()| self.writer.into_inner())
        .map_err(to_io)
    }
}

/// The error of the output itself, if that is the cause.
fn to_io(error: ParquetError) -> io::Error {
    let ParquetError::External(cause) = error else { return io::Error::other(error) };
    cause.downcast().map_or_else(io::Error::other, |cause| *cause)
}

/// The columns of a row that have no value yet.
pub(super) struct Row<'a> {
    columns: std::slice::IterMut<'a, Column>,
    arena: &'a mut BytesMut,
    bytes: &'a mut usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn next(&mut self) -> &'a mut Column {
        self.columns.next().expect("a row has one value for each column")
    }

    /// Any integer or flag, or none.
    #[inline(always)]
    pub(super) fn number(&mut self, number: impl Into<Option<u64>>) -> &mut Self {
        let (column, number) = (self.next(), number.into());
        column.define(number.is_some());
        column.numbers.extend(number);
        self
    }

    #[inline(always)]
    pub(super) fn flag(&mut self, flag: bool) -> &mut Self {
        self.number(u64::from(flag))
    }

    pub(super) fn float(&mut self, number: Option<f64>) -> &mut Self {
        self.number(number.map(f64::to_bits))
    }

    fn copy(&mut self, text: &str) -> ByteArray {
        if self.arena.capacity() < text.len() {
            self.arena.reserve(text.len().max(ARENA_BYTES));
        }
        self.arena.extend_from_slice(text.as_bytes());
        *self.bytes += text.len();
        self.arena.split().freeze().into()
    }

    pub(super) fn text<'t>(&mut self, text: impl Into<Option<&'t str>>) -> &mut Self {
        let text = text.into().map(|text| self.copy(text));
        self.name(text.as_ref())
    }

    /// A text that many rows share.
    #[inline(always)]
    pub(super) fn name<'t>(&mut self, name: impl Into<Option<&'t ByteArray>>) -> &mut Self {
        let (column, name) = (self.next(), name.into());
        column.define(name.is_some());
        column.texts.extend(name.cloned());
        self
    }

    /// Fills the column of a list's elements, or of a map's keys or values.
    #[inline(always)]
    fn repeat<T>(&mut self, items: &[T], mut text: impl FnMut(&mut Self, &T) -> ByteArray) -> &mut Self {
        let column = self.next();
        column.define(!items.is_empty());
        column.repetitions.push(0);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                column.define(true);
                column.repetitions.push(1);
            }
            column.texts.push(text(self, item));
            *self.bytes += size_of::<ByteArray>();
        }
        self
    }

    pub(super) fn list<'t, T>(&mut self, items: &[T], name: impl Fn(&T) -> &'t ByteArray) -> &mut Self {
        self.repeat(items, |_, item| name(item).clone())
    }

    /// The keys must differ.
    #[inline(always)]
    pub(super) fn map(&mut self, entries: &[(String, String)]) -> &mut Self {
        self.repeat(entries, |row, (key, _)| row.copy(key)).repeat(entries, |row, (_, value)| row.copy(value))
    }
}
