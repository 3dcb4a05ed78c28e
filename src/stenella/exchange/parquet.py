"""A results table as Parquet, written a part at a time."""

from typing import BinaryIO

from stenella.results.loading import StoredResults
from stenella.results.schema import COUNT_COLUMNS, TEXT_COLUMNS


def write_parquet(file: BinaryIO, results: StoredResults, name: str) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    first = next(results.chunks(name), None)
    first = results.read(name) if first is None else first
    text = TEXT_COLUMNS | {column for column in first if first[column].dtype.kind in "Ob"}
    schema = pa.schema(
        (column, pa.string() if column in text else pa.int64() if column in COUNT_COLUMNS else pa.float64())
        for column in first
    )
    with parquet.ParquetWriter(file, schema) as writer:
        for chunk in results.chunks(name):
            chunk = chunk.astype({column: "string" for column in chunk if column in text})
            writer.write_table(pa.Table.from_pandas(chunk, schema, preserve_index=False))
