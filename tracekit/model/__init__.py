"""What every layer speaks: blocks, batches of events, formats, times and windows."""
