"""What a strategy trains: the built-in learners, or a user's estimator."""
