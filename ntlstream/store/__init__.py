"""A plant's state folder: one SQLite file, the Parquet archive and the bundles."""
