"""Holding events out of training, and asking for them as a site would."""
