"""Who used the GPUs: the figures, and their table, CSV and web page."""
