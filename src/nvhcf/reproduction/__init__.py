"""The paper's experiments: its data, protocols and questions, the stored result of each fit, and the report."""
