"""Traces for other tools: Arrow tables, Parquet folders and Perfetto traces."""
