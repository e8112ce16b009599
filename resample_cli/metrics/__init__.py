"""Classification metrics on arrays, with their intervals, curves and decision thresholds."""
