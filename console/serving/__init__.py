"""Running the web server and the worker, alone or together."""
