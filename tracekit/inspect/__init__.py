"""Jobs that read a recording and report on it."""
