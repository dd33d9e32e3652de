"""Sign-off for an agent that runs elsewhere. It posts an action, reads the decision, and acts on it itself."""
