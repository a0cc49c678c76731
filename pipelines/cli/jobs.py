"""`rholink jobs`."""

import json
from argparse import SUPPRESS, ArgumentParser, Namespace

from rholink.pipelines.records import to_data
from rholink.quantum.errors import InputError

_ACTIONS = {
    "list": "list all jobs as last seen (the default)",
    "resume": "wait for jobs, and collect their shots",
    "cancel": "cancel jobs",
}


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(command="jobs list", action="list")
    parser.add_argument("--json", action="store_true", help="print JSON")
    choices, actions = parser.add_subparsers(title="actions", metavar="ACTION"), {}
    for name, job in _ACTIONS.items():
        actions[name] = choices.add_parser(name, help=job, description=f"{job.capitalize()}.")
        actions[name].set_defaults(command=f"jobs {name}", action=name)
        actions[name].add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
    actions["resume"].add_argument("ids", nargs="*", metavar="ID", help="(default: all open jobs)")
    actions["cancel"].add_argument("ids", nargs="*", metavar="ID")
    actions["cancel"].add_argument("--all", action="store_true", help="all open jobs")


def run(args: Namespace) -> str:
    from rholink.pipelines.device.jobs import act_on_jobs, jobs_text

    if args.action == "cancel" and bool(args.ids) == args.all:
        raise InputError("Name the jobs to cancel or give --all, but not both. `rholink jobs` lists them.")
    result = act_on_jobs(args.action, getattr(args, "ids", ()))
    if args.json:
        return json.dumps({"command": args.command, **to_data(result)}, indent=2)
    return jobs_text(result, args.action)
