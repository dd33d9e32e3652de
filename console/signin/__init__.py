"""Who is asking: passwords, lockout, two-step codes, single sign-on and API tokens."""
