"""The folder that holds one shop or collection: its cache, its stored input and its releases."""
