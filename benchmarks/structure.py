"""Score the findings of `graph` against the simulators' true structure. docs/validation.md gives the method.

python -m benchmarks.structure [--seeds 102,103] [--only sinter] [--removed 0,0.5]
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import stgraph
from stgraph.plant.binding import bind

SETTLED = {"sinter": 60, "blast-furnace": 180, "extrusion": 240}  # rows of the simulator after a step
MOMENTS, NUDGE = 7, 0.05  # the true gain is the median over so many moments, for a step of so many deviations
MOVES = 0.1  # a control moves a target if one deviation of it gives this share of the target's


def simulated(name, seed):
    """A history, its true edges, and copies of the plant at some moments in it that meet no new disturbance."""
    simulator, copies = stgraph.simulator(name, seed=seed), []
    moments = set(np.linspace(0, simulator.length(), MOMENTS + 2, dtype=int)[1:-1])

    def operator(plant):
        copies.extend([plant.ideal()] if plant.row in moments else [])
        return plant.operator()

    history = simulator.history(controller=operator)
    return history, {(link.source, link.target) for link in simulator.links()}, copies


def true_gains(copies, targets, sizes, rows):
    """By control and target."""

    def settled(copy, control=None):
        twin = copy.copy()
        twin.advance({control: twin.controls[control] + sizes[control]} if control else {})
        for _ in range(rows):
            twin.advance()
        return pd.Series(twin.truth)[targets]

    gains = []
    for copy in copies:
        held = settled(copy)
        gains.append(pd.concat({each: (settled(copy, each) - held) / size for each, size in sizes.items()}))
    return pd.concat(gains, axis=1).median(axis=1)


def judged_gains(model, history, copies, rows):
    plant, spread = model.plant, model.read(history).to_frame().drop(columns="time").std()
    gains = model.gains().set_index(["control", "target"])
    gains["truth"] = true_gains(copies, plant.targets, NUDGE * spread[plant.controls], rows)
    gains["size"] = [abs(gain) * spread[control] / spread[target] for (control, target), gain in gains.truth.items()]
    signs = np.where(gains.gain * gains.truth > 0, "right sign", "wrong sign")
    return gains.assign(outcome=gains.status.mask(gains.status == "identified", signs))


def without(plant, removed):
    """The plant's file with an edge for each link, but for those `removed`."""
    edges = []
    for link in plant.links:
        timing = {"lag": "unknown" if link.lag is None else f"{link.lag}s"}
        if link.speed:  # the simulators' speeds are in m/min
            timing = {"distance": f"{link.travel / 60}m", "speed": link.speed}
        if (link.source, link.target) not in removed:
            edges.append({"from": link.source, "to": link.target, "sign": link.sign} | timing)
    return plant.file.changed({"edges": edges})


def added_edges(model, history):
    """Those that plant.revised.yaml has and the model's plant file has not, and the table of all."""
    with tempfile.TemporaryDirectory() as folder:
        model.graph(history, out := Path(folder, "graph"))
        revised = bind(stgraph.load_plant(out / "plant.revised.yaml"), model.plant.tags)
        return pairs(revised) - pairs(model.plant), pd.read_csv(out / "edges.csv")


def pairs(plant):
    return {(link.source, link.target) for link in plant.links}


def main(names, seeds, shares):
    gains, additions = {}, []
    for name in names:
        for seed in seeds:
            history, truth, copies = simulated(name, seed)
            whole = stgraph.train(name, history, "last")
            gains[name, seed] = judged_gains(whole, history, copies, SETTLED[name])
            declared = sorted(pairs(whole.plant) & truth)
            for share in shares:
                chosen = np.random.default_rng(seed).permutation(len(declared))[: round(share * len(declared))]
                removed = {declared[place] for place in chosen}
                model = stgraph.train(without(whole.plant, removed), history, "last") if removed else whole
                added, edges = added_edges(model, history)
                backwards = edges[edges.verdict == "backwards"]
                counts = {"added": added, "true": added & truth, "removed": removed, "restored": added & removed}
                counts["true, but backwards"] = truth.intersection(zip(backwards.source, backwards.target, strict=True))
                additions.append({"share": share, "plant": name} | {key: len(each) for key, each in counts.items()})
                print(f"{name}, seed {seed}, {share:.0%} removed: false additions {sorted(added - truth)}", flush=True)
    table = pd.concat(gains, names=["plant", "seed"])
    moving = table[table["size"] >= MOVES]
    print(
        "Controls that move a target:", moving.groupby("plant").outcome.value_counts().unstack(fill_value=0), sep="\n"
    )
    missed = (table.outcome == "wrong sign") | (table["size"] >= MOVES) & (table.outcome != "right sign")
    print(table[missed][["truth", "size", "gain", "low", "high", "outcome"]].to_string(float_format="{:.3g}".format))
    print(edges := pd.DataFrame(additions).groupby(["share", "plant"]).sum())
    print(
        f"True: {edges.true.sum()} of {edges.added.sum()}. Restored: {edges.restored.sum()} of {edges.removed.sum()}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="102,103", help="seeds 0, 1, 100 and 101 were used in development")
    parser.add_argument("--only", default=",".join(SETTLED))
    parser.add_argument("--removed", default="0,0.5", help="shares of the true edges to take out of the plant file")
    given = parser.parse_args()
    logging.getLogger("stgraph").setLevel("ERROR")
    main(given.only.split(","), list(map(int, given.seeds.split(","))), list(map(float, given.removed.split(","))))
