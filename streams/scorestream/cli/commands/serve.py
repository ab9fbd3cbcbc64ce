from scorestream.cli.options import current_settings


def command() -> None:
    """Serve the pages and the API from the store, without running the pipeline."""
    from scorestream.clock import system_clock
    from scorestream.web.server import serve

    serve(current_settings(), system_clock)
