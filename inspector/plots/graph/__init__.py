"""The drawing of an outline: its groups, their layout, and the SVG."""
