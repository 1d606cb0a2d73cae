"""What the pipelines return, and its voxel-free summary."""
