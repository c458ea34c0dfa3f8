"""A local folder or a bucket behind one interface, read back by DuckDB and Polars."""

import io

import duckdb
import fsspec
import polars


class Lake:
    def __init__(self, root, files):
        self.root, self.files = root, files

    def __truediv__(self, name):
        return f"{self.root}/{name}"

    def names(self):
        """Hidden files too."""
        start = self.files._strip_protocol(self.root) + "/"
        return sorted(name.removeprefix(start) for name in self.files.find(self.root))

    def visible(self):
        return [name for name in self.names() if not name.rpartition("/")[2].startswith(".")]

    def read(self, name):
        return self.files.cat_file(self / name)

    def write(self, name, data):
        self.files.pipe_file(self / name, data)

    def remove(self, *names):
        for name in names:
            self.files.rm_file(self / name)

    def frame(self, *names):
        """Of these Parquet files, or of all."""
        files = [io.BytesIO(self.read(name)) for name in names or self.visible()]
        return polars.read_parquet(files) if files else polars.DataFrame()

    def rows(self, *names):
        return self.frame(*names).to_dicts()

    def query(self, sql):
        """`rows` stands for all the Parquet files."""
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            pattern = self / "**/*.parquet"
            if pattern.startswith("s3://"):  # DuckDB's own S3 client is a download
                database.register_filesystem(self.files)
            database.read_parquet(pattern, hive_partitioning=False).create_view("rows")
            return database.sql(sql).fetchall()


def on_disk(folder):
    return Lake(str(folder), fsspec.filesystem("file", auto_mkdir=True))
