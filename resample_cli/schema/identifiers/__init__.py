"""The one detector of ids and codes. Role inference, the duplicate finder and the split use it."""
