"""Prefect tasks: thin, cached steps, and artifacts."""
