"""The read-only console: HTML pages with inline SVG, rendered on the server."""
