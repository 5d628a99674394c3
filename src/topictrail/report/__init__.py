"""A release as one page, and its charts."""
