"""The Python interface: functions and estimators that run the command's pipeline on frames."""
