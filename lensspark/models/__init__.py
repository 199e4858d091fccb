"""Models: things that map a batch of cutouts to logits."""
