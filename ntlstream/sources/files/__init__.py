"""Readings from exports: separated text, workbooks and Parquet."""
