import os
import threading

from django.core.exceptions import ImproperlyConfigured
from waitress.server import BaseWSGIServer, create_server

from console.imports import limits
from console.imports.uploads.carrier import carrier

THREADS = 8
# waitress stores a whole body before Django sees it. Below this, too large a file still gets a page that explains.
LARGEST_BODY = 4 * limits.MOST_BYTES


class Web:
    """Takes its port when made, so that a port in use is reported before anything else has begun."""

    def __init__(self, host: str, port: int) -> None:
        from console.wsgi import application

        try:
            server = create_server(
                application,
                host=host,
                port=port,
                threads=THREADS,
                ident="",
                asyncore_use_poll=True,
                max_request_body_size=LARGEST_BODY,
            )
        except (OSError, OverflowError, ValueError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
            raise ImproperlyConfigured(f"Cannot listen on {host}:{port}: {cause}. Choose another --port.") from None
        self.server = server
        bound = server.socket.getsockname()[1] if isinstance(server, BaseWSGIServer) and server.socket else port
        self.address = f"http://{host}:{bound}"
        self.thread = threading.Thread(target=server.run, name="signoff-web", daemon=True)

    def start(self) -> None:
        carrier.start()
        self.thread.start()

    def stop(self) -> None:
        """Let the requests that are being answered finish."""
        carrier.stop()
        self.server.task_dispatcher.shutdown(timeout=5)
