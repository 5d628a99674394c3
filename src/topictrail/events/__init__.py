"""From any reader's rows to events: who did what, on which page, with nothing private left in."""
