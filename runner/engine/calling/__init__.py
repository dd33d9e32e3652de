"""`ctx.run`: making an observation or performing an effect, and recording what it came to."""
