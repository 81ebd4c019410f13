"""Self-contained HTML pages: no script, no network, and other people's text stays text."""
