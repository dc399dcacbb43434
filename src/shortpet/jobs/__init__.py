"""One dataclass for each user action. Each imports its heavy libraries only when it runs."""
