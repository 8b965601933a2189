"""`python -m pregel_dataflow` is the `pregel` command."""

from pregel_dataflow.cli.main import main

if __name__ == "__main__":
    main(prog_name="pregel")
