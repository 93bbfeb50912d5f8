"""The dashboard, and the view in each of its tabs."""
