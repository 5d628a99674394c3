"""Buckets and PostgreSQL. Each one's library is an extra, and loads only when a URL names it."""
