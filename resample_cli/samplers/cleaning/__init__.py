"""Samplers that remove the rows that fail a criterion, however many those are."""
