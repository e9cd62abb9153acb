"""The k-means engine, which works on arrays and knows nothing of files.

Start reading at `fit` (restarts and the choice of k), then `lloyd` (the iteration) and `nearest`
(the assignment step). `blocks` describes how samples lie in memory.
"""
