"""Packing, the loss, the trainer and export."""
