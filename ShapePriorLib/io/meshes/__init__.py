"""Reading and writing surface meshes."""
