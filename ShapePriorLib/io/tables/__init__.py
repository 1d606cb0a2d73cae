"""Reading and writing CSV tables and landmark lists."""
