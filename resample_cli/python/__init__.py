"""The module paths under which version 0.3.0 pickled its classes, so that saved objects load."""
