"""Every patch of Bokeh and Panel."""
