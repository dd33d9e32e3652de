"""Signing in: passwords, lockout, second factors and single sign-on."""
