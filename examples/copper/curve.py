"""Copper's energy at eleven volumes, a fit that waits for them, and a plot in curve.png."""

from pathlib import Path

import numpy as np
import wasmpi
from matplotlib.figure import Figure

with wasmpi.Executor() as exe:
    copper = exe.load(Path(__file__).parent)
    futures = [exe.submit(copper.energy, a) for a in np.linspace(3.45, 3.75, 11)]
    fit = exe.submit(copper.fit, futures).result()
    points = [future.result() for future in futures]

print(f"lattice constant {(4 * fit['minimum']['volume']) ** (1 / 3):.3f} Å")
print(f"bulk modulus {fit['bulk_modulus']:.0f} GPa")

figure = Figure()
axes = figure.subplots()
axes.plot(fit["volumes"], fit["energies"], label="Birch-Murnaghan")
axes.plot([p["volume"] for p in points], [p["energy"] for p in points], "o", label="Morse")
axes.set(xlabel="volume of an atom (Å³)", ylabel="energy of an atom (eV)")
axes.legend()
figure.savefig("curve.png")
