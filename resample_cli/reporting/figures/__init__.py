"""Matplotlib figures. Any text of the user's in them goes through `style.format_label`."""
