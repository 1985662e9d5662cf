"""`gapfit precompile`."""


def precompile() -> None:
    """Compile all the numerical code now, so that no later run waits. Use it to build an image."""
    from gapfit.jobs.precompile import compile_everything

    compile_everything()
