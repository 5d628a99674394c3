"""Access logs: their formats, and the requests in them."""
