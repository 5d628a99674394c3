"""Files of any supported format, read into one event table or one document table."""
