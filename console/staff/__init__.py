"""The People and Account pages: members' roles, tokens and authenticators."""
