"""The Qt widgets of the panel and the effect. They contain no numerical code."""
