"""What the placements earned: the lists that were served, and the events that followed them."""
