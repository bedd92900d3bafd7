"""What both containers carry: ring-buffer pages, event formats and symbols."""
