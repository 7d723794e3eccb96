"""Until cli/job.py has moved to `promotion`."""

from nvhcf.evaluation.training_data import ignoring_data_warnings as quietly

__all__ = ["quietly"]
