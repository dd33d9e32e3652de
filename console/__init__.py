"""The Signoff console: settings, commands, pages and the HTTP API, on top of `runner`."""
