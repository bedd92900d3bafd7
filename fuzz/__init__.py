"""The fuzzer behind `scripts/fuzz`."""
