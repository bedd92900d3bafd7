"""Convert, compress, cut and rescue trace.dat and perf.data files."""
