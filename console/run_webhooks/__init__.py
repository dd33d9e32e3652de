"""Telling other programs that a run has paused or ended, with requests signed as Standard Webhooks."""
