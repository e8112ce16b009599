"""Renders reports as terminal text, JSON, Markdown, HTML and figures. It computes no result."""
