"""The `pregel` command. Its modules import nothing heavy until a command runs, so that help comes at once."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import Any

import click

from pregel_dataflow.errors import PregelError

_COMMANDS = ("run", "check", "compare", "convert", "generate", "info", "match", "show", "update")
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"pregel_dataflow.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                warnings.filterwarnings("ignore", module="pyspark")
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            raise  # Click handles this error, and exits quietly.
        except (PregelError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except Exception as error:
            if not type(error).__module__.startswith(("pyspark", "py4j")):
                raise
            from pregel_dataflow.io.places import spark_cause
            from pregel_dataflow.spark.failures import plain_error

            raise click.ClickException(str(plain_error(error) or f"Spark failed: {spark_cause(error)}")) from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="pregel-dataflow")
def main() -> None:
    """Run Pregel vertex programs, written in plain Python, locally or on Spark."""
