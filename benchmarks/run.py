"""Print the table of timings. Needs the extra `bench`, and a quiet machine."""

import argparse

import harness
import likelihoods
import regressions
import replicates
import staged
import startup


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the races whose titles hold one of these")
    parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each contender")
    options = parser.parse_args()

    print(
        "| Work | thetahat (cold) | Peers | Against the fastest (cold) | Goal |\n| --- | --- | --- | --- | --- |"
    )
    for module in (regressions, likelihoods, staged, replicates):
        for race in module.races():
            if not options.words or any(word in race.title for word in options.words):
                print(harness.run(race, options.rounds), flush=True)
    if not options.words:
        print()
        for line in (*startup.lines(), *staged.growth()):
            print(f"- {line}", flush=True)


if __name__ == "__main__":
    main()
