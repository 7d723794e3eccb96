"""From events and features to posteriors and scores, under trained networks."""
