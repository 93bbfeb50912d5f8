"""Repairing a quantised model, by putting as few of its layers back in float as will do."""
