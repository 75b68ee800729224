"""The tool `browser`. Playwright is an optional extra, so it is imported only when a browser starts."""
