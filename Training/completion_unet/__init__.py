"""Train the completion U-Net on phantoms: `python -m Training.completion_unet`. It needs torch."""
