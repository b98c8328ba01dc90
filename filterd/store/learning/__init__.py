"""What the online learner reads and writes. Only `repository` imports SQLAlchemy."""
