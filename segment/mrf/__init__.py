"""Hidden Markov random fields: a mixture of clusters, with a Potts prior on neighbouring labels."""
