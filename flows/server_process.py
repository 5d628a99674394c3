"""The process behind `flows.server`. It serves on the socket that it is handed, until its input closes."""

import gc
import os
import socket
import sys
import threading
import time


def main(descriptor: int, temporary: bool) -> None:
    listener = socket.socket(fileno=descriptor)
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for name, value in {
        # By default any web page may call the API.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{listener.getsockname()[1]}",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_ENABLED": str(not temporary),
    }.items():
        os.environ.setdefault(name, value)

    gc.disable()  # Until it is up: starting makes millions of objects, and no garbage.
    import uvicorn
    from filelock import FileLock
    from prefect.settings import PREFECT_SERVER_UI_STATIC_DIRECTORY, get_current_settings, temporary_settings
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    # Two first runs would race to migrate the database.
    starting = FileLock(home / "topictrail-start.lock", thread_local=False)

    def announce() -> None:
        while not server.started:
            time.sleep(0.02)
        gc.freeze()
        gc.enable()
        starting.release()
        os.write(ready, b"!")

    with temporary_settings(set_defaults={PREFECT_SERVER_UI_STATIC_DIRECTORY: str(home / "ui")}):
        from prefect.server.api.server import create_app

        starting.acquire()
        app = TrustedHostMiddleware(create_app(ephemeral=temporary, final=True), ["127.0.0.1", "localhost"])
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
        threading.Thread(target=announce, daemon=True).start()
        server.run([listener])


def _end_with_parent() -> None:
    """At once: what is committed is safe in SQLite, and a graceful stop takes seconds."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "temporary")
