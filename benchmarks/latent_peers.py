"""Time open-nipals and process-improve on an array, for latent_speed.py.

They need an older scikit-learn than gapfit does, so this runs in an environment of its own.
"""

import json
import sys

import numpy as np
import pandas as pd
from harness import seconds
from open_nipals.nipalsPCA import NipalsPCA
from process_improve.multivariate.methods import PCA

if __name__ == "__main__":
    X, components = np.load(sys.argv[1]), int(sys.argv[2])
    frame, nipals = pd.DataFrame(X), NipalsPCA(n_components=components)
    improve = PCA(n_components=components).fit(frame.fillna(0))
    times = {
        "fit": seconds(lambda: nipals.fit(X)),
        "open-nipals": seconds(lambda: nipals.transform(X, method="projection"), 3),
        "process-improve": seconds(lambda: improve.project(frame, method="pmp"), 3),
    }
    print(json.dumps(times))
