"""From events to sessions, orders, sequences and intents."""
