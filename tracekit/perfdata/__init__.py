"""The perf.data container: its file, pipe and directory forms."""
