"""Reading and writing files. Imports point one way: images, then meshes and archive, then tables and cases."""
