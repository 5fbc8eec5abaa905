"""Fits an unchanged scikit-learn pipeline on a tensord daemon, and again on NumPy.

Run it with `tensord` on PATH. The images go up once, and the fitted model stays on the daemon.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported.

import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import tensord


def accuracy(images: np.ndarray | tensord.Array, digits: np.ndarray | tensord.Array) -> float:
    """Learns from every other image, and is tested on the rest."""
    model = make_pipeline(MinMaxScaler(), PCA(30, svd_solver="full"), LinearDiscriminantAnalysis())
    return float(model.fit(images[::2], digits[::2]).score(images[1::2], digits[1::2]))


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    with tensord.local() as session, sklearn.config_context(array_api_dispatch=True):
        print(f"tensord: {accuracy(tensord.asarray(images), tensord.asarray(digits)):.4f}")
        stats = session.stats()
    print(f"NumPy:   {accuracy(images, digits):.4f}")
    print(
        f"{stats['bytes_uploaded']:,} bytes went up, and {stats['bytes_downloaded']:,} came down."
    )


if __name__ == "__main__":
    main()
