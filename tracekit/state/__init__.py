"""What each CPU and task was doing at a moment: the model, its replay, and its checkpoints."""
