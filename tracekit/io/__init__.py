"""Bytes in and out: bounded reads, atomic writes, codecs and the thread pool."""
