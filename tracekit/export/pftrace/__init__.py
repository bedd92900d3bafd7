"""Perfetto's native format: a stream of protobuf packets."""
