"""The controls that the tabs share."""
