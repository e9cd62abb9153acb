"""Fit the colour names to the xkcd colour survey, and judge them on colours that were left out.

    python -m benchmarks.tune_names

The survey (Randall Munroe, 2010, CC0) comes with matplotlib. Most of its names end in a basic term,
as "olive green" does, and that is their label. The other words' terms are model-labelled.
"""

import numpy as np
from matplotlib.colors import XKCD_COLORS
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import row, table
from segment.colors.names import COLOR_WORDS, WEIGHTS_FILE, features_of, to_oklab

KINDS_OF = {
    "red": "blood brick burgundy carmine cherry crimson maroon reddish ruby scarlet tomato "
    "vermillion",
    "orange": "apricot mango orangish peach pumpkin tangerine",
    "yellow": "banana butter canary custard dandelion gold golden goldenrod lemon maize mustard "
    "straw sunflower yellowish",
    "green": "algae asparagus avocado camo celadon celery emerald evergreen fern forest grass "
    "greenish jade kiwi leaf lichen lime mint moss olive pea pine pistachio sage seafoam seaweed "
    "shamrock spearmint spruce",
    "blue": "azure bluish cerulean cobalt cornflower cyan denim marine midnight navy ocean "
    "sapphire sky ultramarine",
    "purple": "amethyst aubergine eggplant grape heliotrope indigo lavender lilac plum purplish "
    "violet wisteria",
    "pink": "blush bubblegum carnation fuchsia pinkish rose salmon",
    "brown": "brownish camel caramel chestnut chocolate cinnamon cocoa coffee dirt earth fawn "
    "leather mocha mud sepia sienna tan taupe umber",
    "grey": "cement charcoal greyish gunmetal silver",
    "white": "cream eggshell ivory",
}
TERMS = {word: term for term in COLOR_WORDS for word in [term, *KINDS_OF.get(term, "").split()]}
# The survey has few neutral colours and few dull ones, of which photos are full. So greys with
# slight casts are added, and so are darker and paler copies of colours whose names then hold.
NEUTRALS = {"black": range(0, 41, 4), "grey": range(56, 201, 12), "white": range(226, 256, 3)}
CASTS = np.array([[0, 0, 0], [3, 0, -3], [-5, 0, 5], [3, -3, 3], [-6, 6, -6], [-5, 4, 4]])
COPIES = [  # The share of the colour, the lightness that it is mixed with, the least chroma, terms
    (0.7, 0, 0.03, ["brown"]),
    (0.7, 0, 0.04, ["green", "blue", "purple"]),
    (0.45, 0, 0.04, ["green", "blue", "purple"]),
    (0.6, 1, 0.09, ["yellow", "green"]),
]
ADDED_WEIGHT, LEAST_LIGHTNESS, DARK = 0.4, 0.2, 70
MUTED_CHROMA, N_FOLDS = 0.1, 10


def survey():
    """The Oklab colour, the basic term and the last word of each name that has a term."""
    last_words = [(name[5:].split()[-1], code) for name, code in XKCD_COLORS.items()]
    words, codes = zip(*(pair for pair in last_words if pair[0] in TERMS), strict=True)
    colors = np.array([list(bytes.fromhex(code[1:])) for code in codes])
    return to_oklab(colors), np.array([TERMS[word] for word in words]), np.array(words)


def fit(oklab, terms):
    """The (features, words) weights."""
    points, labels = list(oklab), list(terms)
    for term, levels in NEUTRALS.items():
        plain = np.reshape(levels, (-1, 1, 1))
        casts = CASTS * np.where(plain < DARK, 1, 0.5)  # A cast is harder to see in the dark.
        greys = (plain + casts).reshape(-1, 3).clip(0, 255)
        points += list(to_oklab(greys))
        labels += [term] * len(greys)
    for share, lightness, least_chroma, copied in COPIES:
        mixed = share * oklab + [(1 - share) * lightness, 0, 0]
        is_clear = (np.hypot(*mixed.T[1:]) > least_chroma) & (mixed[:, 0] > LEAST_LIGHTNESS)
        points += list(mixed[is_clear & np.isin(terms, copied)])
        labels += list(terms[is_clear & np.isin(terms, copied)])
    weights = np.where(np.arange(len(labels)) < len(terms), 1, ADDED_WEIGHT)
    model = LogisticRegression(C=1, fit_intercept=False, max_iter=2000, tol=1e-8)
    model.fit(features_of(np.array(points)), [COLOR_WORDS.index(term) for term in labels], weights)
    return model.coef_.T


def left_out_names(oklab, terms):
    """The name that each colour gets from a fit to the nine tenths of the survey without it."""
    folds, names = np.random.default_rng(1).permutation(len(terms)) % N_FOLDS, terms.copy()
    for fold in range(N_FOLDS):
        is_out = folds == fold
        scores = features_of(oklab[is_out]) @ fit(oklab[~is_out], terms[~is_out])
        names[is_out] = np.take(COLOR_WORDS, scores.argmax(axis=1))
    return names


def main():
    oklab, terms, words = survey()
    is_right = left_out_names(oklab, terms) == terms
    is_muted = np.hypot(oklab[:, 1], oklab[:, 2]) < MUTED_CHROMA
    table("Survey colours that were left out", "Names", "Colours", "Same term", "Muted ones")
    for title, which in {"Ending in a term": words == terms, "Others": words != terms}.items():
        shares = (f"{is_right[some].mean():.1%}" for some in (which, which & is_muted))
        row(title, which.sum(), *shares)
    rows = zip(COLOR_WORDS, fit(oklab, terms).T, strict=True)
    lines = [" ".join([word, *(f"{weight:.3f}" for weight in weights)]) for word, weights in rows]
    WEIGHTS_FILE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
