"""pointop's speed and memory, side by side with its alternatives: python benchmarks/run.py --help

Every figure comes from a process of its own, so that its peak memory is its own. This one imports nothing heavy.
"""

import argparse

import network
import papers
import workflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["inference", "training", "processors", "workflow", "papers"])
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--points", type=int, nargs="+", help="default: 4096, 32186 and, for MNO, 300000")
    parser.add_argument("--forms", nargs="+", help="default: all that can run here")
    parser.add_argument("--cells", type=int, nargs="+", default=[125_000, 1_000_000, 10_000_000])
    parser.add_argument("--cards", nargs="+", help="for papers: some recipe cards, or `car` for the cache alone")
    arguments = parser.parse_args()
    if tasks := [task for task in ("inference", "training") if arguments.only in (None, task)]:
        network.report(tasks, arguments.device, arguments.points or [4096, 32186, 300_000], arguments.forms)
    if arguments.only in (None, "processors"):
        network.report_processors(arguments.device, arguments.points or [4096, 32186], arguments.forms)
    if arguments.only in (None, "workflow"):
        workflow.report(arguments.device, arguments.cells)
    if arguments.only in (None, "papers"):
        papers.report(arguments.device, arguments.cards)


if __name__ == "__main__":
    main()
