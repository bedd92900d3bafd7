"""Making sense of batches, for both containers: fields, order, task names and text."""
