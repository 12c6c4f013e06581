"""Image files and the model's processor. Pillow and transformers are imported on first use."""
