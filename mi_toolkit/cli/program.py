"""The process behind `mi-toolkit` and `python -m mi_toolkit`."""

from mi_toolkit import interrupts


def run() -> int:
    """The command's exit status. Unlike `main`, this takes over the process's handling of Ctrl-C."""
    try:
        interrupts.watch()
        from mi_toolkit.cli.main import main

        status = main()
    except BaseException as error:
        if not (interrupts.pressed() or isinstance(error, KeyboardInterrupt)):
            raise
        return interrupts.STATUS
    return interrupts.STATUS if interrupts.pressed() else status
