"""Fine-tuning data to token ids, labels and packed rows."""
