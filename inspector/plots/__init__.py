"""Result objects in, HoloViews elements out."""
