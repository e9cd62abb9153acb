"""What a user would write in place of the command: `peer_script.py opencv|sklearn|table IN OUT`.

Each has our defaults where it can: k=8, k-means++, 100 iterations at most, and two pictures out.
On images they make one start, where we make three.
"""

import sys
from pathlib import Path


def with_opencv(source, target, threads=-1):
    import cv2
    import numpy as np

    cv2.setNumThreads(threads)
    image = cv2.imread(str(source))
    criteria = cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 100, 1.0  # To one grey level
    pixels = image.reshape(-1, 3).astype(np.float32)
    _, labels, centers = cv2.kmeans(pixels, 8, None, criteria, 1, cv2.KMEANS_PP_CENTERS)
    labels = labels.reshape(image.shape[:2]).astype(np.uint8)
    cv2.imwrite(str(target / f"{source.stem}-labels.png"), labels)
    cv2.imwrite(
        str(target / f"{source.stem}-mean.png"),
        centers.round().astype(np.uint8).take(labels, axis=0),
    )


def with_sklearn(source, target):
    import numpy as np
    from PIL import Image
    from sklearn.cluster import KMeans

    image = np.asarray(Image.open(source))
    fit = KMeans(8, max_iter=100, random_state=0).fit(image.reshape(-1, 3).astype(np.float32))
    picture = Image.fromarray(fit.labels_.reshape(image.shape[:2]).astype(np.uint8))
    picture.save(target / "labels.png", compress_level=1)
    picture.putpalette(fit.cluster_centers_.round().astype(np.uint8).tobytes())
    picture.save(target / "mean.png", compress_level=1)


def with_pandas(source, target):
    import pandas
    from sklearn.cluster import KMeans

    fit = KMeans(8, n_init=3, max_iter=100, random_state=0).fit(pandas.read_csv(source))
    pandas.Series(fit.labels_).to_csv(target / "labels.csv")


if __name__ == "__main__":
    way, source, target = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if source.is_dir():
        from concurrent.futures import ProcessPoolExecutor
        from functools import partial

        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(with_opencv, target=target, threads=1), source.rglob("*.jpg")))
    else:
        {"opencv": with_opencv, "sklearn": with_sklearn, "table": with_pandas}[way](source, target)
