"""Print a script that makes a shell complete gputap's commands and options.

For bash, save it as ~/.local/share/bash-completion/completions/gputap. For zsh, save it as
_gputap in a folder of $fpath.
"""

import argparse

_FILES = frozenset({"traces", "input", "before", "after", "script", "output", "command"})
_FOLDERS = frozenset({"directory", "output_path", "output_directory"})


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def run(arguments: argparse.Namespace) -> int:
    import shtab

    from gputap.cli.main import build_parser

    parser = build_parser()
    (commands,) = (a.choices for a in parser._actions if isinstance(a.choices, dict))
    for action in (action for command in commands.values() for action in command._actions):
        if action.dest in _FILES | _FOLDERS:
            vars(action)["complete"] = shtab.FILE if action.dest in _FILES else shtab.DIRECTORY
    print(shtab.complete(parser, arguments.shell))
    return 0
