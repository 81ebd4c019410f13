"""Self-contained HTML pages: no network, and other people's text stays text."""
