"""The Init tab."""
